#!/usr/bin/env python3
"""Runs the protocol of the FGD paper on its 17 traces, and prints the published results beside ours.

Usage: bench/pack.py [SEEDS]   (10 by default, as in the paper)
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

from runner import public_data, unidle

PUBLISHED_POLICIES = ["random", "dotprod", "gpu-clustering", "gpu-packing", "bestfit", "fgd"]


def measure(folder: Path, seeds: str) -> None:
    published: dict[str, dict[str, float]] = defaultdict(dict)
    with (folder / "fgd-published.csv").open() as file:
        for row in csv.DictReader(file):
            published[row["trace"]][row["policy"].lower()] = float(row["alloc_pct_at_100_mean"])
    rows: list[list[float]] = []
    seconds: dict[str, float] = defaultdict(float)
    print("GPUs allocated at 100% arrived, in percent. Published policies read: paper / here.\n")
    print("| Trace | " + " | ".join(PUBLISHED_POLICIES) + " | unidle | unidle, learning the mix | Ceiling |")
    print("| --- |" + " ---: |" * 9)

    def show(name: str, row: list[float]) -> None:
        pairs = [f"{row[i]:.2f} / {row[i + 1]:.2f}" for i in range(0, 12, 2)]
        print("| " + " | ".join([name, *pairs, *(f"{value:.2f}" for value in row[12:])]) + " |", flush=True)

    for trace, paper in published.items():
        arguments: list[str | Path] = [folder / "nodes-gpu.csv.gz", folder / f"pods-{trace}.csv.gz", "--seeds", seeds]
        report = unidle("pack", *arguments).report
        learnt = unidle("pack", *arguments, "--policy", "unidle", "--learn").report["policies"][0]
        here = {policy["policy"]: policy["allocated_percent_at_100"] for policy in report["policies"]}
        for policy in report["policies"]:
            seconds[policy["policy"]] += policy["cpu_s"] / len(published)
        figures = [value for name in PUBLISHED_POLICIES for value in (paper[name.replace("-", "")], here[name])]
        rows.append([*figures, here["unidle"], learnt["allocated_percent_at_100"], report["ceiling_percent"]])
        show(trace, rows[-1])
    show("mean", [mean(column) for column in zip(*rows, strict=True)])
    print("\n| Policy | CPU time of a run | unidle's, as a multiple |\n| --- | ---: | ---: |")
    for name, time in seconds.items():
        print(f"| {name} | {time:.3f} s | {seconds['unidle'] / time:.1f} |")


if __name__ == "__main__":
    if data := public_data("packing"):
        measure(data, sys.argv[1] if len(sys.argv) > 1 else "10")
