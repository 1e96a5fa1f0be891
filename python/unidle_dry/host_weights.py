"""Keeps large weights that are built on the host out of real memory.

The system backs a page only once it is written, so it is enough never to initialise, load, convert or copy them.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch
from unidle_hook.guard import patch

from . import assumptions, device

_LARGE = 1 << 20
_FILLS = {"normal_", "uniform_", "zero_", "fill_", "copy_", "erfinv_", "mul_", "div_", "add_", "clamp_"}

# The storages of large parameters, and whether a write to each was skipped.
_unset: dict[int, bool] = {}


def _key(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else 0


def _mark(tensor: Any, unset: bool) -> None:
    if _key(tensor) not in _unset:
        weakref.finalize(tensor.untyped_storage(), _unset.pop, _key(tensor), None).atexit = False
        _unset[_key(tensor)] = unset


def any_unset() -> bool:
    return any(_unset.values())


def _on_parameter(module: Any, name: str, parameter: Any) -> None:
    plain = type(parameter) is torch.nn.Parameter and parameter.layout == torch.strided
    if plain and parameter.is_cpu and parameter.is_floating_point() and parameter.nbytes >= _LARGE:
        _mark(parameter, unset=False)


def run(operator: Any, arguments: Any, options: Any, inputs: list[Any]) -> Any:
    """Runs an operator whose tensors are all on the host."""
    if not _unset or not any(_key(tensor) in _unset for tensor in inputs):
        return operator(*arguments, **options)
    name, first = operator.overloadpacket.__name__, inputs[0]
    if name in _FILLS and _key(first) in _unset:
        _unset[_key(first)] = True
        return first
    if name in ("_to_copy", "clone") and first.nbytes >= _LARGE:
        copy = torch.empty_like(first, **{key: options[key] for key in ("dtype", "memory_format") if key in options})
        _mark(copy, unset=True)
        return copy
    reads = not (operator.is_view or name.endswith("_like") or name.startswith(("new_", "_has_", "set_")))
    if reads and any(_unset.get(_key(tensor)) for tensor in inputs):
        assumptions.note("host_weights_unset")
    return operator(*arguments, **options)


def _skipped(initialise: Any) -> Any:
    """For initialisers that read what they wrote, which would touch the pages or wait on a placeholder for ever."""

    def call(tensor: Any, *arguments: Any, **options: Any) -> Any:
        if device.on_gpu(tensor) or (type(tensor) in (torch.Tensor, torch.nn.Parameter) and _key(tensor) in _unset):
            tensor.detach().normal_()
            return tensor
        return initialise(tensor, *arguments, **options)

    return call


def install() -> None:
    torch.nn.modules.module.register_module_parameter_registration_hook(_on_parameter)
    for name in ("_no_grad_trunc_normal_", "orthogonal_"):
        patch(torch.nn.init, name, _skipped)
