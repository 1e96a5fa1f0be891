"""Runs jobs under real CRIU."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from servers import TOOLS

from jobs import until
from outputs import checked
from stopping import COUNTER, PYTHON, ended, grows
from support import UNIDLE, unavailable

CRIU = TOOLS / "criu/criu"


def require_criu():
    if os.geteuid() != 0 or not CRIU.exists():
        unavailable("CRIU needs root, and the package that scripts/test unpacks")
    if subprocess.run([CRIU, "check"], capture_output=True, check=False).returncode != 0:
        unavailable("CRIU does not work on this kernel")


def crc(text):
    """CRC-64/XZ, a bit at a time."""
    value = 2**64 - 1
    for byte in text.encode():
        value ^= byte
        for _ in range(8):
            value = (value >> 1) ^ (0xC96C5795D7870F42 * (value & 1))
    return f"{value ^ (2**64 - 1):016x}"


def manifest(image):
    return json.loads((image / "manifest.json").read_text())


def rewrite(image, change):
    text = json.dumps(manifest(image) | change)
    (image / "manifest.json").write_text(text)
    (image / "manifest.crc").write_text(crc(text))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


class Imaging:
    """Every job's output is added to `out`, and its images go to `shelf`."""

    def __init__(self, run):
        require_criu()
        self.run, self.folder = run, run.folder
        self.out, self.shelf = run.folder / "out", run.folder / "images"
        self.job = [PYTHON, run.write("job.py", COUNTER)]
        run.env["UNIDLE_CRIU"] = str(CRIU)

    def start(self, *flags, **options):
        flags = ["--quiet", "--criu", "--checkpoint-dir", self.shelf, *flags]
        with self.out.open("a") as out:
            return self.run.start(*self.job, flags=flags, stdout=out, **options)

    def running(self, *flags, **options):
        process = self.start(*flags, **options)
        self.await_output(process)
        return process

    def await_output(self, process):
        before = self.out.stat().st_size
        until(lambda: process.poll() is not None or self.out.stat().st_size > before, 120)
        assert process.poll() is None, ended(process)
        grows(self.out)

    def saved(self, *flags, **options):
        """Runs the job a little further and stops it. Returns what unidle said."""
        process = self.running(*flags, **options)
        process.terminate()
        status, said = ended(process)
        assert status == 75, said
        return said

    def refused(self, *flags, status=2, **options):
        got, said = ended(self.start(*flags, **options))
        assert got == status, said
        return said

    def finish(self, process, status=0):
        self.run.write("finishing", str(status))
        (self.folder / "finishing").rename(self.folder / "finish")
        got, said = ended(process)
        assert got == status, said
        (self.folder / "finish").unlink()
        return said

    def images(self):
        return sorted(self.shelf.glob("unidle-image-*"))

    def launch(self, *command, **options):
        """Without unidle run."""
        with self.out.open("a") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": subprocess.PIPE, "text": True}
            settings = streams | {"cwd": self.folder, "env": self.run.env, "start_new_session": True} | options
            self.run.started.append(subprocess.Popen(list(map(str, command)), **settings))
        return self.run.started[-1]

    def checkpoint(self, *arguments, status=0):
        command = [UNIDLE, "checkpoint", "--json", "--checkpoint-dir", self.shelf, *map(str, arguments)]
        result = subprocess.run(command, env=self.run.env, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return checked("checkpoint", json.loads(result.stdout)) if result.stdout else result.stderr

    @contextlib.contextmanager
    def small_disk(self, size):
        self.shelf.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "tmpfs", self.shelf], check=True)
        try:
            yield
        finally:
            subprocess.run(["umount", "--lazy", self.shelf], check=True)

    def wrap_criu(self, script):
        """Puts a script in CRIU's place, which can call it as `real`."""
        path = Path(self.folder / self.run.write("criu", f'#!/bin/bash\nreal() {{ {CRIU} "$@"; }}\n{script}\n'))
        path.chmod(0o755)
        return {"UNIDLE_CRIU": str(path)}
