#!/usr/bin/env python3
"""Measures `unidle audit` on synthetic input, beside Python doing nothing but splitting the same text.

Usage: bench/audit.py [jobs] [telemetry]   (after scripts/test, which builds the generator)
"""

import csv
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from runner import BUILD, unidle

EPOCH = 1_767_225_600
GPUS = 1000


@dataclass
class Measured:
    cpu_s: float
    peak_mib: float
    allocated: float
    working: float


def audit(*arguments: str | Path, stdin: IO[bytes] | None = None) -> Measured:
    run = unidle("audit", *arguments, "--no-replay", stdin=stdin)
    hours = run.report["gpu_hours"]
    return Measured(run.cpu_s, run.peak_mib, hours["allocated"], hours["buckets"]["working"])


def generator(days: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen([BUILD / "bench_telemetry", str(GPUS), str(days)], stdout=subprocess.PIPE)


def measure_telemetry() -> None:
    print("| Telemetry of 1,000 GPUs | Samples | Samples a CPU second | Peak memory |\n| --- | ---: | ---: | ---: |")
    for days in (30, 300):
        with generator(days) as source:
            result = audit("-", stdin=source.stdout)
        if abs(result.working / (GPUS * days * 24) - 0.5) > 1e-4:
            sys.exit(f"wrong result: {result}")
        samples = GPUS * days * 1440 * 2
        print(
            f"| unidle, {days} days | {samples:,} | {samples / result.cpu_s:,.0f} | {result.peak_mib:.0f} MiB |",
            flush=True,
        )
    with generator(1) as source:
        began = time.process_time()
        lines = sum(1 for line in source.stdout or () if line.rsplit(b" ", 2))
        print(f"| Python, splitting 1 day's lines | {lines:,} | {lines / (time.process_time() - began):,.0f} | |\n")


def write_jobs(path: Path, count: int, memory_sizes: int) -> float:
    """Jobs run back to back on each half of 1,000 nodes, after a short wait. Returns their GPU-hours."""
    dice, free_at, gpu_s = random.Random(1), [EPOCH] * 2000, 0
    with path.open("w") as file:
        file.write("JobID|User|State|Submit|Eligible|Start|End|ElapsedRaw|NodeList|ReqTRES|AllocTRES|JobName\n")
        for number in range(count):
            slot, gpus, length = number % 2000, dice.choice((1, 2, 4)), dice.randrange(60, 20000)
            start = free_at[slot] + dice.randrange(600)
            submit, free_at[slot] = start - dice.randrange(900), start + length
            gpu_s += gpus * length
            tres = f"cpu={dice.choice((8, 24, 48))},gres/gpu={gpus},mem={16 + 8 * dice.randrange(memory_sizes)}G,node=1"
            times = f"{submit}|{submit}|{start}|{start + length}|{length}"
            file.write(f"{number + 1}|u{number % 500}|COMPLETED|{times}|n{slot // 2}|{tres}|{tres}|train\n")
    return gpu_s / 3600


def measure_jobs() -> None:
    print("| sacct, 8,000 GPUs | CPU time | Python's csv split | Peak memory |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        nodes, jobs = Path(folder, "nodes.txt"), Path(folder, "sacct.txt")
        nodes.write_text("".join(f"NodeName=n{n} CPUTot=96 Gres=gpu:a100:8 RealMemory=512000\n" for n in range(1000)))
        for count, memory_sizes in ((100_000, 1), (1_000_000, 1), (1_000_000, 12)):
            want = write_jobs(jobs, count, memory_sizes)
            result = audit(jobs, nodes)
            if abs(result.allocated - want) > 1:
                sys.exit(f"wrong result: {result}")
            began = time.process_time()
            with jobs.open() as file:
                sum(1 for _ in csv.reader(file, delimiter="|"))
            split_s = time.process_time() - began
            name = f"{count:,} jobs of {9 * memory_sizes} shapes"
            print(f"| {name} | {result.cpu_s:.2f} s | {split_s:.2f} s | {result.peak_mib:.0f} MiB |", flush=True)
    print()


if __name__ == "__main__":
    for part in sys.argv[1:] or ["jobs", "telemetry"]:
        {"jobs": measure_jobs, "telemetry": measure_telemetry}[part]()
