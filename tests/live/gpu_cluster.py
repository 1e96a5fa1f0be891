"""Real Slurm with real cgroups and fake GPUs, in namespaces of its own, where daemons can run beside it."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from servers import TOOLS, program, request, running, wait_for

from agents import A100, H100, Agent, children, nvml_text
from support import UNIDLE, unavailable

CLONE_NEWNET = 0x40000000
NODES = {"gpu1": A100, "gpu2": H100}
# A job's list of devices names its GPUs only where all else is denied by default.
DEVICES = ["c *:* m", "c 1:* rwm", "c 5:* rwm", "c 136:* rwm", *(f"c 195:{minor} rwm" for minor in range(4))]
USE_GPU = """#!/bin/sh
# use-gpu PERCENT [COMMAND...]: runs the command, or sleeps, as a process on each GPU of the job, or of $GPUS.
for gpu in $(echo "${GPUS:-${SLURM_STEP_GPUS:-$SLURM_JOB_GPUS}}" | tr , ' '); do
  echo "$gpu.job $$ $1" >>"$(dirname "$0")/nvml-$SLURMD_NODENAME"
done
shift
[ $# -gt 0 ] || set -- sleep 3600
exec "$@"
"""


class GpuCluster:
    """Two nodes of four GPUs: gpu1 has A100s, and gpu2 H100s. `folder` is where commands run, and is on their PATH."""

    def __init__(self, folder, init):
        self.folder = folder
        self.init = init
        self.env = {"PATH": f"{folder}:/usr/bin:/usr/sbin:/bin", "SLURM_CONF": str(folder / "slurm.conf")}
        self.enter = ["nsenter", f"--target={init}", "--mount", "--net", "--uts", "--pid", "--cgroup", f"--wd={folder}"]
        self.started = 0

    def __call__(self, line):
        """Runs a shell line inside, and returns what it printed."""
        command = [*self.enter, "bash", "-ec", f"cd {self.folder}; {line}"]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def submit(self, line, options="-w gpu1 --gres=gpu:1"):
        """Returns the job's number. In `line`, which is a shell script, `use-gpu PERCENT` puts a process on its GPUs."""
        self.started += 1
        (self.folder / f"job{self.started}.sh").write_text(f"#!/bin/bash\n{line}\n")
        return self(f"sbatch --parsable {options} job{self.started}.sh").strip()

    @contextlib.contextmanager
    def daemon(self, *command, env=None):
        """Keeps a program running inside. Yields it with a `log`, and with a `stop` that waits for its end."""
        self.started += 1
        log = self.folder / f"{Path(command[0]).name}{self.started}.log"
        with log.open("w") as output:
            words = [*self.enter, *map(str, command)]
            process = subprocess.Popen(
                words, env=self.env | (env or {}), stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

        def stop(how=signal.SIGTERM):
            # nsenter passes no signal on to the child that it makes.
            wait_for(lambda: process.poll() is not None or children(process.pid), "the daemon's start")
            with contextlib.suppress(OSError):
                for child in children(process.pid) if process.poll() is None else []:
                    os.kill(child, how)
            return process.wait(60)

        process.log, process.stop = log, stop
        try:
            yield process
        finally:
            stop(signal.SIGKILL)

    @contextlib.contextmanager
    def network(self):
        """Meanwhile, the loopback of this thread, and of the programs that it starts, is the cluster's."""
        libc = ctypes.CDLL(None, use_errno=True)
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self.init}/ns/net") as inside:
            assert libc.setns(inside.fileno(), CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
            try:
                yield
            finally:
                assert libc.setns(own.fileno(), CLONE_NEWNET) == 0

    @contextlib.contextmanager
    def agent(self, node, *flags, port=0, under=()):
        """Yields an Agent, whose pages can be had within `network`. `agent.process.stop()` ends it."""
        command = ["unidle", "agent", f"--hostname={node}", f"--listen={port}", "--interval=0.25s", "--window=1s"]
        env = {"LD_LIBRARY_PATH": str(self.folder), "FAKE_NVML": str(self.folder / f"nvml-{node}")}
        with self.daemon(*under, *command, *flags, env=env) as process:
            yield Agent(process, process.log)

    @contextlib.contextmanager
    def prometheus(self, *agents, port=9090):
        """Scrapes them twice a second. Yields its URL."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        targets = [agent.address for agent in agents]
        scrape = f"{{job_name: agents, scrape_interval: 500ms, static_configs: [{{targets: {targets}}}]}}"
        (folder / "prometheus.yml").write_text(f"scrape_configs: [{scrape}]\n")
        options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
        with self.daemon(program("prometheus"), *options, f"--web.listen-address=127.0.0.1:{port}"):
            with self.network():
                wait_for(lambda: request(f"http://127.0.0.1:{port}/-/ready"), "Prometheus' start")
            yield f"http://127.0.0.1:{port}"

    def cancel_all(self):
        self("scancel --partition gpu")
        wait_for(lambda: not self("squeue -h"), "the end of all jobs", every=0.3)


def own_cgroups():
    """The folder of this process's cgroup in each v1 hierarchy that Slurm needs."""
    folders = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, hierarchy, path = line.split(":", 2)
        if {"freezer", "cpuacct", "memory", "devices"} & set(hierarchy.split(",")):
            folders[hierarchy] = Path(f"/sys/fs/cgroup/{hierarchy}{path}")
    if len(folders) < 4 or not all(os.access(folder, os.W_OK) for folder in folders.values()):
        pytest.skip("this kernel offers no writable cgroup v1, which no script can install")
    return folders


def remove_cgroup(top):
    def is_removed():
        for folder, _, _ in os.walk(top, topdown=False):
            # A frozen process cannot die.
            if (state := Path(folder, "freezer.state")).exists():
                state.write_text("THAWED")
            os.rmdir(folder)
        return True

    wait_for(is_removed, f"the removal of {top}")


@contextlib.contextmanager
def gpu_cluster():
    if os.geteuid() != 0 or not (TOOLS / "servers/usr/bin/sacct").exists():
        unavailable("Slurm needs root, and the packages that scripts/test unpacks")
    isolate = ["unshare", "--mount", "--net", "--uts", "--pid", "--cgroup", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*isolate, "true"], check=False).returncode != 0:
        unavailable("this machine does not allow private namespaces")
    with contextlib.ExitStack() as stack:
        # The path holds Unix sockets, so it must be short, and other users must be able to use it.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o1777)
        shutil.copy(UNIDLE, folder)
        shutil.copy(UNIDLE.parent / "fake_nvml/libnvidia-ml.so.1", folder)
        (folder / "use-gpu").write_text(USE_GPU)
        (folder / "use-gpu").chmod(0o755)
        for node, gpu in NODES.items():
            (folder / f"nvml-{node}").write_text(nvml_text([gpu] * 4, node))
            (folder / f"nvml-{node}").chmod(0o666)
        cgroups = {hierarchy: own / f"unidle-{folder.name}" for hierarchy, own in own_cgroups().items()}
        for cgroup in cgroups.values():
            cgroup.mkdir()
            stack.callback(remove_cgroup, cgroup)
        (cgroups["devices"] / "devices.deny").write_text("a")
        for rule in DEVICES:
            (cgroups["devices"] / "devices.allow").write_text(rule)
        join = "".join(f"echo $$ >'{cgroup}/cgroup.procs'; " for cgroup in cgroups.values()) + 'exec "$@"'
        script = [Path(__file__).with_name("slurm_cluster.sh"), TOOLS / "servers", folder, *cgroups]
        outer = stack.enter_context(running(folder, "sh", "-ec", join, "sh", *isolate, *script))
        wait_for(lambda: (folder / "ready").exists() or outer.poll() is not None, "Slurm's start")
        assert outer.poll() is None, (folder / "sh.log").read_text()[-3000:]
        yield GpuCluster(folder, children(outer.pid)[0])
