"""Tells where steps end, and keeps the totals of those that count."""

from __future__ import annotations

import operator
import time
from collections import deque
from typing import Any

WARM_UP_STEPS = 2


class Meter:
    """Sums that are kept only if the step in which they arose turns out to count."""

    def __init__(self, size: int) -> None:
        self.totals = [0.0] * size
        self.steps = 0  # That added to the totals.


def _median(values: deque[float]) -> float | None:
    ordered = sorted(values.copy())
    return ordered[len(ordered) // 2] if ordered else None


class Clock:
    """A step ends when the leading optimizer steps or, until any does, when the leading loader gives a batch."""

    def __init__(self) -> None:
        self.meters: list[Meter] = []
        self.pending: dict[Meter, tuple[float, ...]] = {}
        self.paused = False  # While a trace is taken.
        self.paused_from = self.paused_to = 0.0
        self.restart("")

    def restart(self, source: str) -> None:
        self.source = source
        self.leader = 0
        self.rivals: set[int] = set()
        self.count = 0
        self.timed = 0
        self.timed_s = 0.0
        self.cpu_s = 0.0
        self.began = self.began_cpu = 0.0
        self.first: float | None = None
        self.last = 0.0
        self.recent: deque[float] = deque(maxlen=1000)
        self.before_trace: float | None = None
        for meter in self.meters:
            meter.totals, meter.steps = [0.0] * len(meter.totals), 0

    def new_meter(self, size: int) -> Meter:
        self.meters.append(Meter(size))
        return self.meters[-1]

    def add(self, meter: Meter, *amounts: float) -> None:
        earlier = self.pending.get(meter)
        self.pending[meter] = amounts if earlier is None else tuple(map(operator.add, earlier, amounts))

    def leads(self, source: str, key: int) -> bool:
        if source != self.source:
            if self.source == "optimizer":
                return False
            self.restart(source)
            self.leader = key
        # One that goes twice without the leader takes over, as when each fold has its own. So the most frequent leads.
        if key != self.leader:
            if key not in self.rivals:
                self.rivals.add(key)
                return False
            self.leader = key
            self.count += 1
            self.began = 0.0  # That was two steps, not one.
        self.rivals.clear()
        return True

    def end_step(self) -> None:
        now, cpu = time.perf_counter(), time.thread_time()
        counts = self.count >= WARM_UP_STEPS and not self.paused and self.began > 0
        if counts:
            self.timed += 1
            self.timed_s += now - self.began
            self.cpu_s += max(0.0, cpu - self.began_cpu)
            self.recent.append(now - self.began)
            self.first = self.first or self.began
            self.last = now
            while self.pending:
                meter, amounts = self.pending.popitem()
                meter.steps += 1
                meter.totals = list(map(operator.add, meter.totals, amounts))
        self.pending.clear()
        self.count += 1
        self.began, self.began_cpu = now, cpu

    def pause(self) -> None:
        self.paused = True
        self.paused_from = self.paused_from or time.perf_counter()
        self.before_trace = self.before_trace or _median(self.recent)

    def resume(self) -> None:
        """The step under way has paid for the trace, so it does not count either."""
        self.paused = False
        self.paused_to = time.perf_counter()
        self.began = 0.0
        self.recent.clear()

    def record(self) -> dict[str, Any]:
        offset = time.time() - time.perf_counter()
        median = _median(self.recent)
        return {
            "source": self.source,
            "count": self.count,
            "timed": self.timed,
            "timed_s": self.timed_s,
            "cpu_s": self.cpu_s,
            "first_at": self.first and self.first + offset,
            "last_at": self.first and self.last + offset,
            "paused_at": self.paused_from + offset if self.paused_from else None,
            "resumed_at": self.paused_to + offset if self.paused_to and not self.paused else None,
            "median_s": median or self.before_trace,
            "before_trace_s": self.before_trace,
            "after_trace_s": median if self.before_trace and not self.paused and len(self.recent) >= 5 else None,
        }
