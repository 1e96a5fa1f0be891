"""What the stepping thread waits for: batches and checkpoints."""

from __future__ import annotations

import os
from typing import Any

from . import sites
from .clock import Clock

_MOST_SITES = 32
_SLOW_BATCH_S = 0.005  # Taking a ready batch from a worker can itself take a millisecond or two.
_LOADER_SETTINGS = ("batch_size", "num_workers", "pin_memory", "prefetch_factor", "persistent_workers")


class Loader:
    """All the DataLoaders that one line makes with the same settings."""

    def __init__(self, clock: Clock, site: sites.Site, settings: tuple[str, ...]) -> None:
        self.meter = clock.new_meter(4)
        self.site = site
        self.settings = settings
        self.made = 0

    def record(self) -> dict[str, Any]:
        count, wait_s, restart_s, slow = self.meter.totals
        settings = {
            name: {"value": self.settings[index], "site": sites.shown(sites.of_keyword(self.site, name))}
            for index, name in enumerate(_LOADER_SETTINGS)
        }
        site = sites.shown(self.site)
        return {
            "site": site,
            "settings": settings,
            "count": count,
            "wait_s": wait_s,
            "restart_s": restart_s,
            "slow": slow,
            "steps": self.meter.steps,
            "made": self.made,
        }


class Save:
    def __init__(self, clock: Clock, site: sites.Site, call: str) -> None:
        self.meter = clock.new_meter(2)
        self.site = site
        self.call = call
        self.size: int | None = None
        self.last_step: int | None = None
        self.every: int | None = None

    def record(self) -> dict[str, Any]:
        count, wait_s = self.meter.totals
        return {
            "site": sites.shown(self.site),
            "call": self.call,
            "count": count,
            "wait_s": wait_s,
            "bytes": self.size,
            "every": self.every,
        }


class Waits:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.loaders: dict[object, Loader] = {}
        self.saves: dict[object, Save] = {}

    def loader(self, made: Any, site: sites.Site) -> Loader:
        # Through vars(), since a subclass's properties are the job's code, and may do anything.
        values = dict(vars(made))
        if values.get("batch_size") is None:
            values["batch_size"] = getattr(values.get("batch_sampler"), "__dict__", {}).get("batch_size")
        settings = tuple(str(values.get(name)) for name in _LOADER_SETTINGS)
        key = (site, settings) if len(self.loaders) < _MOST_SITES or (site, settings) in self.loaders else None
        if key not in self.loaders:
            self.loaders[key] = Loader(self.clock, site, settings)
        return self.loaders[key]

    def waited(self, loader: Loader, seconds: float, batches: int, first: bool) -> None:
        slow = batches if seconds >= _SLOW_BATCH_S else 0
        self.clock.add(loader.meter, batches, seconds, seconds if first else 0.0, slow)

    def saved(self, call: str, seconds: float, target: object) -> None:
        site = sites.caller()
        key = (site, call) if len(self.saves) < _MOST_SITES or (site, call) in self.saves else None
        if key not in self.saves:
            self.saves[key] = Save(self.clock, site, call)
        save = self.saves[key]
        self.clock.add(save.meter, 1, seconds)
        if save.last_step is not None and self.clock.count > save.last_step:
            save.every = self.clock.count - save.last_step
        save.last_step = self.clock.count
        if save.size is None and isinstance(target, (str, os.PathLike)) and os.path.isfile(target):
            save.size = os.path.getsize(target)
