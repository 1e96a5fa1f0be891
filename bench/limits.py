#!/usr/bin/env python3
"""Measures the refusal of an input just past each stated limit, under caps on memory and CPU time.

Beside it is the time that Python takes to split the same file into lines. Fails if a refusal takes over a second,
or over the time that its case allows.

Usage: bench/limits.py [WORD...]   (only the limits whose names hold one of the words)
"""

import sys
import tempfile
import time
from pathlib import Path

from runner import ROOT, cost

sys.path.append(str(ROOT / "tests"))

from oversized import CASES, cap


def splitting_s(path: Path) -> float:
    began = time.process_time()
    path.read_bytes().splitlines()
    return time.process_time() - began


def main() -> None:
    print(
        "| Limit | File | CPU time | Peak memory | Python, splitting its lines |\n| --- | ---: | ---: | ---: | ---: |"
    )
    faults = []
    for case in CASES:
        if sys.argv[1:] and not any(word in case.limit for word in sys.argv[1:]):
            continue
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            run = cost(case.write(folder), folder, cap)
            path = folder / case.name
            cells = [f"{path.stat().st_size / 2**20:.1f} MiB", f"{run.cpu_s:.2f} s", f"{run.peak_mib:.0f} MiB"]
            print(f"| {case.limit} | {' | '.join(cells)} | {splitting_s(path):.2f} s |", flush=True)
        if not case.is_met_by(run.status, run.errors):
            faults.append(f"{case.limit}: status {run.status}, {run.errors.strip()[-300:]}")
        elif run.cpu_s > case.most_cpu_s:
            faults.append(f"{case.limit}: {run.cpu_s:.2f} s")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
