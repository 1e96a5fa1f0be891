"""Makes the choices that PyTorch's C++ makes only for CUDA tensors: fused attention, dropout and RMS norm."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from . import assumptions

aten = torch.ops.aten
_HALVES = (torch.float16, torch.bfloat16)
_choices: dict[Any, Any] = {}
_libraries: list[Any] = []  # A library's kernels last only as long as it does.


def _padded(tensor: Any) -> Any:
    extra = -tensor.shape[-1] % 8
    return torch.nn.functional.pad(tensor, (0, extra)) if extra else tensor


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    operands = (query, key, value)
    if not all(one.dim() == 4 and one.stride(-1) == 1 and one.dtype == query.dtype for one in operands):
        return NotImplemented
    flags, size, half = torch.backends.cuda, query.shape[-1], query.dtype in _HALVES
    same_heads = query.shape[1] == key.shape[1]
    if (
        (flags.flash_sdp_enabled() or flags.cudnn_sdp_enabled())
        and half
        and attn_mask is None
        and size == value.shape[-1] <= 256
        and (same_heads or enable_gqa)
        and (not is_causal or query.shape[2] == key.shape[2])
    ):
        result = aten._scaled_dot_product_flash_attention(*map(_padded, operands), dropout_p, is_causal, scale=scale)[0]
        return result[..., :size] if size % 8 else result
    aligned = all(one.shape[-1] % (8 if half else 4) == 0 for one in operands)
    if not (flags.mem_efficient_sdp_enabled() and same_heads and aligned and (half or query.dtype == torch.float32)):
        return NotImplemented
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0.0, query.new_full((), -math.inf))
        attn_mask = _padded(attn_mask)[..., : attn_mask.shape[-1]].expand(*query.shape[:3], key.shape[2])
    for_backward = torch.is_grad_enabled() and any(one.requires_grad for one in operands)
    fused = aten._scaled_dot_product_efficient_attention
    return fused(*operands, attn_mask, for_backward, dropout_p, is_causal, scale=scale)[0]


def _dropout(tensor: Any, p: float, train: bool) -> Any:
    return aten.native_dropout(tensor, p, train)[0] if train and 0 < p < 1 and tensor.numel() else NotImplemented


def _rms_norm(tensor: Any, shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    """The fused kernel has no shape function. Layer norm moves the same bytes, and saves one more number a row."""
    if weight is not None and weight.dtype != tensor.dtype:
        return NotImplemented
    return aten.native_layer_norm(tensor, shape, weight, None, eps or 1e-6)[0]


def _recurrent(*arguments: Any) -> Any:
    assumptions.note("recurrent_layers")
    return NotImplemented


def take_apart(operator: Any, arguments: Any, options: Any) -> Any:
    """Runs an operator that is made of others."""
    result = _choices[operator](*arguments, **options) if operator in _choices else NotImplemented
    if result is NotImplemented:
        return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments, **options)
    return result


def _kernel(operator: Any, *arguments: Any, **options: Any) -> Any:
    return take_apart(operator, arguments, options)


def install() -> None:
    _choices[aten.scaled_dot_product_attention.default] = _attention
    _choices[aten.dropout.default] = _dropout
    if hasattr(aten, "_fused_rms_norm"):
        _choices[aten.rms_norm.default] = _rms_norm
    for layer in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu):
        _choices[layer.input] = _choices[layer.data] = _recurrent
    _libraries.append(torch.library.Library("aten", "IMPL"))
    for operator in _choices:
        _libraries[0].impl(operator, functools.partial(_kernel, operator), "AutogradMeta")
    torch.backends.mha.set_fastpath_enabled(False)  # It needs nested tensors, which the meta device lacks.
    torch.nn.RNNBase.flatten_parameters = lambda module: None
