"""Writes small training scripts, and runs them with real PyTorch under `unidle run`."""

import textwrap
from pathlib import Path

from servers import TOOLS

from jobs import GIB
from support import unavailable
from traces import caveats

PRELUDE = """\
import os, sys, time, torch
from torch.utils.data import DataLoader
torch.set_num_threads(1)
class Samples(torch.utils.data.Dataset):
    def __init__(self, batches=30, delay=0): self.size, self.delay = 4 * batches, delay
    def __len__(self): return self.size
    def __getitem__(self, index):
        if self.delay: time.sleep(self.delay)
        return torch.ones(8)
class Model(torch.nn.Linear):
    def forward(self, batch):
        time.sleep(0.03)
        return super().forward(batch)
model = Model(8, 8)
def train(batch, optimizer):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
def sgd(): return torch.optim.SGD(model.parameters(), lr=0.001)
"""
LOOP = "optimizer = sgd()\nfor batch in DataLoader(Samples(), batch_size=4):\n    train(batch, optimizer)\n"
# Stands for CUDA in the hook's eyes, and tells the fake NVML.
FAKE_CUDA = f"""
import types, unidle_hook.attach
stats = {{"reserved_bytes.all.peak": {8 * GIB}, "allocated_bytes.all.peak": {7 * GIB}}}
device = types.SimpleNamespace(name="NVIDIA A100-SXM4-80GB", total_memory={80 * GIB}, uuid="0abc")
cuda = types.SimpleNamespace(is_initialized=lambda: True, device_count=lambda: 1, memory_stats=lambda i: stats, get_device_properties=lambda i: device)
unidle_hook.attach._process.settings.torch = types.SimpleNamespace(cuda=cuda, backends=torch.backends, distributed=torch.distributed)
"""


class Script:
    def __init__(self, run):
        self.run = run
        self.python = TOOLS / "torch/bin/python"
        if not self.python.exists():
            unavailable("PyTorch is not installed; scripts/test takes it from conda-forge")
        run.env["GLOO_SOCKET_IFNAME"] = "lo"

    def write(self, body):
        self.text = PRELUDE + textwrap.dedent(body)
        return self.run.write("train.py", self.text)

    def __call__(self, body, *flags, launcher=(), **options):
        report = self.run(self.python, *launcher, self.write(body), flags=flags, **options)
        assert "hook_fault" not in caveats(report), report["warnings"]
        return report

    def library(self, path, text):
        """Returns a folder as `pip install --target` would make it."""
        self.run.write("libraries/any-1.dist-info/METADATA", "")
        for package in Path(path).parents[:-1]:  # Without these, an installed package of the same name would win.
            self.run.write(f"libraries/{package}/__init__.py", "")
        self.run.write(f"libraries/{path}", text)
        return str(self.run.folder / "libraries")

    def site(self, text):
        return f"train.py:{self.text[: self.text.rindex(text)].count(chr(10)) + 1}"
