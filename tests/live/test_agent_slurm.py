"""The agent beside real Slurm and real cgroups. Only the GPUs are fake."""

import json
import sys

import pytest
from servers import wait_for

from agents import UTIL
from support import by

CPU = "unidle_agent_job_cpu_seconds_total"
STRAYS = "unidle_agent_unattributed_processes"


@pytest.fixture
def site(slurm_with_cgroups):
    with slurm_with_cgroups.network():
        yield slurm_with_cgroups
    slurm_with_cgroups.cancel_all()


def test_jobs_are_told_apart_by_cgroup_whatever_they_claim(site):
    idle = site.submit("use-gpu 0")
    liar = site.submit(
        f"""own=/sys/fs/cgroup/devices$(grep devices /proc/self/cgroup | cut -d: -f3)
        mkdir -p $own/slurm_gpu1/uid_0/job_{idle} && echo $$ >$own/slurm_gpu1/uid_0/job_{idle}/cgroup.procs
        SLURM_JOB_ID={idle} SLURM_JOBID={idle} use-gpu 90"""
    )
    wide = site.submit("srun use-gpu 40", "-w gpu2 --gres=gpu:2")
    with site.agent("gpu1") as first, site.agent("gpu2") as second:
        first.until(lambda page: page.rows(UTIL, "hpc_job") == [("", 0), ("", 0), (idle, 0), (liar, 90)])
        sms = "DCGM_FI_PROF_SM_ACTIVE"
        page = second.until(lambda page: page.rows(sms, "hpc_job") == [("", 0), ("", 0), (wide, 0.4), (wide, 0.4)])
        assert (set(page.by(CPU, "hpc_job")), set(page.by(STRAYS).values())) == ({wide}, {0})
        site(f"scancel {wide}")
        second.until(lambda page: page.rows(UTIL, "hpc_job") == [("", 0)] * 4 and not page.rows(CPU))


def test_a_job_with_no_gpu_process_has_its_gpu_and_its_cpu_time(site):
    spinning = site.submit(f"{sys.executable} -c 'import time\nwhile time.process_time() < 1: pass'; sleep 3600")
    sleeping = site.submit("sleep 3600", "-w gpu1")
    # With no privilege, as under systemd.
    with site.agent("gpu1", under=["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]) as agent:
        page = agent.until(lambda page: page.by(CPU, "hpc_job").get(spinning, 0) > 0.9 and len(page.rows(CPU)) == 2)
    assert page.by(CPU, "hpc_job")[sleeping] < 0.5
    (index,) = (gpu for gpu, job in page.holders() if job == spinning)
    assert (len(page.holders()), f"(IDX:{index})" in site(f"scontrol -d show job {spinning}")) == (1, True)


def test_an_array_task_has_its_raw_number_and_a_process_outside_slurm_has_none(site):
    array = site.submit("use-gpu 50", "-w gpu1 --gres=gpu:1 --array=3-4")
    outside = {"GPUS": "3", "SLURMD_NODENAME": "gpu1", "SLURM_JOB_ID": array}
    # As in a container, the agent starts in a cgroup namespace that is not the node's.
    with site.daemon("use-gpu", 70, env=outside), site.agent("gpu1", under=["unshare", "--cgroup"]) as agent:
        page = agent.until(lambda page: sorted(page.by(UTIL).values()) == [0, 50, 50, 70])
    assert sorted(job for _, job in page.holders()) == sorted(site("squeue -h -o %A").split())
    assert page.by(STRAYS) == {"0": 0, "1": 0, "2": 0, "3": 1}


def test_the_ledger_from_files_and_from_prometheus(site):
    with site.agent("gpu1", "--output=files") as agent, site.prometheus(agent) as url:
        wait_for(lambda: "DCGM" in site(f"curl -s {url}/api/v1/label/__name__/values"), "the first scrape", every=0.5)
        busy = site.submit("use-gpu 100 sleep 12", "-w gpu1 --gres=gpu:2")
        idle = site.submit("use-gpu 0 sleep 12", "-w gpu1 --gres=gpu:1")
        done = f"sacct -nX -j {busy},{idle} -o state"
        wait_for(lambda: site(done).split() == ["COMPLETED"] * 2, "the jobs' end", every=1)
        for source in ("files", f"--prometheus {url} --step 1s"):
            for job, gpus, bucket in ((busy, 2, "working"), (idle, 1, "idle")):
                report = json.loads(site(f"unidle audit --slurm --from 10m {source} --job {job} --json"))
                held = by(report, "user")["root"]
                assert held == pytest.approx(gpus * int(site(f"sacct -nX -j {job} -o elapsedraw")) / 3600, abs=1e-4)
                assert by(report, "user", bucket)["root"] > 0.6 * held, report["gpu_hours"]
                assert by(report, "user", {"working": "idle", "idle": "working"}[bucket])["root"] < 0.2 * held
