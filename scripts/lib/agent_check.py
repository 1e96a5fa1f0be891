"""Compares what `unidle agent` reports with nvidia-smi, while a job runs."""

from __future__ import annotations

import re
import statistics
import subprocess
import time
from pathlib import Path

from nvidia_smi import agrees, figures, smi

# Our metric, nvidia-smi's field in the same unit, and the difference allowed: absolute and relative.
READINGS = [
    ("DCGM_FI_DEV_GPU_UTIL", "utilization.gpu", 10, 0),
    ("DCGM_FI_DEV_POWER_USAGE", "power.draw", 15, 0.15),
    ("DCGM_FI_DEV_POWER_MGMT_LIMIT", "power.limit", 1, 0),
    ("DCGM_FI_DEV_FB_TOTAL", "memory.total", 2, 0),
    ("DCGM_FI_DEV_FB_USED", "memory.used", 64, 0.02),
    ("DCGM_FI_DEV_GPU_TEMP", "temperature.gpu", 8, 0),
]
FIELDS = ",".join(["uuid", *(reading[1] for reading in READINGS)])


class Comparison:
    """Call it again and again while the job runs. It takes one sample, once the job has had time to start."""

    def __init__(self, unidle: Path, uuid: str, after_s: float) -> None:
        self.command = [str(unidle), "agent", "--once", "--interval", "3s"]
        self.uuid = uuid
        self.after_s = after_s
        self.page: str | None = None
        self.rows: list[list[str]] = []

    def __call__(self, elapsed_s: float) -> None:
        if self.page is not None or elapsed_s < self.after_s:
            return
        with subprocess.Popen(self.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as agent:
            until = time.monotonic() + 3
            while not self.rows or time.monotonic() < until:
                self.rows += smi(FIELDS) or [[""]]
                time.sleep(0.2)
            self.page = agent.communicate()[0]

    def ours(self, metric: str) -> float | None:
        found = re.search(rf'^{metric}{{.*UUID="{self.uuid}".*}} (\S+)$', self.page or "", re.MULTILINE)
        return float(found[1]) if found else None

    def verdict(self) -> tuple[bool, str]:
        rows = [row[1:] for row in self.rows if row[0] == self.uuid]
        if not rows or self.ours("unidle_agent_gpu_info") is None:
            return False, f"{self.uuid} was not read by both: {(self.page or 'the job ended first')[-300:]}"
        agree, lines = True, []
        for column, (metric, field, absolute, relative) in enumerate(READINGS):
            values = figures(rows, column)
            ours, theirs = self.ours(metric), statistics.mean(values) if values else None
            agree = agree and agrees(ours, theirs, absolute, relative)
            lines.append(f"{field} {ours and round(ours)} against {theirs and round(theirs)}")
        lines.append(f"SMs {self.ours('DCGM_FI_PROF_SM_ACTIVE')}")
        lines.append(f"processes of no job {self.ours('unidle_agent_unattributed_processes')}")
        return agree, "; ".join(lines)
