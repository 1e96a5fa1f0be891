"""Runs `unidle agent` on a made-up node: a fake NVML, and a tree that stands for /proc, /sys and /var."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import urllib.request
import uuid
from pathlib import Path

import jobs
from jobs import until
from support import UNIDLE

A100 = jobs.A100 | {"celsius": 40, "uncorrected": 0}
H100 = jobs.H100 | {"celsius": 40, "uncorrected": 0, "gpm1": 0}
UTIL = "DCGM_FI_DEV_GPU_UTIL"
CONTROLLERS = ("freezer", "cpuacct", "devices", "memory")


def nvml_text(gpus, host="n1", **whole):
    """A value that is a list gives a line for each item."""
    readings = {"count": len(gpus), "driver": "580.65.06"} | whole
    for index, gpu in enumerate(gpus):
        own = {"uuid": f"GPU-{host}-{index}", "minor": index, "pci": f"00000000:{index + 16:02X}:00.0"} | gpu
        readings |= {f"{index}.{key}": value for key, value in own.items()}
    return "".join(
        f"{key} {item}\n"
        for key, value in readings.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    )


def mig(*instances, card=H100):
    """A card in MIG mode. Each instance is (id, profile, readings)."""
    gpu = card | {"mig": 1, "util": None}
    for slot, (number, profile, readings) in enumerate(instances):
        own = {"id": number, "name": f"{card['name']} MIG {profile}", "uuid": f"MIG-{number}-{slot}"}
        gpu |= {f"{slot}.{key}": value for key, value in (own | {"total": 10 << 30, "used": 0} | readings).items()}
    return gpu


def replace(path, text):
    """So that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name(".next").write_text(text)
    path.with_name(".next").replace(path)


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Metrics:
    def __init__(self, text):
        self.text = text
        self.series = [
            (name, {k: json.loads(v) for k, v in re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)}, float(value))
            for name, labels, value in re.findall(r"^(\w+)\{(.*)\} (\S+)", text, re.MULTILINE)
        ]

    def rows(self, metric, *names):
        """For each series, the named labels and then the value."""
        return sorted(
            (*(labels.get(name, "") for name in names), value) for name, labels, value in self.series if name == metric
        )

    def by(self, metric, label="gpu"):
        rows = self.rows(metric, label)
        assert len(dict(rows)) == len(rows), rows
        return dict(rows)

    def one(self, metric):
        return self.by("unidle_agent_" + metric, "Hostname").popitem()[1]

    def up(self):
        """The GPUs that have readings, as a string of their indexes."""
        return "".join(self.by("unidle_agent_gpu_info"))

    def holders(self, metric="DCGM_FI_DEV_FB_USED"):
        rows = self.rows(metric, "gpu", "hpc_job", "pod")
        return [(int(gpu), job or pod) for gpu, job, pod, _ in rows if job or pod]


class Agent:
    def __init__(self, process, log):
        self.process = process
        self.log = log

    @property
    def address(self):
        def logged():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"http://(\S+)/metrics", self.log.read_text())

        return until(logged)[1]

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.address}{path}", timeout=60) as reply:
            return reply.read().decode()

    def until(self, condition):
        """The first page for which it holds."""
        seen = []

        def holds():
            seen[:] = [Metrics(self.get("/metrics"))]
            return condition(seen[0])

        try:
            until(holds)
        except AssertionError as error:
            raise AssertionError(self.log.read_text() + "".join(page.text[-5000:] for page in seen)) from error
        return seen[0]

    def after(self, samples=2):
        """The page once that many more samples have read a GPU."""
        times = set()
        stamp = "unidle_agent_last_sample_timestamp_seconds"
        return self.until(lambda page: times.update(page.rows(stamp)) or len(times) > samples)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()


class Node(contextlib.ExitStack):
    def __init__(self, folder, name="n1"):
        super().__init__()
        self.folder = folder
        self.name = name
        self.root = folder / "root"
        self.root.mkdir(parents=True)
        self.env = os.environ | {
            "LD_LIBRARY_PATH": str(UNIDLE.parent / "fake_nvml"),
            "FAKE_NVML": str(folder / "nvml"),
        }
        self.version = 2
        self.started = 0
        self.write("sys/fs/cgroup/cgroup.controllers", "cpu\n")
        self.gpus(A100)

    def use_v1(self):
        self.version = 1
        (self.root / "sys/fs/cgroup/cgroup.controllers").unlink()

    def write(self, path, text):
        replace(self.root / path.lstrip("/"), text)

    def gpus(self, *gpus, **whole):
        replace(self.folder / "nvml", nvml_text(gpus, self.name, **whole))

    def cgroup(self, path, cpu_s=0, populated=True):
        if self.version == 2:
            self.write(f"sys/fs/cgroup{path}/cpu.stat", f"usage_usec {round(cpu_s * 1e6)}\nuser_usec 1\n")
            self.write(f"sys/fs/cgroup{path}/cgroup.events", f"populated {int(populated)}\nfrozen 0\n")
            return
        self.write(f"sys/fs/cgroup/cpuacct{path}/cpuacct.usage", f"{round(cpu_s * 1e9)}\n")
        for controller in CONTROLLERS:
            self.write(f"sys/fs/cgroup/{controller}{path}/step_0/cgroup.procs", "5\n" * populated)

    def process(self, pid, path):
        (self.root / f"sys/fs/cgroup{'/cpuacct' * (self.version == 1)}{path}").mkdir(parents=True, exist_ok=True)
        v1 = f"4:freezer:{path}\n3:cpu,cpuacct:{path}\n2:pids:/\n1:name=systemd:/system.slice/daemon.service\n0::/\n"
        self.write(f"proc/{pid}/cgroup", v1 if self.version == 1 else f"0::{path}\n")

    def job(self, number, *pids, **state):
        """Returns its cgroup."""
        path = f"{'/slurm/uid_1000' if self.version == 1 else '/system.slice/slurmstepd.scope'}/job_{number}"
        self.cgroup(path, **state)
        for pid in pids:
            self.process(pid, path + "/step_0/user/task_0")
        return path

    def pod(self, name, *pids, container="main", layout="/kubepods/burstable/pod{uid}/{id}", **state):
        """In the namespace `team`. Returns its container's cgroup."""
        identity = hashlib.sha256(f"{name}/{container}".encode()).hexdigest()
        path = layout.format(uid=uid_of(name), uid_=uid_of(name).replace("-", "_"), id=identity)
        self.cgroup(path.rpartition("/")[0], **state)
        self.cgroup(path, **state)
        self.write(f"var/log/pods/team_{name}_{uid_of(name)}/{container}/0.log", "")
        self.write(f"var/log/containers/{name}_team_{container}-{identity}.log", "")
        for pid in pids:
            self.process(pid, path)
        return path

    def grants(self, *grants, folder="var/lib/kubelet", resource="nvidia.com/gpu"):
        """Each is (pod, container, device ids)."""
        entries = [
            {"PodUID": uid_of(pod), "ContainerName": container, "ResourceName": resource, "DeviceIDs": ids}
            for pod, container, ids in grants
        ]
        checkpoint = {"Data": {"PodDeviceEntries": entries or None, "RegisteredDevices": {}}, "Checksum": 1}
        self.write(f"{folder}/device-plugins/kubelet_internal_checkpoint", json.dumps(checkpoint))

    def end(self, cgroup):
        shutil.rmtree(self.root / f"sys/fs/cgroup{cgroup}")

    def command(self, *flags, **options):
        named = {"root": self.root, "hostname": self.name, "interval": "0.2s"} | options
        return [UNIDLE, "agent", *(f"--{k}={v}" for k, v in named.items() if v is not None), *map(str, flags)]

    def once(self, *flags):
        result = subprocess.run(
            self.command("--once", *flags), env=self.env, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stderr
        return Metrics(result.stdout)

    def start(self, *flags, before=None, **options):
        self.started += 1
        log = self.folder / f"agent{self.started}.log"
        with log.open("w") as output:
            command = self.command(*flags, **({"listen": 0, "window": "0.2s"} | options))
            process = subprocess.Popen(command, env=self.env, stdout=output, stderr=output, preexec_fn=before)
        self.callback(process.wait)
        self.callback(process.kill)
        return Agent(process, log)


def uid_of(pod):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, pod))
