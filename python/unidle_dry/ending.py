"""Writes the recording and ends the process. It works without torch, as a script may fail before importing that."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from unidle_hook import sites
from unidle_hook.imports import when_imported

from . import assumptions

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
MARKER = os.path.join(FOLDER, "dry-run")
USE_CONFIG = "Plan from the model's config.json instead."

_NOTHING_SEEN: dict[str, Any] = {
    "error": None,
    "steps": 0,
    "training": False,
    "ranks": 1,
    "data_parallel": False,
    "parameters": 0,
    "trainable_parameters": 0,
    "gradient_bytes": 0,
    "samples_per_step": None,
    "tokens_per_step": None,
    "steps_per_epoch": None,
    "allocator": "",
    "allocations": [],
    "operators": [],
}
# A sign in the exception's text or in the paths of its traceback, and the limit that it points to.
_LIMITS = (
    ("bitsandbytes", "bitsandbytes"),
    ("deepspeed", "DeepSpeed"),
    ("triton", "Triton kernels"),
    ("flash_attn", "custom CUDA extensions"),
    ("flashattention", "custom CUDA extensions"),
    ("cpp_extension", "custom CUDA extensions"),
    ("must be a cuda tensor", "custom CUDA extensions"),
    ("libcuda", "custom CUDA extensions"),
    ("data-dependent", "shapes that depend on data"),
    ("data-independent", "shapes that depend on data"),
    ("sparsetensorimpl", "sparse tensors"),
    ("higherorderoperator", "this operator"),
    ("meta tensor", "this operator"),
    ("'meta' backend", "this operator"),
    ("not compiled with cuda", "this use of CUDA"),
    ("no cuda gpus", "this use of CUDA"),
    ("no nvidia driver", "this use of CUDA"),
    ("'_cuda_", "this use of CUDA"),
)

_report: Callable[[], dict[str, Any]] = dict
_used: Callable[[], bool] = bool
_process = os.getpid()


def report_with(report: Callable[[], dict[str, Any]], used: Callable[[], bool]) -> None:
    global _report, _used
    _report, _used = report, used


def _write(error: str | None) -> None:
    path = os.path.join(FOLDER, "recording.json")
    if os.path.exists(path):  # A launcher that fails after its worker knows less than the worker did.
        return
    recording = {"torch": str(getattr(sys.modules.get("torch"), "__version__", "")), **_NOTHING_SEEN, **_report()}
    recording.update(error=error or recording["error"], assumptions=assumptions.report())
    draft = f"{path}.{os.getpid()}"
    with open(draft, "w") as file:
        file.write(json.dumps(recording, separators=(",", ":")))
    os.replace(draft, path)


def finish(error: str | None = None) -> NoReturn:
    """No `finally` block or exit handler runs, since one might save placeholder weights."""
    status = 1
    try:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        _write(error)
        status = 1 if error else 0
        if "multiprocessing" in sys.modules:
            with contextlib.suppress(ValueError):  # A data loader's handler would report its workers' deaths.
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for child in sys.modules["multiprocessing"].active_children():
                child.kill()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _at(site: sites.Site) -> str:
    return f" (at {sites.shown(site)})" if site else ""


def fail(reason: str) -> NoReturn:
    """Ends with an error that the script cannot catch and carry on from."""
    first, stop, rest = reason.partition(". ") if ". " in reason else (reason.rstrip("."), ".", "")
    finish(first + _at(sites.caller()) + stop + rest)


def refusal(what: str) -> Callable[..., NoReturn]:
    """A replacement for a function that leads where the dry run cannot go."""
    return lambda *arguments, **options: fail(f"The dry run cannot follow {what}. {USE_CONFIG}")


def _explain(error: BaseException) -> str:
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    site = next((frame for frame in reversed(frames) if sites.is_user_file(frame[0])), None)
    first_line = str(error).strip().partition("\n")[0][:300]
    text = f"{type(error).__name__}: {first_line}".rstrip(": .") + _at(site)
    packages = [path.rpartition("-packages/")[2] for path, _ in frames if not sites.is_user_file(path)]
    evidence = " ".join([str(error)[:1000], *packages]).lower()
    limit = next((limit for sign, limit in _LIMITS if sign in evidence), None)
    if limit:
        return f"{text}. The dry run cannot follow {limit}. {USE_CONFIG}"
    if any(entry["id"] in ("placeholder_values", "mask_upper_bound") for entry in assumptions.report()):
        return f"{text}. The dry run had given the script placeholder values, which may be the cause."
    return text


def on_import(name: str, callback: Callable[[Any], object]) -> None:
    """As when_imported, except that a fault ends the process, which must not run on unrecorded."""

    def call(module: Any) -> None:
        try:
            callback(module)
        except Exception as error:
            traceback.print_exc()
            finish(f"The dry run could not attach to {name}: {type(error).__name__}: {error}".partition("\n")[0])

    when_imported(name, call)


def _at_exit() -> None:
    error = getattr(sys, "last_value", None)  # Set even if the script has replaced the hook below.
    if os.getpid() == _process and (error is not None or _used()):
        finish(None if error is None else _explain(error))


def install() -> None:
    show = sys.excepthook

    def on_exception(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        show(kind, error, trace)
        if os.getpid() == _process:
            finish(_explain(error))

    sys.excepthook = on_exception
    atexit.register(_at_exit)
    # The recorder's frames lie between the user's and PyTorch's, and are not the user's.
    sites._LIBRARIES = (sites._LIBRARIES[0], FOLDER + os.sep)
