"""Runs clang-tidy on every source file that has changed, or whose headers have, since it last passed.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TIDY = "clang-tidy-22"  # Earlier ones match every check against the system's headers too, which triples their time.


@functools.cache
def project_includes(path: Path) -> frozenset[Path]:
    """The file and every project header that it reaches."""
    reached = {path}
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
        for header in (ROOT / "src" / name, path.parent / name):
            if header.is_file():
                reached |= project_includes(header)
    return frozenset(reached)


def fingerprint(source: Path, command: str, version: str) -> str:
    digest = hashlib.sha256((version + command.replace(str(ROOT), "")).encode())
    configurations = [folder / ".clang-tidy" for folder in source.parents if (folder / ".clang-tidy").is_file()]
    for path in [*sorted(project_includes(source)), *configurations]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def check(source: Path, marker: Path, build: Path) -> bool:
    if marker.exists():
        return True
    result = subprocess.run(
        [TIDY, "--quiet", "-p", str(build), str(source)], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    marker.touch()
    return True


def main() -> int:
    build, cache = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout
    commands = {
        Path(entry["file"]): entry["command"] for entry in json.loads((build / "compile_commands.json").read_text())
    }
    markers = {
        source: cache / fingerprint(source, command, version)
        for source, command in commands.items()
        if not source.is_relative_to(build)
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda source: check(source, markers[source], build), markers))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
