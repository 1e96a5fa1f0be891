#!/usr/bin/env python3
"""Stages many small files beside cp, rsync and rclone, from slow storage and from a local disk.

Usage: stage.py [FILES]. It needs FUSE, and Debian's fuse3, libfuse3-dev, rclone and rsync.
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from runner import BUILD, ROOT

FILE_BYTES = 20_000
FOLDERS = 50
DELAYS_US = (2000, None)
ROUNDS = 3
CONTENDERS = {
    "unidle stage": [str(BUILD / "unidle"), "stage", "{source}", "--cache", "{target}", "--quiet"],
    "cp -r": ["cp", "-r", "{source}", "{target}"],
    "rsync -a": ["rsync", "-a", "{source}/", "{target}"],
    "rclone copy, 32 at once": [
        "rclone",
        "copy",
        "--config=",
        "--transfers=32",
        "--checkers=32",
        "{source}",
        "{target}",
    ],
}


@contextlib.contextmanager
def storage(work: Path, delay_us: int | None) -> Iterator[Path]:
    """Each mount is new, so nothing of it is cached."""
    if delay_us is None:
        yield work / "set"
        return
    mount = work / "mount"
    with subprocess.Popen([work / "slow_storage", work / "set", mount, str(delay_us)]) as server:
        try:
            while not mount.is_mount():
                if server.poll() is not None:
                    sys.exit("FUSE could not mount")
                time.sleep(0.01)
            yield mount
        finally:
            server.terminate()


def seconds(work: Path, name: str, delay_us: int | None) -> float:
    os.sync()
    with storage(work, delay_us) as source:
        command = [word.format(source=source, target=work / "copy") for word in CONTENDERS[name]]
        began = time.perf_counter()
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
        elapsed = time.perf_counter() - began
    subprocess.run(["diff", "-rq", work / "set", printed or work / "copy"], check=True)
    return elapsed


def row(label: str, times: dict[str, list[float]]) -> None:
    ours = statistics.median(times["unidle stage"])
    cells = [f"{ours:.2f} s"]
    for name in list(CONTENDERS)[1:]:
        theirs = statistics.median(times[name]) if name in times else None
        cells.append("" if theirs is None else f"{theirs:.2f} s ({theirs / ours:.1f}x)")
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def compare(work: Path, delay_us: int | None) -> None:
    first: dict[str, list[float]] = {}
    again: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        for name in CONTENDERS:
            first.setdefault(name, []).append(seconds(work, name, delay_us))
            if name != "cp -r":
                again.setdefault(name, []).append(seconds(work, name, delay_us))
            shutil.rmtree(work / "copy")
    label = "Local disk" if delay_us is None else f"{delay_us / 1000:g} ms a request"
    row(label, first)
    row(f"{label}, again", again)


def main() -> None:
    files = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        source = ROOT / "bench/slow_storage.cc"
        compiler = ["g++", "-std=c++20", "-O2", "-I/usr/include/fuse3", source, "-lfuse3", "-o", work / "slow_storage"]
        subprocess.run([str(word) for word in compiler], check=True)
        (work / "mount").mkdir()
        for number in range(files):
            path = work / f"set/{number % FOLDERS}/{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(FILE_BYTES))
        print(f"{files:,} files of {FILE_BYTES:,} bytes; the median of {ROUNDS} runs\n")
        print(f"| Source | {' | '.join(CONTENDERS)} |\n| --- |{' ---: |' * len(CONTENDERS)}")
        for delay_us in DELAYS_US:
            compare(work, delay_us)


if __name__ == "__main__":
    main()
