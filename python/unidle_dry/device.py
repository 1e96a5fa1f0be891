"""Turns every way of asking for CUDA into the meta device, and makes the tensors there say that they are on CUDA.

The disguise is for Python only. It sends optimizers, checkpointing and libraries down their CUDA paths, and keeps
the fake GPU apart from the script's own use of the meta device.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch
import torch.utils._device
from unidle_hook.guard import patch

from . import ending, ledger

Device = torch.device
META = Device("meta")
CUDA = Device("cuda", 0)

_Base = torch.Tensor.__mro__[1]
_FROM_DATA = ("tensor", "as_tensor", "asarray", "new_tensor")
_FACTORIES = (
    "empty_like zeros_like ones_like full_like rand_like randn_like randint_like normal from_file "
    "empty empty_permuted empty_strided zeros ones full rand randn randint randperm arange range linspace logspace "
    "eye tril_indices triu_indices scalar_tensor tensor as_tensor asarray "
    "bartlett_window blackman_window hamming_window hann_window kaiser_window"
)
_METHODS = "new_empty new_empty_strided new_full new_ones new_zeros new_tensor"
_LEGACY_TYPES = "Float Double Half BFloat16 Long Int Short Char Byte Bool"


class _State(threading.local):
    undisguised = False  # Inside an operator, where PyTorch's shape functions must see the meta device.
    asked_for: str | None = None  # "cuda" or "meta", during a call that named one of them.


state = _State()


def replace(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    """As patch, for built-in functions, which have no signature."""
    original = getattr(owner, name)
    replacement = functools.wraps(original)(wrap(original))
    if isinstance(owner, ModuleType):  # So that it can be pickled for a data loader's workers.
        replacement.__module__, replacement.__qualname__ = owner.__name__, name
    setattr(owner, name, replacement)


def _kind(device: Any) -> str | None:
    if device is None:
        return None
    device = Device("cuda", device) if isinstance(device, int) else Device(device)
    if device.type == "cuda" and device.index:
        ending.fail(f"The dry run follows one GPU for each process, and the script used {device}. {ending.USE_CONFIG}")
    return str(device.type)


@contextlib.contextmanager
def _asking_for(kind: str | None) -> Iterator[None]:
    before, state.asked_for = state.asked_for, kind
    try:
        yield
    finally:
        state.asked_for = before


def on_gpu(tensor: Any) -> bool:
    return not state.undisguised and ledger.block_of(tensor) is not None


def _create(function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    if state.undisguised or state.asked_for:  # A function mode or a subclass is repeating the call.
        return function(*arguments, **options)
    options.pop("pin_memory", None)
    kind = _kind(options.get("device"))
    if function.__name__ == "new_tensor" and kind is None and on_gpu(arguments[0]):
        kind = "cuda"
    if kind == "cuda" and function.__name__ in _FROM_DATA:
        # PyTorch builds these out of the recorder's sight, and would drop their values.
        data = arguments[-1] if arguments else None
        if isinstance(data, torch.Tensor) and ledger.is_meta(data):
            with _asking_for(kind):
                return function(*arguments, **{**options, "device": META})
        needs_gradient = options.pop("requires_grad", False)
        result = function(*arguments, **{**options, "device": "cpu"}).to(CUDA)
        return result.requires_grad_() if needs_gradient else result
    if kind not in ("cuda", "meta"):
        return function(*arguments, **options)
    with _asking_for(kind):
        return function(*arguments, **{**options, "device": META})


def _factory(function: Any) -> Any:
    return lambda *arguments, **options: _create(function, arguments, options)


def _in_device_context(original: Any) -> Any:
    def call(context: Any, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if function in torch.utils._device._device_constructors() and options.get("device") is None:
            return _create(function, arguments, {**options, "device": context.device})
        return original(context, function, types, arguments, options)

    return call


def _to(tensor: Any, *arguments: Any, **options: Any) -> Any:
    if state.undisguised or state.asked_for:
        return _Base.to(tensor, *arguments, **options)
    if arguments and isinstance(arguments[0], torch.Tensor):
        arguments = (arguments[0].device, arguments[0].dtype, *arguments[1:])
    positional = bool(arguments) and isinstance(arguments[0], (str, int, Device))
    kind = _kind(arguments[0] if positional else options.get("device"))
    if kind not in ("cuda", "meta"):
        return _Base.to(tensor, *arguments, **options)
    if positional:
        arguments = (META, *arguments[1:])
    else:
        options["device"] = META
    if kind == "cuda" and tensor.is_meta:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    if kind == "meta" and on_gpu(tensor):
        options["copy"] = True
    with _asking_for(kind):
        return _Base.to(tensor, *arguments, **options)


def _cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    return tensor.to(CUDA if device is None else device, **options)


def _type(tensor: Any, dtype: Any = None, *arguments: Any, **options: Any) -> Any:
    if dtype is None:
        name = _Base.type(tensor)
        return name.replace(".meta.", ".cuda.") if on_gpu(tensor) else name
    if isinstance(dtype, str) and dtype.startswith("torch.cuda."):
        dtype = getattr(torch.cuda, dtype.rpartition(".")[2])
    if getattr(dtype, "is_cuda", False):
        return tensor.to(CUDA, dtype.dtype)
    return _Base.type(tensor, dtype, *arguments, **options)


def _new(tensor: Any, *arguments: Any, **options: Any) -> Any:
    if on_gpu(tensor) and arguments and type(arguments[0]) in (list, tuple):
        return tensor.new_tensor(arguments[0])
    return _Base.new(tensor, *arguments, **options)


def _make_wrapper(*arguments: Any, **options: Any) -> Any:
    """A subclass such as DTensor copies its device from the tensor that it wraps."""
    if options.get("device") == CUDA:
        options["device"] = META
    return _Base._make_wrapper_subclass(*arguments, **options)


def _default_type(original: Any) -> Any:
    def choose(kind: Any) -> None:
        if isinstance(kind, str) and kind.startswith("torch.cuda."):
            kind = getattr(torch.cuda, kind.rpartition(".")[2])
        to_gpu = getattr(kind, "is_cuda", False)
        torch.set_default_device(CUDA if to_gpu else None)
        (torch.set_default_dtype if to_gpu else original)(kind.dtype if to_gpu else kind)

    return choose


def _set_data(tensor: Any, data: Any) -> None:
    """Keeps the tensor's identity across devices, as CUDA does, so tied weights stay tied."""
    if ledger.is_meta(tensor) == ledger.is_meta(data):
        _Base.data.__set__(tensor, data)
        return
    gradient, hooks = tensor.grad, tensor._backward_hooks
    torch._C._swap_tensor_impl(tensor, data.detach().requires_grad_(tensor.requires_grad))
    if hooks:
        tensor._backward_hooks = hooks
    if gradient is not None:
        _set_data(gradient, gradient.to(tensor))
        tensor.grad = gradient


def _keeps_identity(original: Any) -> Any:
    return lambda old, new: original(old, new) or (old.is_cpu and on_gpu(new)) or (on_gpu(old) and new.is_cpu)


def _parse_to(original: Any) -> Any:
    def parse(*arguments: Any, **options: Any) -> Any:
        if arguments and type(arguments[0]) is int:
            arguments = (Device("cuda", arguments[0]), *arguments[1:])
        if type(options.get("device")) is int:
            options["device"] = Device("cuda", options["device"])
        device, *rest = original(*arguments, **options)
        return (
            CUDA if arguments and isinstance(arguments[0], torch.Tensor) and on_gpu(arguments[0]) else device,
            *rest,
        )

    return parse


def _grouped_by_device(original: Any) -> Any:
    """Optimizers and clipping choose their foreach kernels by these keys."""
    return lambda *arguments: {
        (CUDA if device == META else device, dtype): group for (device, dtype), group in original(*arguments).items()
    }


def _data_ptr(tensor: Any) -> int:
    """Libraries find tied weights by address, and every meta tensor's is zero."""
    block = None if state.undisguised else ledger.block_of(tensor)
    return int(block.address + tensor.storage_offset() * tensor.element_size() if block else _Base.data_ptr(tensor))


def _resize_storage(original: Any) -> Any:
    def resize(storage: Any, size: int) -> Any:
        result = original(storage, size)
        block = ledger.of_storage(storage)
        if block:
            block.resize(size)
        return result

    return resize


def _stand_in(real: Any, make: Callable[..., Any], **attributes: Any) -> Any:
    """A class that is called through `make`, and whose instances are those of a built-in one."""

    class StandIn(type):
        def __call__(cls, *arguments: Any, **options: Any) -> Any:
            return make(*arguments, **options) if cls is stand_in else type.__call__(cls, *arguments, **options)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

    stand_in = StandIn(real.__name__, (), {"__module__": "torch", **attributes})
    return stand_in


def _accept_numbered_devices() -> None:
    """A build without CUDA refuses torch.device(0). PyTorch's own code compares types, so it keeps the real class."""

    def make(*arguments: Any, **options: Any) -> Any:
        numbered = len(arguments) == 1 and isinstance(arguments[0], int)
        return Device("cuda", arguments[0]) if numbered else Device(*arguments, **options)

    try:
        Device(0)
    except RuntimeError:
        lenient = _stand_in(Device, make)

        def choose(_: Any) -> Any:
            package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            return Device if package in ("torch", "pickle") else lenient

        torch.__class__ = type("module", (type(torch),), {"device": property(choose)})


def _legacy_type(host: Any) -> Any:
    return _stand_in(host, lambda *arguments: host(*arguments).to(CUDA), is_cuda=True, dtype=host.dtype)


def _restore_location(original: Any) -> Any:
    """For torch.load. A storage is moved as a tensor of bytes, so that the recorder sees it."""

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return original(storage, location)
        return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).to(CUDA).untyped_storage()

    return restore


def _show(original: Any) -> Any:
    def show(tensor: Any, **options: Any) -> Any:
        if not on_gpu(tensor) or hasattr(type(tensor), "__tensor_flatten__"):
            return original(tensor, **options)
        return original(tensor.detach().cpu(), **options)[:-1] + ", device='cuda:0')"

    return show


def install() -> None:
    torch.utils._device._device_constructors()  # Caches the set while it still finds the original functions.
    for owner, names in ((torch, _FACTORIES), (torch.Tensor, _METHODS), (torch.fft, "fftfreq rfftfreq")):
        for name in names.split():
            replace(owner, name, _factory)
    patch(torch.utils._device.DeviceContext, "__torch_function__", _in_device_context)
    replace(torch, "_has_compatible_shallow_copy_type", _keeps_identity)
    replace(torch._C._nn, "_parse_to", _parse_to)
    replace(torch._C, "_group_tensors_by_device_and_dtype", _grouped_by_device)
    replace(torch.UntypedStorage, "resize_", _resize_storage)
    patch(torch.serialization, "default_restore_location", _restore_location)
    patch(torch.Tensor, "__repr__", _show)
    disguise = {
        "to": _to,
        "cuda": _cuda,
        "_make_wrapper_subclass": staticmethod(_make_wrapper),
        "new": _new,
        "type": _type,
        "type_as": lambda tensor, other: tensor.to(other),
        "data_ptr": _data_ptr,
        "pin_memory": lambda tensor, device=None: tensor,
        "record_stream": lambda tensor, stream: None,
        "get_device": lambda tensor: 0 if on_gpu(tensor) else _Base.get_device(tensor),
        "device": property(lambda tensor: CUDA if on_gpu(tensor) else _Base.device.__get__(tensor)),
        "is_cuda": property(on_gpu),
        "is_meta": property(lambda tensor: ledger.is_meta(tensor) and not on_gpu(tensor)),
        "data": property(_Base.data.__get__, _set_data),
    }
    for name, replacement in disguise.items():
        setattr(torch.Tensor, name, replacement)
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods += [_to, _cuda, torch.Tensor.untyped_storage]
    patch(torch, "set_default_tensor_type", _default_type)
    for name in _LEGACY_TYPES.split():
        setattr(torch.cuda, f"{name}Tensor", _legacy_type(getattr(torch, f"{name}Tensor")))
    generator = torch.Generator
    torch.Generator = _stand_in(generator, lambda device="cpu": generator())
    _accept_numbered_devices()
