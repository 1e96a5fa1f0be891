"""The results of operators on the fake GPU, with the shapes and strides that CUDA would give them."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map

from . import assumptions, ending, ledger, values
from .device import META
from .ledger import tensors_in

_SIZED_BY_DATA = {
    "nonzero",
    "masked_select",
    "bincount",
    "repeat_interleave",
    "_unique",
    "_unique2",
    "unique_dim",
    "unique_consecutive",
    "nms",
}
_KEEP_LAYOUT = ("max_pool", "avg_pool", "adaptive_", "_adaptive_", "upsample_", "native_batch_norm", "cudnn_batch_norm")

# Most shape functions are slow Python, and a model repeats the same few calls.
_seen: dict[Any, Any] = {}


class _Layout:
    def __init__(self, tensor: Any) -> None:
        self.shape, self.stride, self.dtype = tensor.shape, tensor.stride(), tensor.dtype

    def make(self) -> Any:
        return torch.empty_strided(self.shape, self.stride, dtype=self.dtype, device=META)


def _each(result: Any, kind: Any, convert: Any) -> Any:
    if isinstance(result, (list, tuple)):
        converted = [_each(item, kind, convert) for item in result]
        return converted if isinstance(result, list) else tuple(converted)
    return convert(result) if isinstance(result, kind) else result


def signature(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return (value.shape, value.stride(), value.dtype, ledger.is_meta(value))
    if isinstance(value, (list, tuple)):
        return tuple(map(signature, value))
    if isinstance(value, dict):
        return tuple((name, signature(item)) for name, item in value.items())
    return (type(value), value)


def is_channels_last(tensor: Any) -> bool:
    return bool(torch._prims_common.suggest_memory_format(tensor) != torch.contiguous_format)


def convolution_format(image: Any, weight: Any) -> Any:
    if not (is_channels_last(image) or is_channels_last(weight)):
        return torch.contiguous_format
    return torch.channels_last if image.dim() == 4 else torch.channels_last_3d


def _in_format(tensor: Any, layout: Any) -> Any:
    return None if tensor is None else torch.empty(tensor.shape, dtype=tensor.dtype, device=META, memory_format=layout)


def _as_on_cuda(name: str, arguments: Any, result: Any) -> Any:
    if name == "convolution":
        return _in_format(result, convolution_format(*arguments[:2]))
    if name == "convolution_backward":
        layout = convolution_format(*arguments[1:3])
        wanted = [tensor if needed else None for tensor, needed in zip(result, arguments[-1])]
        return (_in_format(wanted[0], layout), _in_format(wanted[1], layout), wanted[2])
    if name.startswith(_KEEP_LAYOUT):
        image = arguments[1] if "backward" in name and isinstance(arguments[1], torch.Tensor) else arguments[0]
        layout = torch._prims_common.suggest_memory_format(image)
        result = _each(result, torch.Tensor, lambda out: _in_format(out, layout) if out.dim() == image.dim() else out)
    if name.startswith("native_layer_norm"):
        return _each(result, torch.Tensor, lambda out: _in_format(out, torch.contiguous_format))
    return result


def _count_true(mask: Any) -> int:
    if not values.known(mask):
        assumptions.note("mask_upper_bound")
        return int(mask.numel())
    if values.guessed([mask]):
        assumptions.note("even_routing")
    return int(values.on_host(mask).count_nonzero())


def _sized_by_data(operator: Any, name: str, arguments: Any, options: Any) -> Any:
    inputs = tensors_in([arguments, options])
    if all(map(values.known, inputs)):
        if values.guessed(inputs):
            assumptions.note("even_routing")
        result = operator(*tree_map(values.on_host, arguments), **options)
        return _each(result, torch.Tensor, lambda tensor: _Layout(tensor).make())
    first = arguments[0]
    if name == "nonzero":
        return first.new_empty((_count_true(first), first.dim()), dtype=torch.int64)
    if name == "masked_select":
        size = torch.broadcast_shapes(first.shape, arguments[1].shape).numel()
        return first.new_empty(_count_true(arguments[1]) * size // max(arguments[1].numel(), 1))
    if name == "repeat_interleave" and options.get("output_size") is not None:
        return first.new_empty(options["output_size"])
    if name == "bincount" and len(arguments) > 2:
        return first.new_empty(arguments[2])
    assumptions.note("mask_upper_bound")
    if name == "nms":
        return first.new_empty(first.shape[0], dtype=torch.int64)
    if name == "_unique2":
        flat, inverse = first.new_empty(first.numel()), torch.empty_like(first, dtype=torch.int64)
        return flat, inverse, torch.empty_like(flat, dtype=torch.int64)
    return ending.fail(f"The dry run cannot follow {name}, whose shape depends on data. {ending.USE_CONFIG}")


def _without_masks(indices: Any) -> list[Any]:
    plain = []
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            plain += [torch.empty(_count_true(index), dtype=torch.int64, device=META)] * index.dim()
        else:
            plain.append(index)
    return plain


def _grouped_product(left: Any, right: Any, offsets: Any = None, *_: Any) -> Any:
    """PyTorch's shape function takes only bf16, though CUDA takes any type."""
    if left.dim() != right.dim():
        return left.new_empty(left.shape[-2], right.shape[-1])
    return left.new_empty(len(left if left.dim() == 3 else offsets), left.shape[-2], right.shape[-1])


def run(operator: Any, name: str, arguments: Any, options: Any, inputs: list[Any]) -> Any:
    if name in _SIZED_BY_DATA:
        return _sized_by_data(operator, name, arguments, options)
    if name == "_grouped_mm":
        return _grouped_product(*arguments)
    if name == "index":
        arguments = (arguments[0], _without_masks(arguments[1]))
    schema = operator._schema
    if schema.is_mutable and not schema.returns and operator.namespace == "aten":
        return None  # A foreach or fused update, which changes no shape.
    if schema.is_mutable or operator.is_view or "generator" in options:
        return operator(*arguments, **options)
    if any(tensor.dim() and not ledger.is_meta(tensor) for tensor in inputs):  # Its values may set the shape.
        return operator(*arguments, **options)
    key = (operator, signature(arguments), signature(options))
    try:
        return _each(_seen[key], _Layout, _Layout.make)
    except KeyError:
        pass
    except TypeError:  # An argument cannot be hashed.
        return operator(*arguments, **options)
    result = _as_on_cuda(name, arguments, operator(*arguments, **options))
    outputs = tensors_in(result)
    if not outputs or not all(ledger.is_meta(tensor) and tensor.layout == torch.strided for tensor in outputs):
        return result
    given = {tensor.untyped_storage()._cdata for tensor in inputs}
    if name.startswith("_unsafe_view") or (
        name.startswith("unsafe_") and any(tensor.untyped_storage()._cdata in given for tensor in outputs)
    ):
        return result
    # A kernel's result is its own storage, even where the shape function returned a view or its input.
    _seen[key] = _each(result, torch.Tensor, _Layout)
    return _each(_seen[key], _Layout, _Layout.make)
