"""Calls back when a module has been imported, without importing it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # Importing typing would slow the start of every Python in the job.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _quietly(callback: Callable[..., object], *arguments: object) -> None:
    try:  # noqa: SIM105
        callback(*arguments)
    except Exception:
        pass


class _Watcher:
    """A finder that finds nothing itself, and adds a call to the loader that another finder gives."""

    def __init__(self) -> None:
        self.waiting: dict[str, tuple[Callable[[Any], object], Callable[[], object]]] = {}
        self.asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # Another tool's finder may ask all the others, as this one does.
        if name not in self.waiting or name in self.asking:
            return None
        self.asking.add(name)
        try:
            for finder in list(sys.meta_path):
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    _quietly(self.watch, name, spec.loader)
                    return spec
        finally:
            self.asking.discard(name)
        return None

    def watch(self, name: str, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: Any) -> None:
            callbacks = self.waiting.get(name) if module.__name__ == name else None
            if callbacks:
                _quietly(callbacks[1])
            execute(module)
            if callbacks and self.waiting.pop(name, None):
                _quietly(callbacks[0], sys.modules.get(name, module))

        loader.exec_module = exec_module


_watcher = _Watcher()


def when_imported(name: str, after: Callable[[Any], object], before: Callable[[], object] = lambda: None) -> None:
    if name in sys.modules:
        _quietly(before)
        _quietly(after, sys.modules[name])
        return
    _watcher.waiting[name] = (after, before)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
