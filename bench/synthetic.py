"""The made-up telemetry, nodes and jobs on which `audit` and `serve` are measured."""

import random
import subprocess
from pathlib import Path

from runner import BUILD

EPOCH = 1_767_225_600
GPUS = 1000


def generator(days: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen([BUILD / "bench_telemetry", str(GPUS), str(days)], stdout=subprocess.PIPE)


def write_nodes(path: Path) -> None:
    path.write_text("".join(f"NodeName=n{n} CPUTot=96 Gres=gpu:a100:8 RealMemory=512000\n" for n in range(1000)))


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
