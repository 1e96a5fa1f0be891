"""Jobs that real Slurm preempts, times out, cancels and requeues. Those that save themselves run as `nobody`."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from imaging import CRIU, require_criu
from servers import AS_NOBODY, TOOLS, wait_for

from plans import SMALL
from stopping import PYTHON, SAVER, words
from support import ROOT, unavailable

SAVES = f"unidle run --quiet --checkpoint-signal USR1 --checkpoint-wait 30s -- {PYTHON} job.py USR1 0"
STEPS = 300
TRAINING = [str(TOOLS / "torch/bin/python"), str(ROOT / "scripts/lib/resumed.py"), "cpu", str(STEPS), "2"]
PREEMPTION = """PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SlurmctldParameters=preempt_send_user_signal
PartitionName=urgent Nodes=ALL PriorityTier=10 State=UP
"""


class Site:
    def __init__(self, slurm, folder):
        self.slurm, self.folder = slurm, folder
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "job.py").write_text(SAVER)

    def __call__(self, line):
        return self.slurm(f"cd {self.folder}; {line}").strip()

    def submit(self, script, options="", user=AS_NOBODY):
        return self(
            f"{user} sbatch --parsable --requeue --open-mode=append -o log {options} --wrap {shlex.quote(script)}"
        )

    def notes(self, suffix="0"):
        return words(self.folder / f"notes{suffix}")

    def ready(self, *suffixes):
        wait_for(lambda: all("ready" in self.notes(suffix) for suffix in suffixes or "0"), "the job's start")

    def show(self, job, field):
        return self(f"squeue -h -t all -j {job} -O {field}:0")

    def log(self):
        return "".join(path.read_text() for path in [*self.folder.glob("log"), *self.folder.glob("slurm-*.out")])

    def ends(self, job):
        """Returns its last state and how often it was requeued. Slurm would hold a requeued job back for two minutes."""

        def state():
            now = self.show(job, "State")
            if now == "PENDING":
                self(f"sleep 1; scontrol release {job} && scontrol update JobId={job} StartTime=now || true")
            return now not in ("PENDING", "RUNNING", "COMPLETING", "REQUEUED") and now

        return wait_for(state, "the job's end", 90, 0.3), int(self.show(job, "RestartCnt"))


@pytest.fixture(scope="module")
def state(slurm):
    folder = Path(slurm("pwd").strip())
    settings = (folder / "slurm.conf").read_text().replace("MaxTime=60", "MaxTime=60 GraceTime=60")
    (folder / "slurm.conf").write_text(settings + PREEMPTION)
    slurm("sacctmgr -i add account lab; sacctmgr -i add user nobody account=lab; scontrol reconfigure")
    return folder


@pytest.fixture
def site(slurm, state, tmp_path):
    yield Site(slurm, state / tmp_path.name)
    slurm("scancel --user nobody; scancel --user root")
    wait_for(lambda: not slurm("squeue -h"), "the end of every job")


@pytest.fixture(scope="module")
def undisturbed():
    if not Path(TRAINING[0]).exists():
        unavailable("PyTorch is not installed; scripts/test takes it from conda-forge")
    return subprocess.run(TRAINING, capture_output=True, text=True, check=True).stdout


def test_training_that_is_stopped_three_times_ends_with_the_same_weights(imaging, undisturbed):
    imaging.job = TRAINING
    for _ in range(3):
        imaging.saved()
    assert imaging.start().wait(120) == 0
    assert imaging.out.read_text() == undisturbed


@pytest.mark.parametrize("way", ["--criu --checkpoint-dir images", "--checkpoint-signal USR1 --env SAVE_FILE=state.pt"])
def test_submitted_training_that_is_preempted_ends_with_the_same_weights(site, undisturbed, way):
    require_criu()
    (site.folder / "config.json").write_text(json.dumps(SMALL))
    plan = "unidle plan config.json --tokens 1M --gpu a100 --gpus 1 --json"
    flags = f"--target slurm --memory 8G --cpus 2 --env UNIDLE_CRIU={CRIU} {way} --apply --json"
    job = json.loads(site(f"{plan} | unidle submit - {flags} -- {shlex.join(TRAINING)}"))["id"]
    wait_for(lambda: "step 5" in site.log(), "the first steps")
    urgent = site.submit("touch urgent", "-p urgent -w gpu1 --gres=gpu:4", user="")
    assert (site.ends(urgent), site.ends(job)) == (("COMPLETED", 0), ("COMPLETED", 1)), site.log()
    assert "".join(re.findall(r"^(?:step|weights) .*\n", site.log(), re.M)) == undisturbed
    assert site.log().index("is requeued") < site.log().index(f"step {STEPS - 1}")


def test_a_job_is_saved_and_requeued_before_its_time_limit(site):
    job = site.submit(f"[ -e notes0 ] || sleep 44; exec {SAVES}", "-t 1")
    site.ready()
    assert (site.ends(job), site.notes()) == (("COMPLETED", 1), ["ready", "signal", "saved", "resumed"]), site.log()
    assert "the time limit is" in site.log()


def test_no_task_leaves_before_the_slowest_has_saved(site):
    job = site.submit(f"SAVE_S1=3 srun --kill-on-bad-exit=1 {SAVES}", "-N 2")
    site.ready("0", "1")
    site(f"scancel --signal=URG {job}")
    assert site.ends(job) == ("COMPLETED", 1), site.log()
    assert site.notes("0") == site.notes("1") == ["ready", "signal", "saved", "resumed"]
    assert (site.log().count("is requeued"), list(site.folder.glob(".unidle-saved*"))) == (1, [])


def test_a_cancelled_job_saves_and_stays_cancelled(site):
    job = site.submit("exec " + SAVES.replace("USR1", "TERM"))
    site.ready()
    site(f"scancel {job}")
    assert (site.ends(job), site.notes()) == (("CANCELLED", 0), ["ready", "signal", "saved"])
    assert "left to Slurm" in site.log()


def test_one_task_of_an_array_is_requeued_alone(site):
    job = site.submit(f"exec {SAVES}", "--array=1-2")
    site.ready("01", "02")
    site(f"scancel --batch --signal=URG {job}_2")
    assert (site.ends(f"{job}_2"), site.show(f"{job}_1", "RestartCnt")) == (("COMPLETED", 1), "0")
    assert site.notes("01") == ["ready"]


@pytest.mark.parametrize(
    ("flags", "options", "reason"),
    [
        ("--max-requeues 0", "", "--max-requeues is 0"),
        ("", "--no-requeue", "could not be requeued, so submit it again"),
    ],
)
def test_a_job_that_may_not_be_requeued_fails_and_says_why(site, flags, options, reason):
    job = site.submit("exec " + SAVES.replace("--quiet", flags), options)
    site.ready()
    site(f"scancel --batch --signal=URG {job}")
    assert (site.ends(job), site.notes()[-1], reason in site.log()) == (("FAILED", 0), "saved", True)
