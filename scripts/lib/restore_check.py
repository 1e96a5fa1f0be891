"""Checks that a training run which is saved and resumed ends with the weights of one that is left alone."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = 150
LONGEST_S = 60


class Resuming:
    def __init__(self, unidle: Path, device: str, gpu: str) -> None:
        self.unidle = str(unidle)
        self.job = [sys.executable, str(Path(__file__).with_name("resumed.py")), device, str(STEPS)]
        self.env = {**os.environ, "CUDA_VISIBLE_DEVICES": gpu}

    def obstacle(self) -> str:
        """Why CRIU cannot be used here; empty if it can."""
        check = subprocess.run([self.unidle, "checkpoint", "--check", "--json"], capture_output=True, check=False)
        return "; ".join(each["reason"] for each in json.loads(check.stdout)["obstacles"])

    def life(self, command: list[str], folder: Path, stop_at: str | None) -> int:
        log = folder / "log"
        with log.open("a") as output:
            process = subprocess.Popen(command, cwd=folder, env=self.env, stdout=output, stderr=output)
        deadline = time.monotonic() + LONGEST_S
        while process.poll() is None and time.monotonic() < deadline and "not be saved" not in log.read_text():
            if stop_at and stop_at in log.read_text():
                process.terminate()
                stop_at = None
            time.sleep(0.05)
        process.kill()
        return process.wait()

    def verdict(self) -> tuple[bool, str]:
        wanted = subprocess.run(self.job, env=self.env, capture_output=True, text=True, timeout=LONGEST_S, check=True)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            flags = ["--quiet", "--criu", "--checkpoint-dir", "images"]
            command = [self.unidle, "run", *flags, "--", *self.job]
            statuses = [self.life(command, folder, stop_at) for stop_at in ("step 10\n", None)]
            lines = (folder / "log").read_text().splitlines()
        ours = [line for line in lines if line.startswith(("step ", "weights "))]
        said = "; ".join(line.removeprefix("unidle: ") for line in lines if line.startswith("unidle: "))
        return statuses == [75, 0] and ours == wanted.stdout.splitlines(), said
