"""Puts the hook's timers into PyTorch. Each wrapper calls the original with the same arguments, whatever else fails."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from . import FOLDER, sites
from .guard import guarded, patch
from .imports import when_imported
from .process import Process

_process: Process
_made_at: dict[int, sites.Site] = {}  # Loaders and optimizers, by id. An attribute would be pickled with them.


@guarded
def _remember(made: object) -> None:
    if len(_made_at) > 4096:
        _made_at.clear()
    _made_at[id(made)] = sites.caller()


def _before(callback: Callable[[Any], object]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a wrapper for a method, which first passes the object to `callback`."""

    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            callback(self)
            return original(self, *arguments, **keywords)

        return method

    return wrap


@guarded
def _note_optimizer(optimizer: object) -> None:
    _process.has_optimizer = True
    _remember(optimizer)


@guarded
def _stepped(optimizer: object, _arguments: object, _keywords: object) -> None:
    _process.step("optimizer", id(optimizer), optimizer, _made_at.get(id(optimizer)))


@guarded
def _watch_optimizers(torch: Any) -> None:
    module = sys.modules["torch.optim.optimizer"]
    module.register_optimizer_step_post_hook(_stepped)
    patch(module.Optimizer, "__init__", _before(_note_optimizer))


@guarded
def _note_iterator(iterator: Any, loader: object) -> None:
    iterator._unidle_loader = _process.waits.loader(loader, _made_at.get(id(loader)))


@guarded
def _waited_for_batch(iterator: Any, began: float, batches: int, starting: bool) -> None:
    loader = getattr(iterator, "_unidle_loader", None)
    if loader is not None:
        first = starting or (batches > 0 and iterator._num_yielded == 1)
        _process.waits.waited(loader, time.perf_counter() - began, batches, first)
        if batches:
            _process.step("loader", id(loader))


def _timed_iter(original: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any) -> Any:
        began = _process.begin_wait()
        if not began:
            return original(self)
        try:
            iterator = original(self)
        finally:
            _process.waiting = False
        _waited_for_batch(iterator, began, 0, True)
        return iterator

    return method


def _timed_next(original: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any) -> Any:
        began = _process.begin_wait()
        if not began:
            return original(self)
        batches = 0
        try:
            batch = original(self)
            batches = 1
            return batch
        finally:
            _process.waiting = False
            _waited_for_batch(self, began, batches, not batches)

    return method


@guarded
def _watch_loaders(torch: Any) -> None:
    def wrap_iterator(original: Callable[..., Any]) -> Callable[..., Any]:
        def method(self: Any, loader: Any, *arguments: Any, **keywords: Any) -> Any:
            _note_iterator(self, loader)
            return original(self, loader, *arguments, **keywords)

        return method

    module = torch.utils.data.dataloader
    patch(module.DataLoader, "__init__", _before(_remember))
    patch(module.DataLoader, "__iter__", _timed_iter)
    patch(module._BaseDataLoaderIter, "__init__", wrap_iterator)
    patch(module._BaseDataLoaderIter, "__next__", _timed_next)


@guarded
def _mark(label: str) -> Any:
    """Saving leaves no event of its own in a trace."""
    torch = _process.torch
    return torch.profiler.record_function(label).__enter__() if torch.autograd._profiler_enabled() else None


@guarded
def _saved(call: str, began: float, target: object, mark: Any) -> None:
    _process.waits.saved(call, time.perf_counter() - began, target)
    if mark is not None:
        mark.__exit__(None, None, None)


@guarded
def _watch_saves(call: str, name: str, *owners: Any) -> None:
    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def save(*arguments: Any, **keywords: Any) -> Any:
            # PyTorch also calls torch.save to pickle a tensor, as when it is sent to another process.
            pickling = (
                sys._getframe(1).f_globals.get("__name__") == "torch.storage" if sys._getframe().f_back else False
            )
            began = 0.0 if pickling else _process.begin_wait()
            if not began:
                return original(*arguments, **keywords)
            mark = _mark(f"{call} (checkpoint)")
            try:
                return original(*arguments, **keywords)
            finally:
                _process.waiting = False
                _saved(call, began, arguments[1] if len(arguments) > 1 else None, mark)

        return save

    # One function under all its names, or it could not be pickled.
    if hasattr(owners[0], name):
        replacement = patch(owners[0], name, wrap)
        for owner in owners[1:]:
            setattr(owner, name, replacement)


def _watch_distributed_saves(package: Any) -> None:
    for name in ("save", "async_save", "save_state_dict"):
        _watch_saves(f"torch.distributed.checkpoint.{name}", name, package.state_dict_saver, package)


@guarded
def _note_autocast(context: Any) -> None:
    if _process.settings.values["autocast"] is False and vars(context).get("_enabled"):
        site = sites.caller()
        _process.settings.set("autocast", True, site)
        _process.settings.set("autocast_type", str(context.fast_dtype).rpartition(".")[2], site)
        if type(context).__module__.startswith("torch.cuda.amp"):
            _process.settings.set("deprecated_autocast", "torch.cuda.amp.autocast", site)


@guarded
def _note_scaler(scaler: Any) -> None:
    if vars(scaler).get("_enabled"):
        _process.clock.add(_process.scaler_updates, 1)
        _process.settings.set("grad_scaler", type(scaler).__module__.rpartition(".")[0] + ".GradScaler")


@guarded
def _watch_precision(torch: Any) -> None:
    patch(torch.amp.autocast, "__enter__", _before(_note_autocast))
    patch(getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler), "update", _before(_note_scaler))


@guarded
def _watch_profilers(torch: Any) -> None:
    give_way = _before(lambda _: _process.tracer.give_way())
    profiler = torch.autograd.profiler
    patch(profiler.profile, "_prepare_trace", give_way)
    for other in (profiler.emit_nvtx, profiler.emit_itt):
        patch(other, "__enter__", give_way)


@guarded
def _hide_from_compiler(dynamo: Any) -> None:
    rules = getattr(dynamo, "trace_rules", None) or dynamo.skipfiles
    rules.add(sys.modules["unidle_hook"])


@guarded
def _start_afresh(torch: Any, options: dict[str, Any]) -> None:
    global _process
    _process = Process(torch, options)


def attach(torch: Any) -> None:
    with open(os.path.join(FOLDER, "options"), "rb") as file:
        after, steps, traces = os.fsdecode(file.read()).split("\n", 2)
    options = {"trace_after": int(after), "trace_steps": int(steps), "traces": traces}
    _start_afresh(torch, options)
    _process.start()
    os.register_at_fork(after_in_child=lambda: _start_afresh(torch, options))
    _watch_optimizers(torch)
    _watch_loaders(torch)
    _watch_saves("torch.save", "save", torch.serialization, torch)
    _watch_precision(torch)
    if options["traces"]:
        _watch_profilers(torch)
    when_imported("torch._dynamo", _hide_from_compiler)
    when_imported("torch.distributed.checkpoint", _watch_distributed_saves)
    when_imported("safetensors.torch", lambda module: _watch_saves("save_file", "save_file", module))
