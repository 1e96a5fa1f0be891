#!/usr/bin/env python3
"""Measures what `unidle run` adds to a PyTorch step, against the same script run bare.

A machine's speed drifts by far more than 1%, so a wrapped and a bare process take short turns, and each turn is set
against its neighbour. Two bare processes give the method's own error. scripts/test installs the PyTorch used here.

Usage: bench/run_overhead.py [PAIRS_OF_PROCESSES]
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from runner import BUILD, CACHE

TURNS = 30
# The wrapped process sleeps between its turns, and its helpers go on, so the CPU time of those is measured apart.
# Both have a second thread, as any process with CUDA does. The C++ runtime is faster in a process that never had one.
SCRIPT = """
import sys, threading, time, torch
torch.set_num_threads(1)
threading.Thread(target=threading.Event().wait, daemon=True).start()
layers = int(sys.argv[1])
model = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(max(1, layers))))
optimizer = torch.optim.SGD(model.parameters(), lr=0)
batches = iter(torch.utils.data.DataLoader(range(10**9), batch_size=8))
def step():
    next(batches)
    if layers:
        optimizer.zero_grad()
        model(torch.ones(8, 32)).sum().backward()
    optimizer.step()
for line in sys.stdin:
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < 0.2:
        step()
        steps += 1
    print((time.perf_counter() - began) / steps, flush=True)
"""
GPU = "count 1\n0.name NVIDIA H100\n0.util 90\n0.used 1\n0.total 2\n0.gpm2 50\n"


def turn(process: subprocess.Popen[str]) -> float:
    assert process.stdin
    assert process.stdout
    process.stdin.write("\n")
    process.stdin.flush()
    return float(process.stdout.readline())


def helpers_cpu_share(pid: int) -> float:
    """Of one core, by the wrapper and all its descendants but the job."""
    if Path(f"/proc/{pid}/comm").read_text().startswith("python"):
        return 0
    started = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    age = float(Path("/proc/uptime").read_text().split()[0]) - started
    own = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9 / age
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False).stdout.split()
    return own + sum(helpers_cpu_share(int(child)) for child in children)


def pair(folder: Path, layers: int, wrapped: bool, order: int) -> tuple[float, float, float]:
    """A bare step's length, what the other process's is longer by, and the helpers' share of a core."""
    job: list[str | Path] = [CACHE / "torch/bin/python", folder / "train.py", str(layers)]
    wrapper: list[str | Path] = [BUILD / "unidle", "run", "--quiet", "--"] if wrapped else []
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "fake_nvml"), "FAKE_NVML": str(folder / "nvml")}
    bare, other = [
        subprocess.Popen(command, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for command in (job, wrapper + job)[::order]
    ][::order]
    with bare, other:
        times = [[turn(each) for each in (bare, other)[::order]][::order] for _ in range(TURNS + 3)][3:]
        return (
            statistics.median(a for a, _ in times),
            statistics.median(b - a for a, b in times),
            helpers_cpu_share(other.pid),
        )


def main(pairs: int) -> None:
    print("| Step | Beside the bare script | Bare step | Added | Share | Helpers' share of a core |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "train.py").write_text(SCRIPT)
        (folder / "nvml").write_text(GPU)
        for label, layers, wrapped in (
            ("400 small layers", 400, False),
            ("400 small layers", 400, True),
            ("no model", 0, True),
        ):
            results = [pair(folder, layers, wrapped, (-1) ** i) for i in range(pairs)]
            shares = [100 * added / step for step, added, _ in results]
            step, added, helpers = (statistics.mean(column) for column in zip(*results, strict=True))
            error = statistics.stdev(shares) / len(shares) ** 0.5
            print(
                f"| {label} | {'unidle run' if wrapped else 'the same, bare'} | {step * 1e3:.3g} ms | {added * 1e6:.0f} us "
                f"| {statistics.mean(shares):.2f}% ± {error:.2f} | {f'{helpers:.2%}' if wrapped else ''} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 8)
