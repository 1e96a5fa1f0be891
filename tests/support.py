"""Runs the real command, and writes small inputs in the real formats. Times are hours after T0."""

import json
import os
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest

from fuzz_seeds import save_seed
from outputs import checked

ROOT = Path(__file__).resolve().parent.parent
UNIDLE = Path(os.environ.get("UNIDLE", ROOT / "build" / "unidle")).resolve()
T0 = 1_767_225_600
SACCT_FIELDS = "JobID User Account Partition QOS State Reason Submit Eligible Start End TimelimitRaw NodeList ReqTRES AllocTRES AdminComment JobName"


def unavailable(reason):
    """A missing server is a skip for a developer, and a failure in CI."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def epoch(hours):
    return T0 + round(hours * 3600)


def iso(hours):
    return datetime.fromtimestamp(epoch(hours), timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def window(hours):
    return ["--from", iso(0), "--to", iso(hours)]


def environment_with(env):
    """Ours, without the settings of whoever runs the tests."""
    return {k: v for k, v in os.environ.items() if not k.startswith("UNIDLE_")} | (env or {})


class Cli:
    def __init__(self, folder, command="audit"):
        self.command = command
        self.folder = folder
        self.count = 0
        folder.mkdir(exist_ok=True)

    def write(self, content, name=None):
        self.count += 1
        path = self.folder / (name or f"input{self.count}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def words(self, arguments):
        """An argument that is bytes, a dict or several lines of text is written to a file first."""
        return [str(self.write(a) if isinstance(a, bytes | dict) or "\n" in str(a) else a) for a in arguments]

    def run(self, *arguments, env=None, stdin=""):
        words = self.words(arguments)
        save_seed(words, self.folder)
        return subprocess.run(
            [UNIDLE, *words],
            cwd=self.folder,
            env=environment_with(env),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )

    def text(self, *arguments, **options):
        result = self.run(self.command, *arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def __call__(self, *arguments, **options):
        return checked(self.command, json.loads(self.text(*arguments, "--json", **options)))

    def refusal(self, *arguments, status=2, **options):
        result = self.run(self.command, *arguments, **options)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        return result.stderr


def checkup(cli, *flags, **options):
    """What `unidle doctor` found, by id."""
    checks = json.loads(cli.run("doctor", "--json", *flags, **options).stdout)["checks"]
    return {check["id"]: f"{check['status']}: {check['found']}" for check in checks}


def near(want, tolerance=1e-5):
    return pytest.approx(want, abs=tolerance)


def ledger(report):
    return report["gpu_hours"] or report["snapshot"]


def buckets(report):
    """Those that are not zero."""
    return {name: amount for name, amount in ledger(report)["buckets"].items() if amount > 1e-6}


def by(report, dimension, bucket=None):
    return {g["name"]: g["buckets"][bucket] if bucket else g["allocated"] for g in report["by"][dimension]}


def ids(items):
    return {item["id"] for item in items}


def job(number, start, end, node="n1", gpus=1, cpus=4, submit=None, tres=None, wants=None, **fields):
    """One sacct record. With no start, it is waiting."""
    tres = tres or f"cpu={cpus},{f'gres/gpu={gpus},' if gpus else ''}mem=16G,node=1"
    submitted = epoch(start if submit is None else submit)
    record = {
        "JobID": number,
        "User": "u1",
        "JobName": "run",
        "Submit": submitted,
        "Eligible": submitted,
        "ReqTRES": wants or tres,
    }
    if start is None:
        return record | {"State": "PENDING", "Start": "Unknown", "End": "Unknown", "NodeList": "None assigned"} | fields
    return (
        record
        | {"State": "COMPLETED", "Start": epoch(start), "End": epoch(end), "NodeList": node, "AllocTRES": tres}
        | fields
    )


def waiting(number, since, **fields):
    return job(number, None, None, submit=since, **fields)


def sacct(*jobs):
    names = SACCT_FIELDS.split()
    names = sorted({key for record in jobs for key in record} - set(names)) + names
    return "".join("|".join(map(str, row)) + "\n" for row in [names, *([j.get(n, "") for n in names] for j in jobs)])


def node(name="n1", gres="gpu:a100:4", cpus=32, partitions="gpu", more=""):
    return f"NodeName={name} CPUTot={cpus} Gres={gres} RealMemory=256000 Partitions={partitions} {more}\n"


def series(value, start, end, metric="DCGM_FI_DEV_GPU_UTIL", gpu=0, host="n1", every=60, **labels):
    """Samples in the middle of each step. `value` may be a function of the minutes since `start`."""
    if metric.startswith("DCGM"):
        labels = {"gpu": gpu, "UUID": f"GPU-{host}-{gpu}", "Hostname": host} | labels
    name = metric + "{" + ",".join(f'{key}="{text}"' for key, text in labels.items()) + "}"
    offset = every // 2 if metric.startswith("DCGM") else 0
    return "".join(
        f"{name} {value((t - epoch(start)) / 60) if callable(value) else value} {t}\n"
        for t in range(epoch(start) + offset, epoch(end), every)
    )


def k8s_node(name="n1", resources=None, labels=None, annotations=None, **spec):
    capacity = {"cpu": "32", "memory": "256Gi", "pods": "110"} | (resources or {"nvidia.com/gpu": "4"})
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    status = {"capacity": capacity, "allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def container(limits, **more):
    return {"name": "main", "image": "none", "resources": {"limits": limits}} | more


def pod(name, limits, on="n1", namespace="team", phase="Running", labels=None, annotations=None, **spec):
    metadata = {
        "name": name,
        "namespace": namespace,
        "creationTimestamp": iso(0),
        "labels": labels or {},
        "annotations": annotations or {},
    }
    spec = {"containers": [container(limits)]} | ({"nodeName": on} if on else {}) | spec
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": spec,
        "status": {"phase": phase if on else "Pending"},
    }


def listing(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List"}


def pod_metrics():
    """Four hours of one node of 4 GPUs, cordoned for the last. Worked out in POD_METRICS_BUCKETS."""

    def one(name, gpus, created, bound, gone):
        labels = {"namespace": "team", "pod": name, "uid": name}
        request = {"metric": "kube_pod_container_resource_requests", "container": "main", "resource": "nvidia_com_gpu"}
        return (
            series(epoch(created), created, gone, "kube_pod_created", **labels)
            + series(gpus, created, bound, **request, **labels)
            + series(gpus, bound, gone, **request, **labels, node="n1")
            + series(1, bound, gone, "kube_pod_info", **labels, node="n1")
        )

    return (
        series(4, 0, 4, "kube_node_status_capacity", node="n1", resource="nvidia_com_gpu")
        + series(lambda minute: int(minute >= 180), 0, 4, "kube_node_spec_unschedulable", node="n1")
        + one("first", 3, 0, 0, 2)
        + one("second", 2, 1, 2, 4)
        + series(
            lambda minute: int(minute >= 120),
            1,
            4,
            "kube_pod_status_phase",
            namespace="team",
            pod="second",
            uid="second",
            phase="Succeeded",
        )
    )


POD_METRICS_BUCKETS = {"unmeasured": 8, "fragmented": 1, "no_demand": 3, "down": 4}
