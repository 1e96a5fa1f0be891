"""The storages on the fake GPU: when each was made and freed, and what it was for.

A meta storage that is not here is one that the script itself put on the meta device, and takes no memory.
"""

from __future__ import annotations

import itertools
import weakref
from typing import Any

import torch

BYTES, PART, BORN, DIED = range(4)

allocations: list[list[Any]] = []
_events = itertools.count()
_addresses = itertools.count(1 << 40, 1 << 40)
_blocks: dict[int, Block] = {}

# Taken before device.py disguises the fake GPU's tensors.
_is_meta = torch.Tensor.is_meta.__get__
_is_intercepted = torch._C._has_torch_function_unary


def is_meta(tensor: Any) -> bool:
    """Whether it is truly on the meta device. A function mode or a subclass would look up the disguise."""
    if not _is_intercepted(tensor):
        return bool(_is_meta(tensor))
    with torch._C.DisableTorchFunction():
        return bool(_is_meta(tensor))


class Block:
    """One storage. Resizing it frees one allocation and makes another."""

    def __init__(self, storage: Any, part: str) -> None:
        key = storage._cdata
        self.part = part
        self.size = 0
        self.allocation: list[Any] | None = None
        self.address = next(_addresses)
        self.contents: Any = None  # A host storage with the same bytes, where values.py knows them.
        self.guessed = False  # Whether those bytes follow from a guess.
        self.placeholder: bool | None = None  # What an unknown mask reads as.
        self.heir: Block | None = None  # A result that CUDA computes in place if nothing else refers to this one.
        self._watch = weakref.ref(storage, lambda _: _blocks.pop(key, self)._die())
        _blocks[key] = self
        self.resize(storage.nbytes())

    def _die(self) -> None:
        heir, self.heir = self.heir, None
        if heir and self.allocation and heir.size == self.size and heir.allocation is allocations[-1]:
            allocations.pop()
            heir.allocation = self.allocation
        else:
            self.resize(0)

    def resize(self, size: int) -> None:
        if size == self.size:
            return
        old, self.size, self.contents = self.allocation, size, None
        self.allocation = [size, self.part, next(_events), -1] if size else None
        if self.allocation:
            allocations.append(self.allocation)
        if old:
            old[DIED] = next(_events)


def of_storage(storage: Any) -> Block | None:
    return _blocks.get(storage._cdata)


def block_of(tensor: Any) -> Block | None:
    """None unless the tensor is on the fake GPU."""
    if not is_meta(tensor):
        return None
    while hasattr(type(tensor), "__tensor_flatten__"):  # A DTensor, or another wrapper of a plain tensor.
        tensor = getattr(tensor, tensor.__tensor_flatten__()[0][0])
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return _blocks.get(tensor.untyped_storage()._cdata)


def track(tensor: Any, part: str) -> bool:
    """Returns whether the tensor's storage is new."""
    storage = tensor.untyped_storage()
    block = _blocks.get(storage._cdata)
    if block is None:
        Block(storage, part)
    else:
        block.resize(storage.nbytes())
    return block is None


def label(tensor: Any, part: str) -> None:
    block = block_of(tensor) if isinstance(tensor, torch.Tensor) else None
    if block:
        block.part = part
        if block.allocation:
            block.allocation[PART] = part


def scratch(sizes: list[int]) -> None:
    """Memory that a kernel takes and gives back before it returns."""
    taken: list[list[Any]] = [[size, "buffers", next(_events), -1] for size in sizes if size]
    for allocation in taken:
        allocation[DIED] = next(_events)
    allocations.extend(taken)


def live_bytes() -> int:
    return sum(block.size for block in list(_blocks.values()))


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return tensors_in(list(value.values())) if isinstance(value, dict) else []
