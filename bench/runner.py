"""Runs the built command, and measures it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "unidle"


@dataclass
class Run:
    report: dict[str, Any]
    cpu_s: float
    peak_mib: float


def unidle(*arguments: str | Path, stdin: IO[bytes] | None = None) -> Run:
    with tempfile.TemporaryFile() as output:
        command = [BUILD / "unidle", *arguments, "--json"]
        child = subprocess.Popen(command, stdin=stdin, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"unidle failed with status {status}")
        output.seek(0)
        return Run(json.load(output), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def public_data(name: str) -> Path | None:
    folder = Path(os.environ.get("UNIDLE_DATA", ROOT.parent / "shared" / "data")) / name
    if not folder.is_dir():
        print(f"Skipped: there is no {folder}; set UNIDLE_DATA.\n")
        return None
    return folder


@dataclass
class Cost:
    status: int
    errors: str
    cpu_s: float
    peak_mib: float


# A child's peak memory starts from its parent's, so a small process stands between.
_GO_BETWEEN = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def cost(arguments: Sequence[str], folder: Path, before: Callable[[], None] | None = None) -> Cost:
    """Of one run in `folder`, however it ends. $UNIDLE chooses another build."""
    program = Path(os.environ.get("UNIDLE", BUILD / "unidle")).resolve()
    words = [sys.executable, "-S", "-c", _GO_BETWEEN, str(program), *arguments]
    result = subprocess.run(words, cwd=folder, preexec_fn=before, capture_output=True, text=True, check=True)
    status, cpu_s, peak_mib = result.stdout.split()
    return Cost(int(status), result.stderr, float(cpu_s), float(peak_mib))
