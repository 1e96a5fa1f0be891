#!/usr/bin/env python3
"""Times `unidle profile` beside Holistic Trace Analysis, which it installs from PyPI, and measures both's memory.

Usage: bench/trace_reading.py
"""

import json
import subprocess
import tempfile
from pathlib import Path

from runner import CACHE, public_data, unidle

HTA = ["HolisticTraceAnalysis==0.5.0", "pandas<3"]
TRACES = [
    "ddp-v100-rank1of2",
    "a100-rank3of8",
    "resnet50-v100-workers0",
    "mi300-resnet-ddp-rank0of8",
    "b200-eager-rank0of8",
]
# Its imports are left out of its time. Ours is the whole command.
HTA_SCRIPT = """
import contextlib, json, resource, sys
from hta.trace_analysis import TraceAnalysis
def usage(): return [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
def cpu(): return sum(each.ru_utime + each.ru_stime for each in usage())
began = cpu()
with contextlib.redirect_stdout(sys.stderr):
    analysis = TraceAnalysis(trace_files={0: sys.argv[2]}, trace_dir=sys.argv[1])
    analysis.get_temporal_breakdown(visualize=False)
    analysis.get_comm_comp_overlap(visualize=False)
print(json.dumps([cpu() - began, max(each.ru_maxrss for each in usage()) / 1024]))
"""
# In another process, since Linux counts a parent's size into its child's peak.
REPEAT_SCRIPT = """
import gzip, json, sys
trace = json.load(gzip.open(sys.argv[1]))
events = [event for event in trace.pop("traceEvents") if event["ph"] in "Xfs" and event.get("cat") != "Trace"]
length = max(e["ts"] + e.get("dur", 0) for e in events) - min(e["ts"] for e in events)
with open(sys.argv[2], "w") as file:
    file.write(json.dumps(trace)[:-1] + ', "traceEvents": [')
    while file.tell() < float(sys.argv[3]):
        for event in events:
            event["ts"] += length
            if "correlation" in event.get("args", {}):
                event["args"]["correlation"] += 10_000_000
            if event["name"].startswith("ProfilerStep#"):
                event["name"] = f"ProfilerStep#{int(event['name'][13:]) + 5}"
        file.write(json.dumps(events)[1:-1] + ",")
    file.write(json.dumps(events[-1]) + "]}")
"""


def install_hta() -> Path:
    folder = CACHE / "hta"
    if not folder.exists():
        subprocess.run(["/usr/bin/python3", "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", *HTA], check=True)
    return folder / "bin/python"


def compare(label: str, path: Path, python: Path | None) -> None:
    ours = min((unidle("profile", path) for _ in range(7)), key=lambda run: run.cpu_s)
    theirs = "| | | |"
    if python:
        result = subprocess.run([python, "-c", HTA_SCRIPT, path.parent, path.name], capture_output=True, check=True)
        cpu_s, peak_mib = json.loads(result.stdout)
        theirs = f"| {cpu_s:.2f} s | {peak_mib:.0f} MiB | {cpu_s / ours.cpu_s:.0f} |"
    print(f"| {label} | {ours.cpu_s:.3f} s | {ours.peak_mib:.0f} MiB {theirs}", flush=True)


def main(folder: Path) -> None:
    python = install_hta()
    print("| Trace | unidle | Memory | HTA | Memory | Times as fast |\n| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in TRACES:
        compare(name, folder / f"{name}.json.gz", python)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "long.json"
        for size, peer in ((2e8, python), (1e9, None)):
            subprocess.run([python, "-c", REPEAT_SCRIPT, folder / f"{TRACES[0]}.json.gz", path, str(size)], check=True)
            compare(f"the first, repeated to {path.stat().st_size / 2**20:,.0f} MiB", path, peer)


if __name__ == "__main__":
    if data := public_data("profiles"):
        main(data)
