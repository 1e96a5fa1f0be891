#!/usr/bin/env python3
"""Gives each command and format a usual input and ten times as much, and prints the ratios of CPU time and of memory.

The cost of starting the program, measured in the same run, is taken off both. Fails if a ratio is over 20,
or over 100 in the one case that is known to be quadratic.

Usage: bench/scaling.py [WORD...]   (only the cases whose names hold one of the words)
"""

import resource
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import growing_inputs as inputs
from runner import Cost, cost

CPU_CAP_S = 30
AUDIT = "audit in --no-replay --html page.html"
GAINS = "audit in"
BACKFILL = "simulate in --policy backfill"
OURS = "simulate in --policy unidle --checkpoint-cost 2m"
STORE = "serve in --once"
PACK = "pack in/nodes in/pods"
STAGE = "stage in --cache cache"


@dataclass
class Case:
    name: str
    size: int
    files: Callable[[int], inputs.Files]
    command: str  # {} is the size. What stands before a semicolon is run first, and not measured.
    most_ratio: int = 20  # n log n gives about 13, and data that outgrows the caches adds to that.


CASES = [
    Case("audit, sacct: jobs", 10_000, inputs.cluster, AUDIT),
    Case("audit, sacct: nodes and jobs", 1000, lambda n: inputs.cluster(10 * n, n), AUDIT),
    Case("audit, sacct: users and jobs", 2000, lambda n: inputs.cluster(5 * n, users=n), AUDIT),
    Case("audit, sacct: partitions", 12, lambda n: inputs.cluster(12_000, 600, 20, n), AUDIT),
    Case("audit, sacct: partitions, nodes and jobs", 12, lambda n: inputs.cluster(100 * n, 5 * n, 20, n), AUDIT, 100),
    Case("audit, sacct: jobs in one backlog", 5000, inputs.backlog, AUDIT),
    Case("audit, sacct: jobs still waiting", 5000, inputs.still_waiting, AUDIT),
    Case("audit, sacct: jobs on one node at once", 1000, inputs.one_node, AUDIT),
    Case("audit, sacct: runs of one job", 5000, inputs.requeued, AUDIT),
    Case("audit, sacctmgr: node events and jobs", 5000, inputs.outages, AUDIT),
    Case("audit, scontrol: reservations and jobs", 500, inputs.reservations, AUDIT),
    Case("audit, scontrol: running jobs and nodes", 5000, inputs.scontrol_jobs, AUDIT),
    Case("audit, Slurm JSON: jobs", 5000, inputs.slurm_json, AUDIT),
    Case("audit, CSV: rows", 10_000, lambda n: inputs.table(n, "csv"), AUDIT),
    Case("audit, JSON Lines: rows", 10_000, lambda n: inputs.table(n, "json"), AUDIT),
    Case("audit, OpenMetrics: minutes", 1500, lambda n: inputs.exposition(64, n), AUDIT),
    Case("audit, OpenMetrics: GPUs", 2000, lambda n: inputs.exposition(n, 30), AUDIT),
    Case("audit, OpenMetrics: series of one node", 3000, inputs.labelled, AUDIT),
    Case("audit, Prometheus JSON: minutes", 2000, lambda n: inputs.prometheus_json(64, n), AUDIT),
    Case("audit, Prometheus JSON: GPUs", 2000, lambda n: inputs.prometheus_json(n, 30), AUDIT),
    Case("audit, nvidia-smi CSV: rows", 30_000, inputs.smi_csv, AUDIT),
    Case("audit, nvidia-smi XML: documents", 2000, inputs.smi_xml, AUDIT),
    Case("audit, dcgmi dmon: rows", 50_000, inputs.dmon, AUDIT + " --interval 1s"),
    Case("audit, Kubernetes JSON: pods and nodes", 4000, lambda n: inputs.kubernetes(n, "json"), AUDIT),
    Case("audit, Kubernetes YAML: pods and nodes", 800, lambda n: inputs.kubernetes(n, "yaml"), AUDIT),
    Case("audit, kube-state-metrics: pods", 4000, inputs.state_metrics, AUDIT),
    Case("audit, a folder: files", 500, inputs.many_files, AUDIT),
    Case("audit, a store: jobs", 5000, inputs.cluster, STORE + "; audit unidle.db --no-replay"),
    Case("audit with gains: jobs", 2000, inputs.lopsided, GAINS),
    Case("audit with gains: nodes and jobs", 200, lambda n: inputs.lopsided(10 * n, n), GAINS),
    Case("simulate, backfill: jobs", 3000, inputs.cluster, BACKFILL),
    Case("simulate, backfill: nodes and jobs", 300, lambda n: inputs.cluster(10 * n, n), BACKFILL),
    Case("simulate, backfill: jobs in one backlog", 1000, inputs.backlog, BACKFILL),
    Case("simulate, backfill: reservations and jobs", 200, inputs.reservations, BACKFILL),
    Case("simulate, backfill: fault events and jobs", 2000, inputs.faults, BACKFILL + " --faults faults.csv"),
    Case("simulate, unidle: jobs", 3000, inputs.cluster, OURS),
    Case("simulate, unidle: nodes and jobs", 300, lambda n: inputs.cluster(10 * n, n), OURS),
    Case(
        "simulate, unidle: users and jobs", 400, lambda n: inputs.cluster(5 * n, users=n), OURS + " --fair-share user"
    ),
    Case("simulate, unidle: jobs in one backlog", 1000, inputs.backlog, OURS),
    Case("pack: pods and nodes", 2000, lambda n: inputs.packing(n // 6, n), PACK),
    Case("pack: pods", 10_000, lambda n: inputs.packing(100, n), PACK),
    Case("serve --once: jobs", 5000, inputs.cluster, STORE),
    Case("serve --once: nodes and jobs", 1000, lambda n: inputs.cluster(2 * n, n), STORE),
    Case("serve --once: minutes of samples", 1000, lambda n: inputs.exposition(64, n), STORE),
    Case("serve --once: GPUs with samples", 800, lambda n: inputs.exposition(n, 30), STORE),
    Case("serve --once: pods and nodes", 2000, lambda n: inputs.kubernetes(n, "json"), STORE),
    Case("profile, Kineto: steps", 500, lambda n: inputs.traces(1, n), "profile in --html page.html"),
    Case("profile, Kineto: operators in a step", 3000, inputs.long_step, "profile in --html page.html"),
    Case("profile, Kineto: ranks", 100, lambda n: inputs.traces(n, 4), "profile in --html page.html"),
    Case("profile, Nsight: kernels", 30_000, inputs.nsight, "profile in"),
    Case("plan: layers", 12, inputs.model, "plan in/config.json"),
    Case("plan: offers", 5000, inputs.offers, "plan in/config.json --offers in/offers.csv"),
    Case("stage: files", 2000, lambda n: inputs.tree(n, 100), STAGE),
    Case("stage: MiB in a file", 64, lambda n: inputs.tree(1, n << 20), STAGE),
    Case("demo: days", 3, lambda _: {}, "demo --days {}"),
    Case("demo: GPUs", 32, lambda _: {}, "demo --days 4 --gpus {}"),
]


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP_S, CPU_CAP_S))


def measure(case: Case, size: int, repeats: int) -> Cost:
    """The cheapest run, or one that failed."""
    runs = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").mkdir()
        for file, content in case.files(size).items():
            (folder / "in" / file).parent.mkdir(exist_ok=True)
            (folder / "in" / file).write_bytes(content.encode() if isinstance(content, str) else content)
        for _ in range(repeats):
            for command in case.command.format(size).split(";"):
                run = cost(command.split(), folder, cap)
                if run.status != 0:
                    return run
            runs.append(run)
            shutil.rmtree(folder / "cache", ignore_errors=True)
            for store in folder.glob("unidle.db*"):
                store.unlink()
    return min(runs, key=lambda run: run.cpu_s)


def main() -> None:
    start = measure(Case("", 0, lambda _: {}, "--version"), 0, 5)
    print(f"Starting takes {start.cpu_s:.3f} s and {start.peak_mib:.0f} MiB.\n")
    print("| What grows | From | CPU time | Ratio | Peak memory | Ratio |\n| --- | ---: | ---: | ---: | ---: | ---: |")
    faults = []
    for case in CASES:
        if sys.argv[1:] and not any(word in case.name for word in sys.argv[1:]):
            continue
        usual, large = measure(case, case.size, 3), measure(case, 10 * case.size, 1)
        if failed := next((run for run in (usual, large) if run.status != 0), None):
            faults.append(f"{case.name}: status {failed.status}, {failed.errors.strip()[-300:]}")
            continue
        time = (large.cpu_s - start.cpu_s) / (usual.cpu_s - start.cpu_s)
        memory = (large.peak_mib - start.peak_mib) / (usual.peak_mib - start.peak_mib)
        print(
            f"| {case.name} | {case.size:,} | {usual.cpu_s:.2f} to {large.cpu_s:.2f} s | {time:.1f} "
            f"| {usual.peak_mib:.0f} to {large.peak_mib:.0f} MiB | {memory:.1f} |",
            flush=True,
        )
        if max(time, memory) > case.most_ratio:
            faults.append(f"{case.name}: {time:.1f} times the time, and {memory:.1f} times the memory")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
