"""Samples where the stepping thread is. This names slow lines without a profiler."""

from __future__ import annotations

import functools
import gc
import re
import sys
from collections import Counter
from types import FrameType
from typing import Any

from . import sites
from .clock import Clock

# A frame in one of these files puts its sample in that place. Where several do, the first listed wins.
_PLACES = {
    "loader": ("torch/utils/data/dataloader.py",),
    "save": ("torch/serialization.py", "torch/distributed/checkpoint/", "safetensors/"),
    "compile": ("torch/_dynamo/convert_frame.py", "torch/_inductor/compile_fx.py"),
    "collective": ("torch/distributed/distributed_c10d.py",),
    "backward": ("torch/autograd/__init__.py",),
    "optimizer": ("torch/optim/", "torch/amp/grad_scaler.py", "torch/nn/utils/clip_grad.py"),
    "model": ("torch/nn/", "torch/_dynamo/eval_frame.py", "torch/functional.py"),
}
_FEATURES = {
    "data_parallel": "torch/nn/parallel/data_parallel.py",
    "ddp": "torch/nn/parallel/distributed.py",
    "activation_checkpointing": "torch/utils/checkpoint.py",
    "sharded": "torch/distributed/fsdp/",
    "deepspeed": "deepspeed/runtime/",
}
_ORDER = [*_PLACES, "own"]
# Calls into C leave no frame, so these are known by the text of the line.
_SYNC = re.compile(r"\.(item|cpu|tolist|numpy|any|all)\(\)|synchronize\(|nonzero\(")
_COPY = re.compile(r"\.cuda\(|\.to\([^)]*(device|cuda|rank)")
_MOST_LINES = 2000
_SAMPLES: tuple[str, sites.Site] = ("", None)  # The key under which samples are counted unweighted.


@functools.lru_cache(maxsize=4096)
def _traits(path: str) -> tuple[int, str | None, bool]:
    place = next((i for i, parts in enumerate(_PLACES.values()) if any(part in path for part in parts)), len(_PLACES))
    return place, next((name for name, part in _FEATURES.items() if part in path), None), sites.is_user_file(path)


def _frame_of(thread: int) -> FrameType | None:
    # In these versions a collection during the call can deadlock (CPython's gh-106883).
    risky = (3, 11) <= sys.version_info < (3, 11, 9) and gc.isenabled()
    if risky:
        gc.disable()
    try:
        return sys._current_frames().get(thread)
    finally:
        if risky:
            gc.enable()


class Stacks:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.features: set[str] = set()
        self.forward: sites.Site = None  # The line that calls the model.
        self.model_samples = 0
        self.pending: Counter[tuple[str, sites.Site]] = Counter()
        self.counted: Counter[tuple[str, sites.Site]] = Counter()
        self.seen = ("", 0, 0)

    def sample(self, thread: int, seconds: float) -> None:
        """A sample weighs as much as the pause before it."""
        self.settle()
        frame = _frame_of(thread)
        rank = len(_PLACES)
        site: sites.Site = None
        forward: sites.Site = None
        in_model = False
        features: set[str] = set()
        while frame is not None:
            code = frame.f_code
            place, feature, is_user = _traits(code.co_filename)
            rank = min(rank, place)
            if feature:
                features.add(feature)
            # What runs while a library is imported is not in use.
            if code.co_name == "<module>" and not is_user and frame.f_globals.get("__name__") != "__main__":
                rank, features, in_model = len(_PLACES), set(), False
            if is_user:
                here = (code.co_filename, frame.f_lineno or code.co_firstlineno)
                site = site or here
                forward, in_model = here if in_model else forward, False
            in_model = in_model or code.co_name == "_call_impl"
            frame = frame.f_back
        self.features |= features
        name = _ORDER[rank]
        if name == "model":
            self.model_samples += 1
            self.forward = self.forward or forward
        if name in ("model", "own"):
            name = _by_text(site) or name
        self.pending[name, site if len(self.pending) + len(self.counted) < _MOST_LINES else None] += round(
            seconds * 1000
        )
        self.pending[_SAMPLES] += 1

    def settle(self) -> None:
        """Samples count only once their step has ended and counted."""
        now = (self.clock.source, self.clock.count, self.clock.timed)
        if now == self.seen:
            return
        if now[0] != self.seen[0]:
            self.counted.clear()
        elif now[2] > self.seen[2] and now[1] - self.seen[1] == now[2] - self.seen[2]:
            self.counted.update(self.pending)
        self.pending.clear()
        self.seen = now

    def record(self) -> dict[str, Any]:
        self.settle()
        counts = (self.counted if self.clock.timed else self.pending).copy()
        samples = counts.pop(_SAMPLES, 0)
        total = sum(counts.values())
        places: dict[str, float] = {}
        for (place, _), count in counts.items():
            places[place] = places.get(place, 0) + count / total
        lines = [
            {"site": sites.shown(site), "text": sites.text_at(site)[:100], "place": place, "share": count / total}
            for (place, site), count in counts.most_common(10)
            if site
        ]
        return {"samples": samples, "places": places, "lines": lines}


@functools.lru_cache(maxsize=_MOST_LINES)
def _by_text(site: sites.Site) -> str | None:
    text = sites.text_at(site)
    if _SYNC.search(text):
        return "sync"
    return "copy" if _COPY.search(text) else None
