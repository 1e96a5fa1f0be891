#!/usr/bin/env python3
"""Measures `unidle audit` on synthetic input, beside Python doing nothing but splitting the same text.

Usage: bench/audit.py [jobs] [telemetry]   (after scripts/test, which builds the generator)
"""

import csv
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from runner import unidle
from synthetic import GPUS, generator, write_jobs, write_nodes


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


def measure_jobs() -> None:
    print("| sacct, 8,000 GPUs | CPU time | Python's csv split | Peak memory |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        nodes, jobs = Path(folder, "nodes.txt"), Path(folder, "sacct.txt")
        write_nodes(nodes)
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
