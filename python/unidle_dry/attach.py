"""Puts the parts in place once torch has been imported."""

from __future__ import annotations

import os
import threading
from typing import Any

import torch
from unidle_hook.guard import patch

from . import (
    assumptions,
    autocast,
    compilers,
    cuda_api,
    device,
    dispatch,
    distributed,
    ending,
    files,
    host_weights,
    kernels,
    launchers,
    ledger,
    saves,
    watch,
)
from .steps import timeline

_OLDEST = (2, 4)
_TESTED = (2, 13)

# Some releases free a mode as they take it off their stack, unless Python holds it too.
_recorder = dispatch.Recorder()


def _report() -> dict[str, Any]:
    allocator = os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or os.environ.get("PYTORCH_ALLOC_CONF") or ""
    return {
        **timeline.report(),
        **watch.census,
        **distributed.layout,
        "allocator": allocator,
        "allocations": ledger.allocations,
    }


def _in_new_threads(start: Any) -> Any:
    """Dispatch modes and keys belong to one thread, and libraries load weights and batches in others."""

    def run(thread: threading.Thread) -> None:
        autocast.include_in_this_thread()
        with dispatch.Recorder():
            start(thread)

    return run


def attach(steps: int) -> None:
    version = tuple(int(part) for part in torch.__version__.split(".")[:2])
    if version < _OLDEST:
        ending.fail(f"The dry run needs PyTorch {_OLDEST[0]}.{_OLDEST[1]} or later, and this is {torch.__version__}.")
    if version != _TESTED:
        assumptions.note("untested_pytorch", placed=False)
    timeline.wanted = steps
    for part in (device, cuda_api, kernels, autocast, host_weights, compilers, watch, distributed, launchers, saves):
        part.install()
    files.install()
    ending.report_with(_report, used=lambda: bool(ledger.allocations))
    patch(threading.Thread, "_bootstrap_inner", _in_new_threads)
    autocast.include_in_this_thread()
    _recorder.__enter__()
