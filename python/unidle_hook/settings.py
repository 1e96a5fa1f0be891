"""Reads the settings that bear on speed. Nothing here makes a CUDA context or waits for a GPU."""

from __future__ import annotations

import os
import sys
from collections import Counter
from typing import Any

from . import sites
from .guard import guarded

# How the line that sets each one is recognised.
_PATTERNS = {
    "autocast": r"\bautocast\(",
    "backend": r"init_process_group\(",
    "compiled": r"torch\.compile\b",
    "cudnn_benchmark": r"cudnn\.benchmark\s*=",
    "data_parallel": r"(?<!Distributed)(?<!Sharded)\bDataParallel\(",
    "ddp": r"\b(DistributedDataParallel|DDP)\(",
    "deepspeed": r"deepspeed\.initialize\(",
    "grad_scaler": r"GradScaler\(",
    "sharded": r"\b(FullyShardedDataParallel|FSDP|fully_shard)\(",
    "tf32": r"matmul\.(allow_tf32|fp32_precision)\s*=|set_float32_matmul_precision\(",
}


def _whole(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def usable_cpus() -> float:
    cpus = float(len(os.sched_getaffinity(0)))
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = file.read().split()
        return min(cpus, int(quota) / int(period))
    except (OSError, ValueError):
        return cpus


class Settings:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.values: dict[str, object] = {"autocast": False}
        self.sites: dict[str, sites.Site] = {}
        self.rank = _whole("RANK") if _whole("WORLD_SIZE") else None
        self.world_size = _whole("WORLD_SIZE")
        self.gpu: dict[str, Any] = {}
        self.failures = [0, 0, 0]  # At the last three readings.

    def set(self, name: str, value: object, site: sites.Site = None) -> None:
        self.values[name] = value
        self.sites[name] = site or self.sites.get(name)

    @guarded
    def read_optimizer(self, optimizer: Any, site: sites.Site) -> None:
        kinds: Counter[tuple[str, str]] = Counter()
        convolutions = False
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                kinds[str(parameter.dtype).rpartition(".")[2], parameter.device.type] += parameter.numel()
                convolutions = convolutions or parameter.dim() >= 4
        self.set("optimizer", type(optimizer).__name__, site)
        if "fused" in optimizer.defaults:
            self.set("fused_optimizer", bool(optimizer.defaults["fused"]), site)
        if kinds:
            (dtype, device), _ = kinds.most_common(1)[0]
            self.values.update(parameter_type=dtype, parameter_device=device, convolutions=convolutions)
            self.values["parameters"] = sum(kinds.values())

    @guarded
    def read_group(self) -> None:
        distributed = self.torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            self.rank, self.world_size = distributed.get_rank(), distributed.get_world_size()
            backend = str(distributed.get_backend())
            self.set("backend", "nccl" if "nccl" in backend else backend)

    @guarded
    def read_flags(self) -> None:
        matmul = self.torch.backends.cuda.matmul
        # Once a script uses the newer flag, reading the older one raises.
        precision = getattr(matmul, "fp32_precision", None)
        self.set("tf32", matmul.allow_tf32 if precision is None else precision == "tf32")
        self.set("cudnn_benchmark", bool(self.torch.backends.cudnn.benchmark))
        counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
        self.set("compiled", bool(counters.get("stats", {}).get("unique_graphs")))

    @guarded
    def read_gpus(self) -> None:
        cuda = self.torch.cuda
        if not cuda.is_initialized():
            return
        used = [(index, cuda.memory_stats(index)) for index in range(cuda.device_count())]
        used = [
            (index, stats) for index, stats in used if stats.get("reserved_bytes.all.peak") or stats.get("num_ooms")
        ]
        if not used:
            return
        index, stats = max(used, key=lambda entry: entry[1].get("reserved_bytes.all.peak", 0))
        device = cuda.get_device_properties(index)
        # Scripts reset these peaks, so the highest ever read is kept.
        self.gpu = {
            "name": device.name,
            "capacity": device.total_memory,
            "uuids": [str(getattr(cuda.get_device_properties(index), "uuid", "")) for index, _ in used],
            "allocated": max(self.gpu.get("allocated", 0), stats.get("allocated_bytes.all.peak", 0)),
            "reserved": max(self.gpu.get("reserved", 0), stats.get("reserved_bytes.all.peak", 0)),
            "retries": sum(stats.get("num_alloc_retries", 0) for _, stats in used),
            "failures": sum(stats.get("num_ooms", 0) for _, stats in used),
        }
        self.failures = [*self.failures[1:], self.gpu["failures"]]

    def failed_lately(self) -> bool:
        """A script may survive running out of memory, as when it searches for a batch size."""
        return self.failures[-1] > self.failures[0]

    def local_world_size(self) -> int | None:
        """The ranks that share this process's CPUs. srun gives each task its own."""
        return _whole("LOCAL_WORLD_SIZE") or (1 if (_whole("SLURM_STEP_NUM_TASKS") or 0) > 1 else self.world_size)

    def record(self) -> dict[str, Any]:
        return {
            name: {
                "value": str(value),
                "site": sites.shown(
                    self.sites.get(name) or (sites.search(_PATTERNS[name]) if name in _PATTERNS else None)
                ),
            }
            for name, value in list(self.values.items())
        }
