"""Runs compiled code eagerly, since a compiler would want the real GPU."""

from __future__ import annotations

import functools
from typing import Any

import torch
from unidle_hook.guard import patch

from . import assumptions


def _compile(model: Any = None, *arguments: Any, **options: Any) -> Any:
    if model is None:
        return _compile
    if isinstance(model, torch.nn.Module):
        assumptions.note("compile_eager")
        return model

    @functools.wraps(model)
    def call(*arguments: Any, **options: Any) -> Any:
        assumptions.note("compile_eager")
        return model(*arguments, **options)

    return call


def install() -> None:
    patch(torch, "compile", lambda _: _compile)
    patch(torch.nn.Module, "compile", lambda _: lambda *arguments, **options: assumptions.note("compile_eager"))
    torch.jit._state.disable()  # TorchScript cannot compile calls to the functions that device.py replaces.
