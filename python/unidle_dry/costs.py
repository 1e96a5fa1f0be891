"""The kernels that CUDA would launch for an operator, with their arithmetic, traffic and scratch memory."""

from __future__ import annotations

import math
from typing import Any, Dict

import torch

from . import ledger
from .ledger import tensors_in
from .shapes import convolution_format

Kernel = Dict[str, Any]

_TYPES = {torch.float64: "fp64", torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}
# The position of the left operand. The right one follows it.
_MATMULS = {"mm": 0, "bmm": 0, "mv": 0, "_int_mm": 0, "_scaled_mm": 0, "_grouped_mm": 0, "_scaled_grouped_mm": 0}
_MATMULS.update(dict.fromkeys(("addmm", "addmv", "baddbmm", "addbmm", "_addmm_activation"), 1))
_NO_KERNEL = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_WRITE_ONLY = {"copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_"}
_WRITE_ONLY |= {"_foreach_zero_", "_foreach_copy_"}
_GATHERS = {"embedding", "index", "index_select", "gather", "take"}
_SCATTERS = {"index_put_", "_index_put_impl_", "index_add_", "index_copy_", "scatter_", "scatter_add_"}
# How many of the first operands are read twice: once for statistics, and once to apply them.
_TWO_PASSES = {
    "native_batch_norm": 1,
    "native_batch_norm_backward": 2,
    "native_group_norm": 1,
    "native_group_norm_backward": 2,
    "native_layer_norm_backward": 2,
    "_fused_rms_norm_backward": 2,
}
# These kernels first copy that many of their operands if they are not contiguous.
_NEED_CONTIGUOUS = {
    "native_layer_norm": 1,
    "native_layer_norm_backward": 2,
    "_softmax": 1,
    "_log_softmax": 1,
    "_softmax_backward_data": 2,
    "_log_softmax_backward_data": 2,
}


def touched(tensors: Any) -> int:
    """Bytes, counting the repeats of an expanded view once."""
    return sum(
        tensor.element_size() * math.prod(size for size, step in zip(tensor.shape, tensor.stride()) if step or not size)
        for tensor in tensors_in(tensors)
        if ledger.is_meta(tensor)
    )


def _type(tensors: list[Any]) -> str:
    dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), torch.float32)
    return _TYPES.get(dtype, "fp8")


def _math_type(tensor: Any, flags: Any, finer_flags: Any) -> str:
    if tensor.dtype != torch.float32:
        return _type([tensor])
    # Reading the older flag raises if the script has set the newer one.
    precision = getattr(finer_flags, "fp32_precision", None)
    return "tf32" if (flags.allow_tf32 if precision is None else precision == "tf32") else "fp32"


def kernel(kind: str, name: str, tensors: list[Any], traffic: int, flops: int = 0, **more: Any) -> Kernel:
    return {"kind": kind, "name": name, "type": _type(tensors), "flops": flops, "bytes": traffic, **more}


def _copies(tensors: Any, layout: Any) -> list[Any]:
    return [tensor for tensor in tensors if not tensor.is_contiguous(memory_format=layout)]


def _copying(tensors: list[Any]) -> list[Kernel]:
    return [kernel("memory", "clone", [one], touched(one) + one.nbytes, one.numel()) for one in tensors]


def _matmul(name: str, arguments: Any, inputs: list[Any], outputs: list[Any]) -> Kernel:
    left, right = arguments[_MATMULS[name] :][:2]
    batch = left.shape[0] if left.dim() == 3 else 1
    m, k, n = left.shape[-2], left.shape[-1], right.shape[-1] if right.dim() > 1 else 1
    flops = 2 * batch * m * n * k
    if "grouped" in name and left.dim() == 2:  # The groups share out the rows, or the inner dimension.
        batch = (right if right.dim() == 3 else outputs[0]).shape[0]
        m, k = (-(-m // batch), k) if right.dim() == 3 else (m, -(-k // batch))
    elif "grouped" in name and right.dim() == 2:
        flops, n = flops // batch, -(-n // batch)
    flags = torch.backends.cuda.matmul
    sizes = {"batch": batch, "m": m, "n": n, "k": k, "type": _math_type(left, flags, flags)}
    return kernel("matmul", name, inputs, touched([inputs, outputs]), flops, **sizes)


def _convolution(name: str, arguments: Any, result: Any) -> tuple[list[Kernel], list[int]]:
    backward = name == "convolution_backward"
    output, image, weight = arguments[:3] if backward else (result, *arguments[:2])
    transposed, _, groups = arguments[7:10] if backward else arguments[6:9]
    # A transposed convolution does the work of the data gradient of a plain one from its output to its input.
    narrow, wide = (image, output) if transposed else (output, image)
    pixels, wide_pixels = (tensor.numel() // max(tensor.shape[1], 1) for tensor in (narrow, wide))
    filters, channels, window = weight.shape[0] // groups, weight.shape[1], math.prod(weight.shape[2:])
    plain, reverse = (pixels, filters, channels * window), (wide_pixels, channels, filters * window)
    layout = convolution_format(image, weight)

    def gemm(name: str, sizes: tuple[int, int, int]) -> Kernel:
        cudnn = torch.backends.cudnn
        return {
            **kernel("convolution", name, [], touched([image, weight, output]), 2 * groups * math.prod(plain)),
            "type": _math_type(image, cudnn, getattr(cudnn, "conv", None)),
            **dict(zip(("batch", "m", "n", "k"), (groups, *sizes))),
            "channels_last": layout != torch.contiguous_format,
            "depthwise": groups > 1 and channels == 1,
        }

    copies = _copies([image, weight, output], layout)
    kernels = _copying(copies)
    if not backward:
        kernels.append(gemm(name, reverse if transposed else plain))
        if arguments[2] is not None:
            kernels.append(kernel("memory", "add_", [output], 2 * output.nbytes, output.numel()))
    else:
        data, weights, bias = arguments[10]
        if data:
            kernels.append(gemm("convolution_backward_data", plain if transposed else reverse))
        if weights:
            kernels.append(gemm("convolution_backward_weight", (filters, channels * window, pixels)))
        if bias:
            kernels.append(kernel("memory", "sum", [output], output.nbytes, output.numel()))
    return kernels, [tensor.nbytes for tensor in copies]


def _attention(operator: Any, name: str, arguments: Any, options: Any, result: Any) -> tuple[list[Kernel], list[int]]:
    named = {**dict(zip((argument.name for argument in operator._schema.arguments), arguments)), **options}
    query, key, value = named["query"], named["key"], named["value"]
    batch, heads, m, k = query.shape
    n = key.shape[2]
    flops = 2 * batch * heads * m * n * (k + value.shape[3]) // (2 if named.get("is_causal") else 1)
    scratch = []
    if name.endswith("backward"):
        flops = flops * 5 // 2
        scratch = [4 * query.numel(), 4 * batch * heads * m]  # The query's gradient is summed in fp32.
        if key.shape[1] != heads:  # Shared keys and values get a gradient for each query head first.
            scratch += [key.nbytes * heads // key.shape[1]] * 2
    traffic = touched([arguments, options, result])
    return [kernel("attention", name, [query], traffic, flops, m=m, n=n, k=k)], scratch


def _traffic(name: str, arguments: Any, inputs: list[Any], written: list[Any], fresh: list[Any]) -> int:
    if name in _GATHERS:
        return touched(inputs[1:]) + 2 * touched(fresh)
    if name in _SCATTERS:
        return touched(inputs[1:]) + min(touched(inputs[-1]), touched(written)) * (2 if "add" in name else 1)
    if name.startswith("nll_loss"):  # Only the target's column is read.
        scores = 1 if "backward" in name else 0
        return touched([inputs[scores + 1 :], fresh]) + int(inputs[scores + 1].numel() * inputs[scores].element_size())
    if name.endswith("_like") or name.startswith("new_"):
        return touched(fresh)
    if name in _WRITE_ONLY:
        return touched(inputs)
    if name.startswith("_fused_") and name.endswith("_"):  # The schema has the gradients as written too.
        return touched([inputs, written]) - touched(arguments[1])
    evaluating = name == "native_batch_norm" and not arguments[5]
    return touched([inputs, written, fresh, inputs[: 0 if evaluating else _TWO_PASSES.get(name, 0)]])


def of(
    operator: Any, name: str, arguments: Any, options: Any, result: Any, inputs: Any, written: Any, fresh: Any
) -> tuple[list[Kernel], list[int]]:
    """The kernels, and the bytes of each piece of scratch memory."""
    if name in _NO_KERNEL or not any(tensor.numel() for tensor in (*written, *fresh)):
        return [], []
    if name.rstrip("_") in _MATMULS:
        return [_matmul(name.rstrip("_"), arguments, inputs, fresh or written)], []
    if name in ("convolution", "convolution_backward"):
        return _convolution(name, arguments, result)
    if name.startswith("_scaled_dot_product_"):
        return _attention(operator, name, arguments, options, result)
    copies = _copies(inputs[: _NEED_CONTIGUOUS.get(name, 0)], torch.contiguous_format)
    elements = max(sum(tensor.numel() for tensor in group) for group in (written, fresh))
    main = kernel("memory", name, [*inputs, *fresh], _traffic(name, arguments, inputs, written, fresh), elements)
    return [*_copying(copies), main], [tensor.nbytes for tensor in copies]
