"""CUDA's autocast rules, for the fake GPU. PyTorch's own kernels leave meta tensors alone, so these replace them."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch

from . import device, ledger

_KEY = torch._C.DispatchKey.AutocastCUDA
_KEYS = torch._C.DispatchKeySet(_KEY)
# The operators of each rule, as in ATen/autocast_mode.h. Every other one with a CUDA rule runs in fp32.
_LOWER = (
    "_convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution "
    "cudnn_convolution cudnn_convolution_transpose prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear "
    "addbmm baddbmm bmm chain_matmul linalg_multi_dot _thnn_fused_lstm_cell _thnn_fused_gru_cell lstm_cell gru_cell "
    "rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention scaled_dot_product_attention"
)
_FP32_RESULT = "prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum"
_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"
_LEFT_ALONE = "binary_cross_entropy _cudnn_rnn"

_weight_copies: dict[int, tuple[Any, Any]] = {}
_libraries: list[Any] = []


def _eligible(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and ledger.is_meta(value)
        and value.is_floating_point()
        and value.dtype != torch.float64
    )


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_cast(item, dtype) for item in value]
    if not _eligible(value) or value.dtype == dtype:
        return value
    trained = value.dtype == torch.float32 and value.requires_grad and value.is_leaf and not value._is_view()
    cached = trained and torch.is_autocast_cache_enabled() and not torch.is_inference_mode_enabled()
    if cached and id(value) in _weight_copies:
        return _weight_copies[id(value)][1]
    with torch.set_grad_enabled(cached or torch.is_grad_enabled()):  # A later use of the copy may want gradients.
        copy = value.to(dtype)
    if trained or isinstance(value, torch.nn.Parameter):
        ledger.label(copy, "buffers")
    if cached:
        _weight_copies[id(value)] = (value, copy)
    return copy


def _lower(operator: Any, arguments: Any, options: Any) -> Any:
    return operator(*_cast(arguments, torch.get_autocast_dtype("cuda")), **options)


def _fp32(operator: Any, arguments: Any, options: Any) -> Any:
    return operator(*_cast(arguments, torch.float32), **options)


def _fp32_result(operator: Any, arguments: Any, options: Any) -> Any:
    first, name = arguments[0], operator.overloadpacket.__name__
    if not _eligible(first) or any(isinstance(value, torch.dtype) for value in (*arguments, *options.values())):
        return operator(*arguments, **options)
    if name.endswith("softmax") and first.dtype == torch.float16:  # CUDA widens this as it goes, with no copy.
        return getattr(torch.ops.aten, f"_{name}")(first, arguments[1], True)
    return operator(*arguments, **{**options, "dtype": torch.float32})


def _widest(operator: Any, arguments: Any, options: Any) -> Any:
    wide = any(_eligible(tensor) and tensor.dtype == torch.float32 for tensor in ledger.tensors_in(arguments))
    return (_fp32 if wide else _lower)(operator, arguments, options)


def _kernel(rule: Any, operator: Any, *arguments: Any, **options: Any) -> Any:
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        return rule(operator, arguments, options)


def _clearing_copies(original: Any) -> Any:
    def clear() -> None:
        _weight_copies.clear()
        original()

    return clear


def include_in_this_thread() -> None:
    """CUDA tensors carry the key themselves. Outside torch.autocast it is excluded, and that takes precedence."""
    torch._C._dispatch_tls_set_dispatch_key_included(_KEY, True)


def install() -> None:
    groups = ((_LOWER, _lower), (_FP32_RESULT, _fp32_result), (_WIDEST, _widest), (_LEFT_ALONE, None))
    rules = {name: rule for names, rule in groups for name in names.split()}
    _libraries.append(torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel is being replaced.
        for qualified in torch._C._dispatch_get_all_op_names():
            if qualified.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(qualified, _KEY):
                name, _, overload = qualified[len("aten::") :].partition(".")
                operator = getattr(getattr(torch.ops.aten, name), overload or "default")
                rule = rules.get(name, _fp32)
                if rule:
                    _libraries[0].impl(operator, functools.partial(_kernel, rule, operator), "AutocastCUDA")
    device.replace(torch, "clear_autocast_cache", _clearing_copies)
