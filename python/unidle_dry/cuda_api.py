"""Answers for torch.cuda and torch.accelerator, none of which reach a driver."""

from __future__ import annotations

import collections
import contextlib
import os
import types
from collections.abc import Callable
from typing import Any

import torch

from . import assumptions, device, ending, ledger

_MEMORY = 80 << 30
_PROPERTIES = types.SimpleNamespace(
    name="NVIDIA A100-SXM4-80GB",
    major=8,
    minor=0,
    total_memory=_MEMORY,
    multi_processor_count=108,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    warp_size=32,
    L2_cache_size=40 << 20,
    is_integrated=0,
    is_multi_gpu_board=0,
    gcnArchName="",
    uuid="00000000-0000-0000-0000-000000000000",
)
_DO_NOTHING = (
    "init set_device set_device_index set_device_idx set_stream synchronize empty_cache ipc_collect manual_seed "
    "manual_seed_all seed seed_all set_rng_state set_rng_state_all reset_peak_memory_stats reset_max_memory_allocated "
    "reset_max_memory_cached reset_accumulated_memory_stats set_per_process_memory_fraction set_sync_debug_mode "
    "_record_memory_history _dump_snapshot"
)
_MEMORY_IN_USE = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved memory_cached"


def _nothing(*arguments: Any, **options: Any) -> None:
    pass


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *arguments, **options: answer


def _distinct(function: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's compiler, which optimizers import, refuses to find one function under two of its names."""
    return lambda *arguments, **options: function(*arguments, **options)


def _about_the_card(answer: Callable[[], Any]) -> Callable[..., Any]:
    def ask(*arguments: Any, **options: Any) -> Any:
        assumptions.note("fake_device")
        return answer()

    return ask


class Event:
    __init__ = record = wait = synchronize = _nothing
    query = _always(True)
    elapsed_time = _always(1.0)


class Stream:
    device = device.CUDA
    cuda_stream = device_index = stream_id = priority = 0
    __init__ = wait_event = wait_stream = synchronize = __enter__ = __exit__ = _nothing
    query = _always(True)
    is_capturing = _always(False)
    record_event = _always(Event())


class _Scope(contextlib.ContextDecorator):
    __init__ = __enter__ = __exit__ = _nothing


def install() -> None:
    answers: dict[str, Any] = {
        **dict.fromkeys(_DO_NOTHING.split(), _nothing),
        **dict.fromkeys(_MEMORY_IN_USE.split(), lambda *arguments, **options: ledger.live_bytes()),
        **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported", "is_tf32_supported"), _always(True)),
        **dict.fromkeys(("current_device", "current_device_index", "current_device_idx"), _always(0)),
        **dict.fromkeys(("initial_seed", "utilization"), _always(0)),
        **dict.fromkeys(("current_stream", "default_stream"), _always(Stream())),
        **dict.fromkeys(("device", "device_of", "device_index", "stream", "StreamContext"), _Scope),
        **dict.fromkeys(("graph", "make_graphed_callables"), ending.refusal("CUDA graphs")),
        "Stream": Stream,
        "Event": Event,
        "current_accelerator": _always(device.Device("cuda")),
        "is_current_stream_capturing": _always(False),
        "device_count": lambda: int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        "get_rng_state": lambda *arguments, **options: torch.zeros(16, dtype=torch.uint8, device="cpu"),
        "get_rng_state_all": lambda: [torch.cuda.get_rng_state()],
        "memory_stats": lambda *arguments, **options: collections.defaultdict(int),
        "memory_summary": _always(""),
        "get_device_properties": _about_the_card(lambda: _PROPERTIES),
        "get_device_name": _about_the_card(lambda: _PROPERTIES.name),
        "get_device_capability": _about_the_card(lambda: (_PROPERTIES.major, _PROPERTIES.minor)),
        "mem_get_info": _about_the_card(lambda: (max(_MEMORY - ledger.live_bytes(), 0), _MEMORY)),
    }
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, getattr(torch, "accelerator", None)):
        for name, answer in answers.items():
            if hasattr(module, name):
                setattr(module, name, answer if isinstance(answer, type) else _distinct(answer))
    torch.cuda.default_generators = (torch.Generator(),)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _distinct(_nothing))
    torch._C._get_accelerator = _always(device.Device("cuda"))
