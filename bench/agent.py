#!/usr/bin/env python3
"""The CPU time and memory of `unidle agent` and its reader, on a made-up node with eight busy GPUs.

The GPUs are the tests' fake NVML, so the time and memory of NVIDIA's own library are not in these figures. The
baseline is a Python loop that makes a few NVML calls through ctypes, reads each process's cgroup, and serves nothing.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from agents import H100, Node, children

SCRAPE_S = 15
BASELINE = """
import ctypes, sys, time
nvml, device, out = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), (ctypes.c_uint * 4096)()
nvml.nvmlInit_v2()
while True:
    for index in range(8):
        nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device))
        for name in ("UtilizationRates", "MemoryInfo", "PowerUsage"):
            getattr(nvml, "nvmlDeviceGet" + name)(device, out)
        nvml.nvmlDeviceGetComputeRunningProcesses_v2(device, ctypes.byref(ctypes.c_uint(64)), out)
        open(f"{sys.argv[1]}/proc/{out[0]}/cgroup").read()
    time.sleep(5)
"""


def cpu_s(pid: int) -> float:
    tasks = [task for each in (pid, *children(pid)) for task in Path(f"/proc/{each}/task").iterdir()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def memory_mib(pid: int, *kinds: str) -> float:
    lines = [line for p in (pid, *children(pid)) for line in Path(f"/proc/{p}/smaps_rollup").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.split(":")[0] in kinds) / 1024


def make_node(folder: Path, pods: int) -> Node:
    node = Node(folder)
    node.gpus(*(H100 | {"pid": 100 + gpu, "util": 90, "gpm2": 70} for gpu in range(8)))
    for index in range(pods):
        node.pod(f"pod-{index}", 100 + index)
    if pods:
        node.grants(*((f"pod-{gpu}", "main", {"0": [f"GPU-n1-{gpu}"]}) for gpu in range(8)))
    for gpu in range(0 if pods else 8):
        node.job(gpu + 1, 100 + gpu)
    return node


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        slurm, kube = (stack.enter_context(make_node(Path(scratch, str(pods)), pods)) for pods in (0, 110))
        usual = {"interval": None, "window": None}
        scraped = {"8 jobs, scraped": slurm.start(**usual), "110 pods, scraped": kube.start(**usual)}
        pids = {name: agent.process.pid for name, agent in scraped.items()}
        pids["8 jobs, to files"] = slurm.start(output=Path(scratch, "files"), listen=None, **usual).process.pid
        baseline = stack.enter_context(subprocess.Popen([sys.executable, "-c", BASELINE, slurm.root], env=slurm.env))
        stack.callback(baseline.kill)
        pids["Baseline: a Python loop"] = baseline.pid
        for agent in scraped.values():
            agent.until(lambda page: len(page.holders()) == 8)
        time.sleep(2)
        began, before = time.monotonic(), {name: cpu_s(pid) for name, pid in pids.items()}
        while time.monotonic() < began + seconds:
            time.sleep(SCRAPE_S)
            for agent in scraped.values():
                agent.get("/metrics")
        elapsed = time.monotonic() - began
        print(f"Over {elapsed:.0f} s, sampling every 5 s and scraped every {SCRAPE_S} s.\n")
        print("| Case | CPU, % of a core | Resident MiB, summed over processes | Of that, not files |")
        print("| --- | --- | --- | --- |")
        for name, pid in pids.items():
            percent = (cpu_s(pid) - before[name]) / elapsed * 100
            print(f"| {name} | {percent:.3f} | {memory_mib(pid, 'Rss'):.1f} | {memory_mib(pid, 'Anonymous'):.1f} |")


if __name__ == "__main__":
    main()
