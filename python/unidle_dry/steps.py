"""Divides the stream of kernels into steps, and decides when enough have been seen."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

from unidle_hook import sites

from . import assumptions, ending

# How long to wait for each thing before deciding that it will not come.
_CALLS_OF_INFERENCE = 16
_CALLS_BEFORE_TRAINING = 2000
_BACKWARDS_WITHOUT_OPTIMIZER = 64
_BACKWARDS_BEFORE_STEP = 1024
_STEPS_FOR_OTHER_OPTIMIZERS = 16
_SIGNS_OF_TRAINING = r"\.backward\(|\.fit\(|[Tt]rainer\b|\.train\(\)|\boptim\b"


class Loading(NamedTuple):
    """The data loader that last gave a batch."""

    dataset: int
    fetched: int  # Batches of that dataset so far.
    batch_size: int | None
    batches_in_epoch: float | None


class Call(NamedTuple):
    """Of an outermost module."""

    module: int
    with_gradients: bool
    samples: int | None
    tokens: int | None
    loading: Loading | None


class Mark(NamedTuple):
    """The end of a call, a backward pass or an optimizer's step."""

    kind: str
    kernels: int
    detail: Any


class Timeline:
    def __init__(self) -> None:
        self.wanted = 3
        self.phase = "forward"
        self.holding: str | None = None  # The part that new storages belong to, where the phase does not tell.
        self.optimizers: set[int] = set()  # Those that exist.
        self._kernels: list[tuple[str, Any]] = []
        self._shared: dict[Any, Any] = {}
        self._marks: list[Mark] = []
        self._counts: collections.Counter[str] = collections.Counter()
        self._since_step = 0  # Backward passes.

    def part(self) -> str:
        return self.holding or ("optimizer" if self.phase == "optimizer" else "activations")

    def add(self, kernel: dict[str, Any]) -> None:
        entry = (self.phase, tuple(kernel.items()))
        self._kernels.append(self._shared.setdefault(entry, entry))

    def _mark(self, kind: str, detail: Any = None) -> None:
        self._marks.append(Mark(kind, len(self._kernels), detail))
        self._counts[kind] += 1

    def called(self, call: Call) -> None:
        self._mark("call", call)
        calls = self._counts["call"]
        if self._counts["backward"] or calls < max(_CALLS_OF_INFERENCE, self.wanted):
            return
        if not self.optimizers and not sites.search(_SIGNS_OF_TRAINING):
            ending.finish()
        if calls >= _CALLS_BEFORE_TRAINING:
            ending.finish()

    def went_backward(self) -> None:
        self._mark("backward")
        self._since_step += 1
        if not self.optimizers and not self._counts["step"]:
            if self._since_step >= max(_BACKWARDS_WITHOUT_OPTIMIZER, self.wanted):
                ending.finish()
        elif self._since_step >= _BACKWARDS_BEFORE_STEP:
            ending.finish()

    def before_step(self) -> None:
        """What lies between the backward pass and the optimizer, such as clipping, is part of the update."""
        if self._marks and self._marks[-1].kind == "backward":
            start = self._marks[-1].kernels
            self._kernels[start:] = [("optimizer", kernel) for _, kernel in self._kernels[start:]]

    def stepped(self, optimizers: set[int]) -> None:
        """Several step as one when one wraps the others."""
        self._mark("step", optimizers)
        self._since_step = 0

    def finish_if_enough(self) -> None:
        patient = self._counts["step"] < _STEPS_FOR_OTHER_OPTIMIZERS + len(self.optimizers)
        if self.optimizers - self._active() and patient:
            return
        if len(self._ends()) >= self.wanted:
            ending.finish()

    def _active(self) -> set[int]:
        turns = [mark.detail for mark in self._marks if mark.kind == "step"]
        return set().union(*turns[-_STEPS_FOR_OTHER_OPTIMIZERS - len(self.optimizers) :])

    def _unit(self) -> str:
        return next((kind for kind in ("step", "backward") if self._counts[kind]), "call")

    def _ends(self) -> list[int]:
        """The position of the last mark of each whole step."""
        unit, active = self._unit(), self._active()
        ends, waiting = [], set(active)
        for position, mark in enumerate(self._marks):
            if mark.kind == unit:
                waiting -= mark.detail if unit == "step" else set()
                if not waiting:
                    ends.append(position)
                    waiting = set(active)
        return ends

    def _merged(self, before: int, end: int) -> collections.Counter[Any]:
        start = self._marks[before].kernels if before >= 0 else 0
        return collections.Counter(self._kernels[start : self._marks[end].kernels])

    def _micro_batches(self, before: int, end: int) -> list[Call]:
        """The call that opens each. Those of a second model, or for a second optimizer, go over the same samples."""
        opening, calls = [], []
        for mark in self._marks[before + 1 : end + 1]:
            if mark.kind == "call":
                calls.append(mark.detail)
            elif calls:
                opening.append(next((call for call in calls if call.with_gradients), calls[0]))
                calls = []
            if mark.kind == "step" and opening:
                break
        return [call for call in opening if call.module == opening[0].module] or calls

    def _error(self, ends: list[int]) -> str | None:
        if self._since_step >= _BACKWARDS_BEFORE_STEP or (self.optimizers and self._unit() == "backward"):
            return (
                f"The optimizer did not step in {self._since_step} backward passes. The script may skip steps "
                "because of a value that a dry run does not have."
            )
        if self.optimizers and self._unit() == "call":
            return f"The script made an optimizer, but no backward pass came in {self._counts['call']} model calls."
        return None if ends else "The script ended before it ran a model on the GPU."

    def _note_assumptions(self, ends: list[int]) -> None:
        unit = self._unit()
        # The first step also holds the set-up, so only its heavy kernels can be compared, and only without a warm-up.
        spans = list(zip([-1, *ends], ends))
        work = [
            {entry: n for entry, n in self._merged(*span).items() if entry[1][0][1] not in ("memory", "transfer")}
            for span in (spans[1:] if len(spans) > 2 else spans)
        ]
        batches = {
            tuple(call[2:4] for call in self._micro_batches(*span)) for span in spans if self._micro_batches(*span)
        }
        applies = {
            "inference": unit == "call",
            "backward_as_step": unit == "backward",
            "few_steps": unit != "call" and len(ends) == 1,
            "several_optimizers": len({frozenset(mark.detail) for mark in self._marks if mark.kind == "step"}) > 1,
            "idle_optimizer": unit == "step" and bool(self.optimizers - self._active()),
            "varying_shapes": len(batches) > 1 or any(one != work[-1] for one in work),
        }
        for name in filter(applies.__getitem__, applies):
            assumptions.note(name, placed=False)

    def report(self) -> dict[str, Any]:
        ends = self._ends()
        error = self._error(ends)
        report: dict[str, Any] = {"error": error, "training": bool(self._counts["backward"])}
        if not ends or (error and self._unit() != "step"):
            return report
        self._note_assumptions(ends)
        span = ([-1, *ends][-2], ends[-1])
        calls = self._micro_batches(*span)
        # The loader's count comes first, since a model's input may have the sequence as its first dimension.
        before = self._micro_batches([-1, -1, *ends][-3], span[0]) if len(ends) > 1 else []
        last, earlier = (some[-1].loading if some else None for some in (calls, before))
        batches = last.fetched - earlier.fetched if last and earlier and last.dataset == earlier.dataset else 0
        loaded = batches * (last.batch_size or 0) if last else 0
        return {
            **report,
            "steps": len(ends),
            "samples_per_step": loaded or sum(call.samples or 0 for call in calls) or None,
            "tokens_per_step": sum(call.tokens or 0 for call in calls) or None,
            "steps_per_epoch": last.batches_in_epoch / batches if batches and last and last.batches_in_epoch else None,
            "operators": [
                {**dict(kernel), "phase": phase, "count": n} for (phase, kernel), n in self._merged(*span).items()
            ],
        }


timeline = Timeline()
