"""Runs jobs under `unidle run`, beside a fake NVML."""

import json
import os
import subprocess
import time

from outputs import checked
from support import UNIDLE

GIB = 1 << 30
A100 = {
    "name": "NVIDIA A100-SXM4-80GB",
    "generation": 8,
    "total": 80 * GIB,
    "used": 0,
    "util": 0,
    "milliwatts": 60_000,
    "limit": 400_000,
    "reasons": 0,
}
H100 = A100 | {
    "name": "NVIDIA H100 80GB HBM3",
    "generation": 9,
    "limit": 700_000,
    "gpm2": 0,
    "gpm5": 0,
    "gpm11": 0,
    "gpm12": 0,
}
OUTSIDE = ("UNIDLE_", "CUDA_", "NVIDIA_", "SLURM_", "KUBERNETES_", "PYTHONPATH")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


def use(gpu=0, pid="$$", **readings):
    """A shell line by which a job starts to use a GPU of the fake NVML."""
    lines = [
        f"{gpu}.{key} {value}" for key, value in ({"pid": pid, "used": 8 * GIB} | readings).items() if value is not None
    ]
    return f'sleep 0.7; printf "%s\\n" {" ".join(map(json.dumps, lines))} >> $FAKE_NVML'


class Jobs:
    def __init__(self, folder):
        self.folder = folder
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(OUTSIDE)}
        self.env |= {"LD_LIBRARY_PATH": str(UNIDLE.parent / "fake_nvml"), "FAKE_NVML": str(folder / "nvml")}
        self.started = []
        self.gpus()

    def gpus(self, *gpus, init=0):
        lines = [f"init {init}", f"count {len(gpus)}"]
        for index, gpu in enumerate(gpus):
            lines += [
                f"{index}.{key} {value}"
                for key, value in ({"uuid": f"GPU-{index}abc"} | gpu).items()
                if value is not None
            ]
        (self.folder / "nvml").write_text("\n".join(lines) + "\n")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return name

    def start(self, *command, flags=(), env=None, **options):
        """In a session of its own, so that the test can signal its group."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        words = [UNIDLE, "run", "--report", "report.json", *map(str, flags), "--", *map(str, command)]
        self.started.append(
            subprocess.Popen(
                words, cwd=self.folder, env=self.env | (env or {}), start_new_session=True, **(pipes | options)
            )
        )
        return self.started[-1]

    def __call__(self, *command, status=0, **options):
        process = self.start(*command, **options)
        self.out, self.err = process.communicate(timeout=150)
        assert process.returncode == status, self.err
        return self.report()

    def shell(self, line, **options):
        return self("sh", "-c", line, **options)

    def report(self):
        path = self.folder / "report.json"
        return checked("run", json.loads(path.read_text())) if path.exists() else {}

    def close(self):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, 9)
                process.wait()
