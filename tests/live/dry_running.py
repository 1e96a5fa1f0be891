"""Runs a script under the dry run's recorder, with real PyTorch."""

import json
import shutil
import subprocess
import textwrap

from servers import TOOLS

from support import ROOT, unavailable

BIN = TOOLS / "torch/bin"
PRELUDE = "import os, sys, torch\nfrom torch import nn\nimport torch.nn.functional as F\n"


class DryRun:
    """Runs train.py as `unidle plan` does, and holds the recording."""

    def __init__(self, folder, body, *command, steps=3, prelude=PRELUDE):
        if not (BIN / "accelerate").exists():
            unavailable("PyTorch and its libraries are not installed; scripts/test takes them from conda-forge")
        self.text = prelude + textwrap.dedent(body)
        (folder / "train.py").write_text(self.text)
        recorder = folder / "recorder"
        shutil.copytree(ROOT / "python", recorder)
        (recorder / "dry-run").write_text(str(steps))
        environment = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": str(folder), "HF_HUB_OFFLINE": "1"}
        environment.update(PYTHONPATH=str(recorder), CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
        # A worker that outlived the recorder would hold the pipes open, and this would time out.
        self.process = subprocess.run(
            command or ["python", "train.py"],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=200,
            check=False,
        )
        path = recorder / "recording.json"
        self.recording = json.loads(path.read_text()) if path.exists() else None

    def __getitem__(self, key):
        return self.recording[key]

    def completed(self, steps=3):
        assert (self["error"], self["steps"]) == (None, steps), self.process.stderr
        return self

    def printed(self):
        return json.loads(self.process.stdout.splitlines()[-1])

    def site(self, text):
        return f"train.py:{self.text[: self.text.index(text)].count(chr(10)) + 1}"

    def assumed(self):
        return {assumption["id"]: assumption["message"] for assumption in self["assumptions"]}

    def operators(self, **wanted):
        return [one for one in self["operators"] if wanted.items() <= one.items()]

    def total(self, key, **wanted):
        return sum(one["count"] * (1 if key == "count" else one[key]) for one in self.operators(**wanted))

    def alive(self, part):
        return sum(size for size, its_part, _, died in self["allocations"] if (its_part, died) == (part, -1))

    def peak(self, part):
        mine = [allocation for allocation in self["allocations"] if allocation[1] == part]
        events = [(born, size) for size, _, born, _ in mine] + [(died, -size) for size, _, _, died in mine if died >= 0]
        level = peak = 0
        for _, change in sorted(events):
            level += change
            peak = max(peak, level)
        return peak
