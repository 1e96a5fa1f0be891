"""Sees every operator, below autograd and autocast, and records those that run on the fake GPU."""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import assumptions, costs, distributed, host_weights, kernels, ledger, shapes, values
from .device import state
from .ledger import is_meta, tensors_in
from .steps import timeline

_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCUDA)
_READS = {"_local_scalar_dense", "equal", "allclose"}
# Autograd sums and scatters gradients in place, except on meta tensors and under a dispatch mode.
_IN_PLACE_IN_BACKWARD = {"add", "scatter", "scatter_add", "index_put", "index_add"}


@functools.lru_cache(maxsize=None)
def _describe(operator: Any) -> tuple[str, bool, list[tuple[int, str]]]:
    """Its name, whether it is made of other operators, and the arguments whose contents it changes."""
    changed = [
        (position, argument.name)
        for position, argument in enumerate(operator._schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    ]
    composite = operator.namespace != "prim" and torch._C._dispatch_has_kernel_for_dispatch_key(
        operator.name(), "CompositeImplicitAutograd"
    )
    return operator.overloadpacket.__name__, composite, [] if torch.Tag.inplace_view in operator.tags else changed


def _transfer(name: str, tensor: Any) -> None:
    timeline.add(costs.kernel("transfer", name, [tensor], tensor.nbytes))


def _to_host(operator: Any, name: str, arguments: Any, options: Any) -> Any:
    source = arguments[1 if name == "copy_" else 0]
    if name not in (*_READS, "copy_", "_to_copy"):  # Such as zeros_like(x, device="cpu"), which reads nothing.
        return operator(*arguments, **options)
    _transfer("device_to_host", source)
    if name == "equal" and not all(map(values.known, arguments)):
        assumptions.note("placeholder_values")
        return arguments[0].shape == arguments[1].shape
    on_host = [values.read(item) if isinstance(item, torch.Tensor) and is_meta(item) else item for item in arguments]
    return operator(*on_host, **{name: value for name, value in options.items() if name != "non_blocking"})


def _on_gpu(operator: Any, arguments: Any, options: Any, inputs: list[Any]) -> Any:
    name, _, changed = _describe(operator)
    if operator.namespace in distributed.NAMESPACES:
        return distributed.run(operator, name, arguments, options)
    target = options.get("device")
    if name in _READS or (target is not None and target.type == "cpu") or (name == "copy_" and not is_meta(inputs[0])):
        return _to_host(operator, name, arguments, options)
    result = shapes.run(operator, name, arguments, options, inputs)
    part = timeline.part()
    fresh = [tensor for tensor in tensors_in(result) if is_meta(tensor) and ledger.track(tensor, part)]
    written = tensors_in([arguments[at] if at < len(arguments) else options.get(key) for at, key in changed])
    if not (fresh or written) or name == "set_":
        return result
    if name == "_amp_foreach_non_finite_check_and_unscale_":
        assumptions.note("grad_scaler")  # Its flag keeps the value zero, or the scaler would skip every step.
        values.forget(arguments[0])
    else:
        values.follow(operator, name, arguments, options, inputs, written, fresh)
    if name in _IN_PLACE_IN_BACKWARD and timeline.phase == "backward" and not torch.is_grad_enabled():
        operand = ledger.block_of(inputs[0])
        if operand and fresh:
            operand.heir = ledger.block_of(fresh[0])
    if name in ("_to_copy", "copy_") and not is_meta(inputs[-1]):
        _transfer("host_to_device", result)
        return result
    if operator.namespace not in ("aten", "prims", "fsdp"):
        assumptions.note("custom_operators")
    elif "grouped_mm" in name:
        assumptions.note("even_routing")
    launched, scratch = costs.of(operator, name, arguments, options, result, inputs, written, fresh)
    ledger.scratch(scratch)
    for kernel in launched:
        timeline.add(kernel)
    return result


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled in a dry run, and guarding against it would import the compiler in every process."""
        return False

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None:
            return operator(*arguments, **options)  # DTensor is working out a shape.
        if any(kind.__torch_dispatch__ is not torch._C._disabled_torch_dispatch_impl for kind in types):
            return NotImplemented  # The subclass goes first, and comes back with plain tensors.
        inputs = tensors_in([arguments, options])
        on_meta = [tensor for tensor in inputs if is_meta(tensor)]
        if not on_meta and getattr(options.get("device"), "type", None) != "meta":
            return host_weights.run(operator, arguments, options, inputs)
        if _describe(operator)[1]:  # In inference mode, where autograd has not taken it apart.
            with self:
                return kernels.take_apart(operator, arguments, options)
        # A factory that names no device of its own was called by PyTorch's C++, for a tensor on the fake GPU.
        on_gpu = state.asked_for == "cuda" if state.asked_for else not on_meta or any(map(ledger.block_of, on_meta))
        if "torch._dynamo" not in sys.modules:  # Shape functions import it, which fails under the guards below.
            __import__("torch._dynamo")
        before, state.undisguised = state.undisguised, True
        try:
            with torch._C.DisableTorchFunction(), torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
                return _on_gpu(operator, arguments, options, inputs) if on_gpu else operator(*arguments, **options)
        finally:
            state.undisguised = before
