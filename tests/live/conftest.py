import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from browsers import chromium
from gpu_cluster import gpu_cluster
from imaging import Imaging
from kube.cluster import Cluster, prepare
from kube.control_plane import ControlPlane
from servers import TOOLS, running, wait_for
from training import Script

from agents import children
from support import UNIDLE, unavailable


@pytest.fixture(scope="module")
def slurm():
    """Runs a command line inside a private Slurm cluster of two nodes."""
    if os.geteuid() != 0 or not (TOOLS / "servers/usr/bin/sacct").exists():
        unavailable("Slurm needs root, and the packages that scripts/test unpacks")
    isolate = ["unshare", "--mount", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*isolate, "true"], check=False).returncode != 0:
        unavailable("this machine does not allow private namespaces")
    # The path holds Unix sockets, so it must be short, and other users must be able to reach them.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        state = Path(name)
        state.chmod(0o755)
        shutil.copy(UNIDLE, state / "unidle")
        with running(
            state, *isolate, Path(__file__).with_name("slurm_cluster.sh"), TOOLS / "servers", state
        ) as cluster:
            wait_for(lambda: (state / "ready").exists() or cluster.poll() is not None, "Slurm's start")
            assert cluster.poll() is None, (state / "unshare.log").read_text()[-3000:]

            def run(line):
                enter = [
                    "nsenter",
                    "--target",
                    str(cluster.pid),
                    "--mount",
                    "--net",
                    "--uts",
                    "bash",
                    "-ec",
                    f"cd {state}; {line}",
                ]
                environment = {"PATH": f"{state}:/usr/bin:/usr/sbin:/bin", "SLURM_CONF": str(state / "slurm.conf")}
                result = subprocess.run(
                    enter, env=environment, capture_output=True, text=True, timeout=300, check=False
                )
                assert result.returncode == 0, result.stderr
                return result.stdout

            run.folder, run.init = state, children(cluster.pid)[0]
            yield run


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture(scope="module")
def slurm_with_cgroups():
    """A GpuCluster: the same two nodes, with real cgroups, fake GPUs that jobs can use, and room for daemons."""
    with gpu_cluster() as started:
        yield started


@pytest.fixture
def imaging(run):
    return Imaging(run)


@pytest.fixture
def script(run):
    return Script(run)


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        prepare(plane)
        yield plane


@pytest.fixture(scope="module")
def controllers(control_plane):
    """kube-controller-manager, for one file only, since other tests play its part."""
    with control_plane.controller_manager():
        yield


@pytest.fixture
def cluster(control_plane, tmp_path):
    """An empty cluster. At the end, no node may be overfilled, and no scheduler may have died or lacked a right."""
    with Cluster(control_plane, tmp_path) as empty:
        yield empty


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and isinstance(used := (item.funcargs or {}).get("cluster"), Cluster):
        report.sections += [
            (f"log of {each.log.parent.name}", each.log.read_text()[-6000:]) for each in used.schedulers
        ]
