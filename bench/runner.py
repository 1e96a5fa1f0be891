"""Runs the built command, and measures it."""

import json
import os
import subprocess
import sys
import tempfile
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
