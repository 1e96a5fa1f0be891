"""Follows the training loop: calls of the model, backward passes, optimizers and data loaders."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from unidle_hook import sites
from unidle_hook.guard import patch

from . import assumptions, ending, ledger
from .steps import Call, Loading, timeline

_STEPS_ON_HOST = 20

census: dict[str, int] = {}
_fetched: Counter[int] = Counter()

# All weak, so that the recorder keeps nothing on the GPU that the script has let go of.
_models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_loose_weights: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _Loop(threading.local):
    in_module = False
    in_backward = False
    loading: Loading | None = None
    steps_on_host = 0

    def __init__(self) -> None:
        self.phases: list[str] = []  # To go back to, for each optimizer's step under way.
        self.stepping: set[int] = set()


_loop = _Loop()


@contextlib.contextmanager
def _phase(name: str, flag: str) -> Iterator[None]:
    before, timeline.phase = timeline.phase, name
    setattr(_loop, flag, True)
    try:
        yield
    finally:
        setattr(_loop, flag, False)
        timeline.phase = before


def _optimized(optimizer: Any) -> list[Any]:
    return [weight for group in getattr(optimizer, "param_groups", ()) for weight in group["params"]]


def _weights() -> list[Any]:
    found = [weight for model in list(_models.values()) for weight in model.parameters()]
    if not found:
        found = list(_loose_weights.values())
    # An optimizer may hold a master copy of the model, which is not more parameters, or weights of its own.
    optimized = [weight for optimizer in list(_optimizers.values()) for weight in _optimized(optimizer)]
    if not found or {id(weight) for weight in found} & {id(weight) for weight in optimized}:
        found += optimized
    found = [weight for weight in found if not torch.nn.parameter.is_lazy(weight)]
    return list({id(weight): weight for weight in found if ledger.block_of(weight)}.values())


def _take_census() -> None:
    weights = _weights()
    for weight in weights:
        ledger.label(weight, "weights")
        if weight.is_leaf:
            ledger.label(weight.grad, "gradients")
    trained = [weight for weight in weights if weight.requires_grad]
    census["parameters"] = sum(weight.numel() for weight in weights)
    census["trainable_parameters"] = sum(weight.numel() for weight in trained)
    census["gradient_bytes"] = sum(weight.numel() * weight.element_size() for weight in trained)


def _label_own(module: Any) -> None:
    for weight in module._parameters.values():
        ledger.label(weight, "weights")
    for buffer in module._buffers.values():
        ledger.label(buffer, "buffers")


def _apply(original: Any) -> Any:
    def apply(module: Any, *arguments: Any, **options: Any) -> Any:
        result = original(module, *arguments, **options)
        _label_own(module)
        return result

    return apply


def _batch(value: Any) -> Any:
    """The tensor that stands for the batch among a module's arguments."""
    if isinstance(value, torch.Tensor):
        return value if value.dim() else None
    if isinstance(value, Mapping):
        value = [value.get("input_ids"), *value.values()]
    if not isinstance(value, (list, tuple)):
        return None
    return next((tensor for tensor in map(_batch, value) if tensor is not None), None)


def _call(original: Any) -> Any:
    def call(module: Any, /, *arguments: Any, **options: Any) -> Any:
        if _loop.in_module or _loop.in_backward:
            return original(module, *arguments, **options)
        # A loss or an augmentation has no weights, and is not the model.
        is_model = any(map(ledger.block_of, module.parameters()))
        with_gradients = torch.is_grad_enabled()
        if is_model and id(module) not in _models:
            _models[id(module)] = module
            for inner in module.modules():
                _label_own(inner)
            sites.caller()  # Makes the user's file known, for the search for signs of training.
            _take_census()
        with _phase("forward", "in_module"):
            result = original(module, *arguments, **options)
        if is_model:
            batch = _batch([arguments, options])
            samples = None if batch is None else batch.shape[0]
            is_text = batch is not None and batch.dim() == 2 and batch.dtype in (torch.int32, torch.int64)
            tokens = batch.numel() if is_text else None
            timeline.called(Call(id(module), with_gradients, samples, tokens, _loop.loading))
        return result

    return call


def _find_loose_weights(outputs: Any) -> None:
    """For a script that has neither modules nor an optimizer."""
    waiting = [tensor.grad_fn for tensor in ledger.tensors_in(outputs)]
    seen = {None}
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            if hasattr(node, "variable"):
                _loose_weights[id(node.variable)] = node.variable


def _backward(original: Any) -> Any:
    def backward(outputs: Any, *arguments: Any, **options: Any) -> Any:
        if _loop.in_backward or not any(map(ledger.block_of, ledger.tensors_in(outputs))):
            return original(outputs, *arguments, **options)
        if not _models and not _optimizers:
            _find_loose_weights(outputs)
        with _phase("backward", "in_backward"):
            result = original(outputs, *arguments, **options)
        # torch.autograd.grad on the way to an optimizer's step, as for a gradient penalty, ends no micro-batch.
        if options.get("accumulate_grad", True) or not (_optimizers or _loop.in_module):
            _take_census()
            timeline.went_backward()
        return result

    return backward


def _new_optimizer(original: Any) -> Any:
    def initialise(optimizer: Any, *arguments: Any, **options: Any) -> None:
        original(optimizer, *arguments, **options)
        _optimizers[id(optimizer)] = optimizer
        timeline.optimizers = set(_optimizers)

    return initialise


def _before_step(optimizer: Any, *_: Any) -> None:
    if not _loop.phases:
        timeline.before_step()
    _loop.phases.append(timeline.phase)
    _loop.stepping.add(id(optimizer))
    timeline.phase = "optimizer"


def _after_step(optimizer: Any, *_: Any) -> None:
    timeline.phase = _loop.phases.pop()
    for tensor in ledger.tensors_in(optimizer.state):
        ledger.label(tensor, "optimizer")
    if _loop.phases:
        return
    stepped, _loop.stepping = _loop.stepping, set()
    if not census:
        _take_census()
    if not census["parameters"]:
        census.clear()
        _loop.steps_on_host += 1
        if _loop.steps_on_host >= _STEPS_ON_HOST:
            ending.fail("The script trains without putting its model on the GPU, so there is nothing to plan.")
        return
    if any(weight.is_cpu and weight.grad is not None for weight in _optimized(optimizer)):
        assumptions.note("host_optimizer")
    if not _loop.in_backward:
        _take_census()
    timeline.optimizers = set(_optimizers)
    timeline.stepped(stepped)
    timeline.finish_if_enough()


def _start_loading(original: Any) -> Any:
    def start(iterator: Any, loader: Any) -> None:
        original(iterator, loader)
        iterator._pin_memory = False

    return start


def _batches_in_epoch(iterator: Any, size: int | None) -> float | None:
    with contextlib.suppress(TypeError, NotImplementedError):
        return len(iterator._index_sampler)
    with contextlib.suppress(TypeError, NotImplementedError):  # A stream that knows its length.
        return len(iterator._dataset) / (size or 1)
    return None


def _next_batch(original: Any) -> Any:
    def fetch(iterator: Any) -> Any:
        batch = original(iterator)
        source = id(iterator._dataset)
        _fetched[source] += 1
        size = getattr(iterator._index_sampler, "batch_size", None)
        _loop.loading = Loading(source, _fetched[source], size, _batches_in_epoch(iterator, size))
        return batch

    return fetch


def install() -> None:
    modules, loading = torch.nn.modules.module, torch.utils.data.dataloader._BaseDataLoaderIter
    modules.register_module_parameter_registration_hook(lambda module, name, weight: ledger.label(weight, "weights"))
    modules.register_module_buffer_registration_hook(lambda module, name, buffer: ledger.label(buffer, "buffers"))
    patch(torch.nn.Module, "_apply", _apply)
    patch(torch.nn.Module, "_call_impl", _call)
    patch(torch.autograd, "_engine_run_backward", _backward)
    patch(torch.optim.Optimizer, "__init__", _new_optimizer)
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
    patch(loading, "__init__", _start_loading)
    patch(loading, "__next__", _next_batch)
