"""A training loop with one planted fault, for gpu_check.py.  Usage: planted.py FAULT DEVICE SECONDS"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

STEP_S = 0.02  # Of healthy work. Each fault adds as much or more.
LEAST_STEPS = 20


class Samples:
    def __init__(self, delay: float) -> None:
        self.delay = delay

    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> int:
        if self.delay:
            time.sleep(self.delay)
        return index


class Job:
    def __init__(self, fault: str, device: str) -> None:
        self.fault = fault
        self.on_gpu = device == "cuda"
        self.rank = int(os.environ.get("RANK", "0"))
        if self.on_gpu:
            torch.cuda.set_device(self.rank % torch.cuda.device_count())
        torch.set_num_threads(1)
        width, rows = (4096, 8192) if self.on_gpu else (256, 256)
        if fault in ("fp32", "fp64", "communication"):
            width, rows = (width // 2, rows // 4)
        dtype = torch.float64 if fault == "fp64" else torch.float32
        layers = [torch.nn.Linear(width, width, bias=False) for _ in range(4)]
        self.model = torch.nn.Sequential(*layers).to(device, dtype)
        self.batch = torch.randn(rows, width, device=device, dtype=dtype)
        self.tiny = torch.ones(16, device=device)
        self.long_rows = torch.ones(4, 1 << 22, device=device)
        self.on_host = torch.rand(1 << (26 if fault == "host_device_copy" else 21))
        self.autocast = self.on_gpu and fault not in ("fp32", "fp64")
        self.repeats = 1 if fault == "communication" else self.calibrate()
        if "RANK" in os.environ:
            # NCCL refuses two ranks on one GPU.
            nccl = self.on_gpu and torch.cuda.device_count() > 1
            torch.distributed.init_process_group("nccl" if nccl else "gloo")
            self.repeats = 1

    def work(self) -> None:
        with torch.autocast(self.batch.device.type, enabled=self.autocast):
            loss = self.model(self.batch).sum()
        loss.backward()

    def calibrate(self) -> int:
        for _ in range(3):
            began = time.perf_counter()
            self.work()
            if self.on_gpu:
                torch.cuda.synchronize()
        return max(1, round(STEP_S / (time.perf_counter() - began)))

    def train(self) -> None:
        for _ in range(self.repeats):
            self.work()

    def many_launches(self) -> None:
        for _ in range(2000):
            self.tiny.add_(1)

    def many_waits(self) -> None:
        for _ in range(200):
            for _ in range(4):
                self.tiny.view(4, 4).t().unsqueeze(0).flatten(0, 1)
            self.batch.sum().item()

    def many_allocations(self) -> None:
        for _ in range(20):
            torch.empty(1 << 28, device="cuda")[:16].zero_()
            torch.cuda.empty_cache()

    def reduce(self, times: int) -> None:
        for parameter in list(self.model.parameters()) * times:
            torch.distributed.all_reduce(parameter.grad)

    def body(self) -> list[Callable[[], Any]]:
        faults: dict[str, list[Callable[[], Any]]] = {
            "checkpoint": [self.train, lambda: torch.save(self.model.state_dict(), "model.pt"), self.save_on_cpu],
            "host_device_copy": [self.train, self.on_host.cuda],
            "launch_bound": [self.many_launches],
            "synchronization": [self.many_waits],
            "allocator": [self.many_allocations],
            "cpu_fallback": [self.train, self.on_host.sort],
            "host_code": [self.train, lambda: time.sleep(4 * STEP_S)],
            "small_batch": [lambda: self.long_rows.softmax(1)] * 10,
            "communication": [self.train, lambda: self.reduce(4)],
            "straggler": [
                self.train,
                lambda: time.sleep(0.2 * self.rank),
                lambda: torch.distributed.all_reduce(self.tiny),
            ],
        }
        return faults.get(self.fault, [self.train])

    def save_on_cpu(self) -> None:
        """The rehearsal's model is too small to be slow to save."""
        if not self.on_gpu:
            torch.save(self.long_rows, "rows.pt")


def main(fault: str, device: str, seconds: float) -> None:
    job = Job(fault, device)
    body = job.body()
    optimizer = torch.optim.SGD(job.model.parameters(), lr=0)
    began = time.monotonic()
    for step, _ in enumerate(torch.utils.data.DataLoader(Samples(4 * STEP_S if fault == "data_loader" else 0))):
        optimizer.zero_grad()
        for part in body:
            part()
        optimizer.step()
        # Ranks must agree on when to stop, so they go by steps alone.
        if step >= LEAST_STEPS and ("RANK" in os.environ or time.monotonic() - began > seconds):
            break
    if fault == "memory":
        torch.empty(1 << 42, device="cuda")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]))
