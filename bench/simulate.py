#!/usr/bin/env python3
"""Measures `unidle simulate`: the policies on public histories, and the speed of a synthetic million jobs.

Usage: bench/simulate.py [delays] [sizing] [million]
"""

import math
import random
import sys
import tempfile
from pathlib import Path

from runner import public_data, unidle

POLICIES = {
    "fifo": ["--policy", "fifo"],
    "backfill": ["--policy", "backfill"],
    "unidle": ["--policy", "unidle"],
    "unidle, 2 min checkpoints": ["--policy", "unidle", "--checkpoint-cost", "2m"],
}
HISTORIES = [
    ("Helios Venus", "helios-venus-all.csv.gz", "90x8", "48h"),
    ("Philly", "philly-jobs.csv.gz", "90x8", "90d"),
    ("ThetaGPU", "thetagpu-2023.csv.gz", "24x1", "12h"),
]
GPUS = 100_000


def measure_delays() -> None:
    if not (folder := public_data("histories")):
        return
    print("| History | Policy | Mean delay | GPU-weighted | Longest | Preemptions and moves |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for name, file, nodes, limit in HISTORIES:
        for policy, flags in POLICIES.items():
            last = unidle("simulate", folder / file, "--nodes", nodes, "--time-limit", limit, *flags).report[
                "scenarios"
            ][-1]
            delays = " | ".join(f"{last['delay'][key]:,.0f} s" for key in ("mean_s", "gpu_weighted_mean_s", "max_s"))
            print(f"| {name} | {policy} | {delays} | {last['events']['preemptions'] + last['events']['moves']:,} |")
    print()


def measure_sizing() -> None:
    if not (folder := public_data("histories")):
        return
    print("| Philly, for a mean delay of 30 min | GPUs in 15 pools | GPUs in one |\n| --- | ---: | ---: |")
    for policy, flags in list(POLICIES.items())[1:]:
        report = unidle("simulate", folder / "philly-jobs.csv.gz", "--size-for-delay", "30m", *flags).report
        apart, pooled = (
            [s for s in report["scenarios"] if (len(s["pools"]) > 1) == many][-1] for many in (True, False)
        )
        print(f"| {policy} | {apart['gpus']:,.0f} | {pooled['gpus']:,.0f} |")
    print()


def write_jobs(path: Path, count: int) -> None:
    """2,000 users with their own sizes and heavy-tailed lengths. Load swings daily, and a queue forms at each peak."""
    dice = random.Random(1)
    sizes = dice.choices([1, 2, 4, 8, 16, 64, 256], [45, 12, 12, 18, 8, 4, 1], k=2000)
    users = [(gpus, dice.uniform(6, 9.5), dice.choice([4, 8, 12]), dice.choice([32, 64, 96])) for gpus in sizes]
    jobs = []
    for _ in range(count):
        user = dice.randrange(len(users))
        jobs.append((user, min(round(dice.lognormvariate(users[user][1], 1.5)) + 1, 172_800)))
    gap_s = sum(users[user][0] * length for user, length in jobs) / count / (0.9 * GPUS)
    now = 1_767_225_600.0
    with path.open("w") as file:
        file.write("id,user,submit,duration,limit,gpus,cpus,memory_gib\n")
        for number, (user, length) in enumerate(jobs):
            now += dice.expovariate((1 + 0.5 * math.sin(2 * math.pi * now / 86400)) / gap_s)
            gpus, _, cpus, memory = users[user]
            limit = next(hours for hours in (4, 12, 24, 48) if hours * 3600 >= length)
            file.write(f"{number},u{user},{now:.0f},{length},{limit}h,{gpus},{cpus * gpus},{memory * gpus}\n")


def measure_million() -> None:
    print("| A million jobs on 100,000 GPUs | CPU time | Peak memory | Mean delay |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        jobs = Path(folder, "jobs.csv")
        write_jobs(jobs, 1_000_000)
        site = ["--nodes", f"{GPUS // 8}x8"]
        read = unidle("audit", jobs, *site, "--no-replay")
        print(f"| Audit alone, with no replay | {read.cpu_s:.0f} s | {read.peak_mib:,.0f} MiB | |", flush=True)
        for policy, flags in list(POLICIES.items())[1:]:
            run = unidle("simulate", jobs, *site, "--node-cpus", "96", "--node-memory", "1TiB", *flags)
            name = policy if policy == "backfill" else f"{policy}, and the backfill baseline"
            delay = run.report["scenarios"][-1]["delay"]["mean_s"]
            print(f"| {name} | {run.cpu_s:.0f} s | {run.peak_mib:,.0f} MiB | {delay:,.0f} s |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["delays", "sizing", "million"]:
        {"delays": measure_delays, "sizing": measure_sizing, "million": measure_million}[part]()
