"""The contents of the fake GPU's tensors, where they can be had cheaply, and placeholders where they cannot.

Token ids, masks and small tensors are also computed on the host. Libraries branch on them, for instance to choose
flash attention when nothing is padded, and a placeholder would send them the wrong way.
"""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch.utils._pytree import tree_map

from . import assumptions, ledger
from .device import META
from .ledger import Block, tensors_in

_MOST_INTEGER_BYTES = 32 << 20
_MOST_FLOAT_BYTES = 256 << 10
_MOST_FILLED_BYTES = 64 << 20
_IGNORE_CONTENTS = {"zeros_like", "ones_like", "full_like", "randint_like", "new_zeros", "new_ones", "new_full"}
_OVERWRITE = {"copy_", "fill_", "zero_", "random_"}
_CHOICES = {"topk", "argmax", "argmin", "multinomial", "max", "min", "sort"}


def _block(tensor: Any) -> Block:
    block = ledger.block_of(tensor)
    if block is None:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    return block


def _small(tensor: Any) -> bool:
    most = _MOST_FLOAT_BYTES if tensor.is_floating_point() else _MOST_INTEGER_BYTES
    return not tensor.requires_grad and tensor.untyped_storage().nbytes() <= most


def known(tensor: Any) -> bool:
    if not ledger.is_meta(tensor):
        return True
    block = ledger.block_of(tensor)
    return block is not None and block.contents is not None


def guessed(tensors: list[Any]) -> bool:
    return any(_block(tensor).guessed for tensor in tensors if ledger.is_meta(tensor))


def on_host(value: Any) -> Any:
    """A host tensor that shares a known tensor's contents. Any other argument is returned as it is."""
    if isinstance(value, torch.Tensor) and ledger.is_meta(value):
        empty = torch.empty(0, dtype=value.dtype, device="cpu")
        return empty.set_(_block(value).contents, value.storage_offset(), value.shape, value.stride())
    return "cpu" if type(value) is type(META) else value


def remember(tensor: Any, contents: Any, is_guess: bool) -> None:
    block = _block(tensor)
    if _small(tensor):
        block.contents = torch.zeros(block.size, dtype=torch.uint8, device="cpu").untyped_storage()
        block.guessed = is_guess
        on_host(tensor).copy_(contents)


def forget(tensors: list[Any]) -> None:
    for block in filter(None, map(ledger.block_of, tensors)):
        block.contents = block.placeholder = None


def read(tensor: Any) -> Any:
    """A new host tensor. Unknown integers read as zeros, which are valid indices, unless there is one, a count."""
    block = _block(tensor)
    if tensor.numel() and (block.contents is None or block.guessed):
        assumptions.note("placeholder_values")
    result = torch.empty_like(tensor, device="cpu")
    if block.contents is not None:
        return result.copy_(on_host(tensor))
    if tensor.dtype == torch.bool:
        return result.fill_(bool(block.placeholder))
    if not tensor.is_floating_point():
        return result.fill_(int(tensor.numel() == 1))
    return result.fill_(1) if block.size <= _MOST_FILLED_BYTES else result


def _spread_choices(name: str, arguments: Any, indices: Any) -> None:
    """Picks each candidate in turn, which balances the experts of a mixture."""
    position = 2 if name == "topk" else 1
    given = arguments[position] if name != "multinomial" and len(arguments) > position else None
    candidates = arguments[0].shape[given if isinstance(given, int) else -1] if arguments[0].dim() else 1
    if _small(indices) and candidates:
        if name == "sort":
            turns = torch.arange(candidates, device="cpu")
            remember(indices.movedim(given if isinstance(given, int) else -1, -1), turns, is_guess=True)
        else:
            remember(indices, (torch.arange(indices.numel(), device="cpu") % candidates).view(indices.shape), True)


def _guess_mask(operator: Any, arguments: Any, options: Any, mask: Any) -> None:
    """Answers as if every number were one, so that checks for NaN and infinity pass whichever way they are put."""

    def one(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return on_host(value)
        block = ledger.block_of(value)
        fill = bool(block and block.placeholder) if value.dtype == torch.bool else 1
        return torch.full([1] * value.dim(), fill, dtype=value.dtype, device="cpu")

    with contextlib.suppress(Exception):
        _block(mask).placeholder = bool(operator(*tree_map(one, arguments), **tree_map(one, options)).all())


def follow(operator: Any, name: str, arguments: Any, options: Any, inputs: Any, written: Any, fresh: Any) -> None:
    """Repeats an operator on the host if its inputs are known and its results small."""
    if name in _IGNORE_CONTENTS and _small(fresh[0]):
        like = torch.empty((), dtype=inputs[0].dtype, device="cpu").expand(inputs[0].shape)
        arguments, inputs = (like, *arguments[1:]), []
    elif name in _OVERWRITE and not known(inputs[0]) and inputs[0].nbytes == _block(inputs[0]).size:
        remember(inputs[0], torch.zeros((), device="cpu"), is_guess=False)
    if all(map(known, inputs)) and all(map(_small, [*inputs, *fresh])):
        is_guess = guessed(inputs)
        # The host lacks some kernels, and a guessed index may be out of range.
        with contextlib.suppress(Exception):
            results = tensors_in(operator(*tree_map(on_host, arguments), **tree_map(on_host, options)))
            for tensor in written:
                _block(tensor).guessed = is_guess
            for tensor, contents in zip(fresh, results if len(results) == len(fresh) else ()):
                remember(tensor, contents.zero_() if "empty" in name else contents, is_guess)
            return
    forget(written)
    if fresh and name in _CHOICES and fresh[-1].dtype == torch.int64 and inputs[0].is_floating_point():
        _spread_choices(name, arguments, fresh[-1])
    elif len(fresh) == 1 and fresh[0].dtype == torch.bool and name != "_to_copy":
        _guess_mask(operator, arguments, options, fresh[0])
