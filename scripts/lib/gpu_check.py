"""Runs real PyTorch jobs, some with planted faults, and checks unidle's diagnoses, readings and predictions in under ten minutes."""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent_check import Comparison
from nvidia_smi import agrees, figures, smi
from restore_check import Resuming

ROOT = Path(__file__).resolve().parents[2]
PLANTED = Path(__file__).with_name("planted.py")
PREDICTED = Path(__file__).with_name("predicted.py")
BUDGET_S = 550
LONGEST_JOB_S = 75
# Each fault, and the finding that it must raise.
FAULTS = {
    "data_loader": "data_loader",
    "checkpoint": "checkpoint",
    "host_device_copy": "host_device_copy",
    "launch_bound": "launch_bound",
    "synchronization": "synchronization",
    "allocator": "allocator",
    "cpu_fallback": "cpu_fallback",
    "host_code": "host_code",
    "fp32": "precision",
    "fp64": "precision",
    "small_batch": "small_batch",
    "straggler": "straggler",
    "communication": "communication",
    "memory": "memory",
    "unused_gpus": "unused_gpus",
}
UNTRACED = ("data_loader", "checkpoint", "memory", "unused_gpus")
REHEARSED = ("clean", "tracing", "nvml", "agent", "data_loader", "checkpoint", "straggler", "plan_convnet")
DECODER_FLAGS = (
    "--seq-len 1024 --global-batch 4 --micro-batch 4 --tp 1 --pp 1 --zero 0 --recompute none --precision fp16"
)
# Our key, nvidia-smi's, the factor from its unit to ours, and the difference allowed: absolute and relative.
READINGS = [
    ("kernel_time_percent", "utilization.gpu", 1, 7, 0),
    ("power_w", "power.draw", 1, 10, 0.12),
    ("power_limit_w", "enforced.power.limit", 1, 1, 0),
    ("memory_bytes", "memory.total", 2**20, 2**21, 0),
    # NVML's figure includes what the driver reserves, and nvidia-smi's does not.
    ("peak_memory_bytes", "memory.used", 2**20, 2**30, 0.02),
]


class FailedError(Exception):
    pass


class SkippedError(Exception):
    pass


def require(condition: object, message: str) -> str:
    if not condition:
        raise FailedError(message)
    return message


def found(report: dict[str, Any]) -> list[str]:
    return [finding["id"] for finding in report["findings"]]


class Checker:
    def __init__(self, unidle: Path, device: str, folder: Path) -> None:
        self.unidle = unidle
        self.device = device
        self.folder = folder
        self.deadline = time.monotonic() + BUDGET_S
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        self.gpus = visible.split(",") if visible else [uuid for (uuid,) in smi("uuid")]

    def run(
        self,
        name: str,
        fault: str,
        seconds: float,
        *flags: str,
        meanwhile: Callable[[float], None] | None = None,
        script: Path = PLANTED,
    ) -> dict[str, Any]:
        ranks = 2 if fault in ("straggler", "communication") else 1
        launcher = []
        if ranks > 1:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            launcher = [
                "-m",
                "torch.distributed.run",
                "--nproc-per-node=2",
                "--master-addr=127.0.0.1",
                f"--master-port={port}",
            ]
        gpus = self.gpus[: 2 if fault == "unused_gpus" else ranks]
        loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        environment = {**os.environ, **loopback, "CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        report, log = self.folder / f"{name}.json", self.folder / f"{name}.log"
        job = [sys.executable, *launcher, str(script), fault, self.device, str(seconds)]
        command = [str(self.unidle), "run", "--report", str(report), *flags, "--", *job]
        with log.open("w") as output, tempfile.TemporaryDirectory() as scratch:
            began = time.monotonic()
            process = subprocess.Popen(
                command, cwd=scratch, env=environment, stdout=output, stderr=output, start_new_session=True
            )
            while process.poll() is None:
                if time.monotonic() > min(self.deadline, began + LONGEST_JOB_S):
                    os.killpg(process.pid, signal.SIGTERM)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(5)
                    if process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)
                    raise FailedError("it ran out of time")
                if meanwhile:
                    meanwhile(time.monotonic() - began)
                time.sleep(0.2)
        require(process.returncode == (fault == "memory"), f"exit {process.returncode}: {log.read_text()[-600:]}")
        result: dict[str, Any] = json.loads(report.read_text())
        faults = [warning["examples"] for warning in result["warnings"] if warning["id"] in ("hook_fault", "no_trace")]
        require(not faults, f"the hook failed: {faults}")
        return result

    def plant(self, fault: str) -> str:
        if fault == "unused_gpus" and len(self.gpus) < 2:
            raise SkippedError("it needs two GPUs")
        traced = fault not in UNTRACED
        report = self.run(fault, fault, 0 if traced else 4, *(["--probe"] if traced else []))
        sizes = [
            f["id"] + (" {low:.0f}-{high:.0f}%".format(**f["saving_percent"]) if f["saving_percent"] else "")
            for f in report["findings"]
        ]
        return require(FAULTS[fault] in found(report), "found " + (", ".join(sizes) or "nothing"))

    def clean(self) -> str:
        report = self.run("clean", "clean", 6, "--trace")
        # On the CPU, that is itself the one thing to find.
        alarms = set(found(report) + found(report["trace"])) - ({"cpu_fallback"} if self.device == "cpu" else set())
        metrics = report["trace"]["metrics"]
        return require(
            not alarms,
            f"found {sorted(alarms) or 'nothing'}; busy {metrics['busy_percent']}%, MFU {metrics['mfu_percent']}%",
        )

    def tracing(self) -> str:
        """CUPTI slows launches, so the job is one that does little else. The slowdown is reported, not judged."""
        process = self.run("tracing", "launch_bound", 8, "--trace", "--trace-after", "100")["processes"][0]
        before, after = process["step_before_trace_ms"], process["step_after_trace_ms"]
        require(before and after, "steps were not timed on both sides of the trace")
        return f"a step took {before:.2f} ms before the trace and {after:.2f} ms after: {after / before - 1:+.1%}"

    def nvml(self) -> str:
        samples: list[tuple[float, list[str]]] = []
        fields = ",".join(["uuid", *(reading[1] for reading in READINGS)])
        report = self.run("nvml", "clean", 10, meanwhile=lambda at: samples.extend((at, row) for row in smi(fields)))
        require(report["gpus"], "NVML gave no GPU")
        gpu, steady = report["gpus"][0], report["steady"]
        require(gpu["used"] or self.device == "cpu", "the GPU was not seen as the job's")
        rows = [row[1:] for at, row in samples if row[0] == gpu["uuid"] and steady["from_s"] <= at <= steady["to_s"]]
        require(rows, "nvidia-smi gave no reading during the timed steps")
        lines, agree = [], True
        for column, (key, _, factor, absolute, relative) in enumerate(READINGS):
            values = [figure * factor for figure in figures(rows, column)]
            theirs = (max if key.startswith("peak") else statistics.mean)(values) if values else None
            agree = agree and agrees(gpu[key], theirs, absolute, relative)
            lines.append(f"{key} {gpu[key] and round(gpu[key])} against {theirs and round(theirs)}")
        gpm = f"SMs {gpu['sm_active_percent']}%, tensor {gpu['tensor_active_percent']}%"
        return require(agree, "; ".join([str(gpu["name"]), *lines, gpm]))

    def agent(self) -> str:
        first = self.gpus[0]
        uuid = smi("uuid")[int(first)][0] if first.isdigit() else first
        on_gpu = self.device != "cpu"
        comparison = Comparison(self.unidle, uuid, after_s=12 if on_gpu else 0)
        self.run("agent", "clean", 16 if on_gpu else 1, meanwhile=comparison)
        return require(*comparison.verdict())

    def restore(self) -> str:
        resuming = Resuming(self.unidle, self.device, self.gpus[0])
        if obstacle := resuming.obstacle():
            raise SkippedError(obstacle)
        return require(*resuming.verdict())

    def plan(self, *arguments: str) -> dict[str, Any]:
        command = [str(self.unidle), "plan", "--json", "--gpu", smi("name")[0][0], "--gpus", "1", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=LONGEST_JOB_S, check=False)
        require(result.returncode == 0, result.stderr[-600:])
        option: dict[str, Any] = json.loads(result.stdout)["options"][0]
        return option

    def predict(self, model: str) -> str:
        """Tensors must be within a tenth, and a step within its range. A rehearsal measures neither."""
        options = {"dry run": self.plan("--", sys.executable, str(PREDICTED), model, "cuda", "0")}
        if model == "decoder":
            config = self.folder / "config.json"
            config.write_bytes(subprocess.check_output([sys.executable, PREDICTED, "config"], timeout=LONGEST_JOB_S))
            options["config"] = self.plan(str(config), *DECODER_FLAGS.split())
        report = self.run(f"plan-{model}", model, 4, script=PREDICTED)
        process, step_s = report["processes"][0], report["metrics"]["step_ms"] / 1e3
        if self.device == "cpu":
            return f"planned {len(options)} ways, and ran"
        lines, holds = [], True
        for way, option in options.items():
            memory, span = option["memory_bytes"], option["step_range_s"]
            allocated, reserved = (memory[kind] / process[f"peak_{kind}_bytes"] for kind in ("allocated", "reserved"))
            holds = holds and abs(allocated - 1) <= 0.1 and span["low"] <= step_s <= span["high"]
            lines.append(
                f"{way}: allocated {allocated:.2f}, reserved {reserved:.2f}, step {option['step_s'] / step_s:.2f}"
            )
        return require(holds, "predicted over measured; " + "; ".join(lines))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument(
        "checks",
        nargs="*",
        help="clean, tracing, nvml, agent, restore, plan_decoder, plan_convnet or a fault: " + ", ".join(FAULTS),
    )
    parser.add_argument("--unidle", type=Path, default=ROOT / "build/bundle/bin/unidle", help="from scripts/bundle")
    parser.add_argument("--keep", type=Path, help="a folder for the reports, logs and traces")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, to check this script itself")
    options = parser.parse_args()
    if not options.unidle.exists():
        parser.error(f"there is no {options.unidle}; run scripts/bundle on a machine that can build")
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            checker = Checker(options.unidle.resolve(), "cpu" if options.rehearse else "cuda", folder)
        except (OSError, subprocess.SubprocessError) as error:
            parser.error(f"nvidia-smi shows no GPU: {error}")
        checks: dict[str, Callable[[], str]] = {
            "clean": checker.clean,
            "nvml": checker.nvml,
            "agent": checker.agent,
            "restore": checker.restore,
            "tracing": checker.tracing,
            "plan_decoder": functools.partial(checker.predict, "decoder"),
            "plan_convnet": functools.partial(checker.predict, "convnet"),
        }
        checks.update({fault: functools.partial(checker.plant, fault) for fault in FAULTS})
        if unknown := set(options.checks) - set(checks):
            parser.error(f"no such check: {', '.join(unknown)}")
        for name in options.checks or (REHEARSED if options.rehearse else checks):
            began = time.monotonic()
            try:
                require(began < checker.deadline, "no time was left")
                verdict, detail = "ok", checks[name]()
            except SkippedError as reason:
                verdict, detail = "skip", str(reason)
            except (FailedError, OSError, KeyError, TypeError, subprocess.SubprocessError) as error:
                verdict, detail = "FAIL", str(error)
                failed.append(name)
            print(f"{verdict:5}{name:17}{time.monotonic() - began:3.0f} s  {detail}", flush=True)
    print(f"Failed: {', '.join(failed)}" if failed else "All hold.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
