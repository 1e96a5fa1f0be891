"""Saves what a test runs as a case for the fuzzer, where UNIDLE_FUZZ_SEEDS names a folder. See tests/fuzz/case.h."""

import hashlib
import os
from pathlib import Path

MOST_BYTES = 2500


def save_seed(words, folder):
    corpus = os.environ.get("UNIDLE_FUZZ_SEEDS")
    if not corpus:
        return
    line, files = [], b""
    for word in map(str, words):
        path = folder / word[:200]
        if "\0" in word or not path.is_file():
            line.append(word)
            continue
        with path.open("rb") as file:
            content = file.read(MOST_BYTES * 8)
        if content.lstrip().startswith((b"{", b"[")):
            content = b"".join(part.strip() for part in content.split(b"\n ")).replace(b"},{", b"},\n{")
        elif len(content) > MOST_BYTES:
            rows = content.split(b"\n")[:-1]
            content = b"\n".join([*rows[:: 1 + len(content) // MOST_BYTES], b""])
        line.append(path.name)
        files += f"\n-- {path.name} --\n".encode() + content
    case = os.fsencode(" ".join(line)) + files
    (Path(corpus) / hashlib.sha1(case).hexdigest()).write_bytes(case)
