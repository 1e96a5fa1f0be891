"""`unidle reclaim` against real Slurm and Prometheus."""

import os
import re
import shlex
import signal
from datetime import datetime
from pathlib import Path

import pytest
from reclaiming import RECLAIMED, WARNED, Reclaimer, background, watched_world
from servers import AS_NOBODY, wait_for

from stopping import PYTHON, SAVER, words
from support import near


class Site:
    def __init__(self, shell, world, folder):
        self.shell = shell
        self.world = world
        self.folder = folder

    def show(self, job, field):
        return self.shell(f"squeue -h -t all -j {job} -O {field}:0").rstrip("\n")

    def submit(self, options, script="sleep 600"):
        line = f"{AS_NOBODY} sbatch --parsable -o /dev/null {options} --wrap {shlex.quote(script)}"
        return self.shell(line).strip()

    def seats(self, raw):
        """Waits for the job to run, and returns the node and index of each of its GPUs."""

        def record():
            records = ("\n" + self.shell("scontrol -do show job")).split("\nJobId=")
            return next((each for each in records if each.startswith(f"{raw} ") and "=RUNNING" in each), None)

        found = re.findall(r" Nodes=(\S+) CPU_IDs=\S+ Mem=\S+ GRES=\S+IDX:(\d)", wait_for(record, f"job {raw}'s start"))
        return [
            (node, int(index)) for nodes, index in found for node in (["gpu1", "gpu2"] if "[" in nodes else [nodes])
        ]

    def use(self, raw, *percents, cores=0, labelled=True):
        """What the agents say of a job with one GPU on each of its nodes."""
        for (node, index), percent in zip(self.seats(raw), percents, strict=True):
            self.world.gpu(node, index, percent, *([{"hpc_job": raw}] if labelled else []))
            if cores is not None:
                self.world.cpu(cores, Hostname=node, hpc_job=raw)
        return raw

    def start(self, options="", percent=0, **usage):
        return self.use(self.submit(f"--gres=gpu:1 {options}"), percent, **usage)

    def running(self):
        return set(self.shell("squeue -h -r -t running,suspended -o %i").split())

    def wrap(self, reclaim, name, script):
        """Puts a script in the place of one of Slurm's commands, which it can call as `real`."""
        (self.folder / "bin").mkdir(exist_ok=True)
        path = self.folder / "bin" / name
        path.write_text(f'#!/bin/bash\nreal() {{ /usr/bin/{name} "$@"; }}\n{script}\n')
        path.chmod(0o755)
        reclaim.environment = f"PATH={path.parent}:$PATH"
        return path


@pytest.fixture(scope="module")
def world(slurm, tmp_path_factory):
    slurm("sacctmgr -i add account lab; sacctmgr -i add user nobody account=lab")
    with watched_world(slurm, tmp_path_factory.mktemp("world"), ["gpu1", "gpu2"]) as made:
        yield made


@pytest.fixture
def site(slurm, world, tmp_path):
    world.reset()
    yield Site(slurm, world, tmp_path)
    slurm("scancel --user nobody")
    wait_for(lambda: not slurm("squeue -h"), "the end of every job")


@pytest.fixture
def reclaim(site, tmp_path):
    return Reclaimer(site.shell, tmp_path, "--slurm", "--prometheus", site.world.prometheus)


def test_only_the_idle_job_is_warned_and_then_cancelled(site, reclaim):
    idle = site.start("-J jupyter -t 30 --comment='my [own] note'")
    spared = {
        site.start(percent=80): "busy",
        site.start(cores=2): "cpu_busy",
        site.start(cores=None): "no_telemetry",
        site.start("-J vllm"): "serving",
        site.start("-J keep-me"): "exempt",
        (suspended := site.start()): "unsafe",
    }
    site.shell(f"scontrol suspend {suspended}; scontrol update JobId={idle} AdminComment=JS1:None")
    mail = ["sh", "-c", 'echo "$1|$2|$(cat)" >>"$0"', str(site.folder / "mail"), "{user}@example.org", "{subject}"]
    reclaim.rules |= {
        "exempt": [{"names": "keep-*"}],
        "webhook": site.world.webhook,
        "mail_command": mail,
        "grace": "4s",
    }

    reclaim.until(spared | {idle: "warn"})
    status, text = reclaim.run()
    assert (status, "Would warn" in text, "nobody was warned" in text) == (0, True, True)
    assert (site.show(idle, "Comment"), site.world.hooks(), reclaim.journal.exists()) == ("my [own] note", [], False)

    reclaim.until({idle: "warn"}, "--apply")
    assert re.fullmatch(
        r"my \[own\] note \[unidle: .* cancelled after .*unidle:snooze=8h\]", site.show(idle, "Comment")
    )
    assert site.show(idle, "admin_comment") == "JS1:None"
    reclaim.reclaim(idle)
    assert (site.running(), reclaim.touched()) == (set(spared), {idle})
    assert reclaim.steps(idle) == ["warning", *["delivered"] * 3, "warned", "stopping", "reclaimed"]
    assert [(hook["event"], hook["job"], hook["user"]) for hook in site.world.hooks()] == [
        ("warning", idle, "nobody"),
        ("reclaimed", idle, "nobody"),
    ]
    assert (
        (site.folder / "mail")
        .read_text()
        .startswith(f"nobody@example.org|Idle GPUs: {idle} will be cancelled|The GPUs")
    )

    history = reclaim.history()
    steps = {entry["step"]: entry for entry in history["steps"]}
    moments = {name: datetime.fromisoformat(entry["time"]).timestamp() for name, entry in steps.items()}
    assert moments["stopping"] >= moments["warned"] + 4
    seen = steps["stopping"]["evidence"]
    assert (seen["method"], seen["peak_gpu_percent"], seen["peak_cpu_cores"], len(seen["gpus"])) == ("labels", 0, 0, 1)
    start = int(site.shell(f"SLURM_TIME_FORMAT=%s squeue -h -t all -j {idle} -o %S"))
    assert history["won_back"]["at_most_gpu_hours"] == near((start + 1800 - moments["reclaimed"]) / 3600, 1e-3)
    assert 7 / 3600 <= history["won_back"]["estimated_gpu_hours"] < history["won_back"]["at_most_gpu_hours"]
    print(text, reclaim.run("--history")[1])

    site.shell(f"scontrol resume {suspended}")
    reclaim.rules["idle_for"] = "8s"
    assert reclaim.look()[suspended]["reason"] == "too_young"


def test_a_job_goes_only_as_a_whole_and_an_array_task_alone(site, reclaim):
    wide = site.use(site.submit("-N2 --gres=gpu:1"), 0, 90)
    mixed = site.submit("--gres=gpu:a100:1 : --gres=gpu:h100:1")
    site.use(mixed, 0)
    second = site.use(str(int(mixed) + 1), 90)
    array = site.submit("--array=0-1 --gres=gpu:1")
    site.use(str(int(array) + 1), 90)
    site.use(array, 0)
    reclaim.reclaim(f"{array}_1")
    assert site.running() == {wide, f"{mixed}+0", f"{mixed}+1", f"{array}_0"}
    assert reclaim.touched() == {f"{array}_1"}

    site.use(wide, 0, 0)
    site.use(second, 0)
    reclaim.reclaim(wide, mixed)
    assert site.running() == {f"{array}_0"}
    assert {entry["gpus"] for entry in reclaim.history()["steps"] if entry["job"] in (wide, mixed)} == {2}


def test_a_job_with_no_label_needs_every_busy_gpu_of_its_node_explained(site, reclaim):
    unopened = site.start("-w gpu1", labelled=False)
    busy = site.start("-w gpu1", percent=90)
    sharer = site.submit("--gres=shard:1")
    wait_for(lambda: sharer in site.running(), "the shard's start")
    site.world.gpu("gpu2", 0, 60, {"hpc_job": sharer}, {"hpc_job": "9999"})
    assert reclaim.until({unopened: "warn", sharer: "busy"})[unopened]["evidence"]["method"] == "node"
    assert reclaim.look()[sharer]["gpus"] == 0.25

    site.world.gpu(*site.seats(busy)[0], 90, {"hpc_job": busy}, unattributed=1)
    assert "another job's work" in reclaim.until({unopened: "no_telemetry"})[unopened]["why"]
    reclaim.rules["trust_gpu_indexes"] = True
    assert reclaim.until({unopened: "warn"})[unopened]["evidence"]["method"] == "indexes"


def test_nothing_is_reclaimed_once_the_agent_stops_or_hangs(site, reclaim):
    jobs = [site.start("-w gpu1"), site.start("-w gpu2")]
    reclaim.bring_to("stop", *jobs)
    site.world.set(silent=["gpu1"], hung=["gpu2"])
    reclaim.rules["max_gap"] = "2s"
    reclaim.until(dict.fromkeys(jobs, "no_telemetry"))
    reclaim.apply()
    assert (site.running(), [reclaim.steps(job) for job in jobs]) == (set(jobs), [[*WARNED, "withdrawn"]] * 2)

    reclaim.flags[-1] += "/elsewhere"
    assert (reclaim.run("--apply")[0], site.running()) == (1, set(jobs))
    assert "not a Prometheus answer" in reclaim.errors


def test_the_owner_can_snooze_it_or_go_back_to_work(site, reclaim):
    snoozer, worker = site.start(), site.start("--comment=mine")
    reclaim.bring_to("stop", snoozer, worker)
    advice = re.search(r"run: (.*)\]", site.show(snoozer, "Comment"))[1]
    site.shell(f"{AS_NOBODY} {advice}")
    site.use(worker, 70)
    reclaim.until({worker: "busy"})
    site.use(worker, 0)
    reclaim.apply()
    assert (reclaim.steps(snoozer), reclaim.steps(worker)) == ([*WARNED, "snoozed"], [*WARNED, "withdrawn"])
    assert (site.running(), site.show(worker, "Comment")) == ({snoozer, worker}, "mine")

    reclaim.rules["max_snooze"] = "1s"
    reclaim.reclaim(snoozer)


def test_grace_starts_only_when_every_channel_has_the_warning(site, reclaim):
    job = site.start()
    site.world.set(webhook_status=500)
    reclaim.rules |= {"webhook": site.world.webhook, "mail_command": ["false"]}
    reclaim.until({job: "warn"})
    for _ in range(3):
        row = reclaim.apply(status=1)[job]
        assert (row["decision"], row["done"], row["due"]) == ("warn", False, None)
        site.shell("sleep 0.6")
    site.world.set(webhook_status=200)
    reclaim.rules["mail_command"] = ["sh", "-c", "kill -9 $PPID"]
    assert reclaim.run("--apply")[0] == 137
    assert (site.running(), reclaim.steps(job)) == ({job}, ["warning", "delivered", "failed", "delivered"])

    reclaim.rules["mail_command"] = ["true"]
    reclaim.reclaim(job)
    assert reclaim.steps(job)[4:] == RECLAIMED[1:]
    assert [hook["event"] for hook in site.world.hooks()] == ["warning", "reclaimed"]


def test_a_crash_or_a_scancel_that_does_nothing_neither_skips_nor_repeats(site, reclaim):
    job = site.start()
    reclaim.bring_to("stop", job)
    calls = site.folder / "calls"
    site.wrap(reclaim, "scancel", "kill -9 $PPID")
    assert (reclaim.run("--apply")[0], site.running()) == (137, {job})
    site.wrap(reclaim, "scancel", "exit 0")
    assert "still runs" in reclaim.apply(status=1)[job]["problem"]
    assert reclaim.report["won_back"]["jobs"] == 0
    site.wrap(reclaim, "scancel", f'real "$@"; echo "$@" >>{calls}; kill -9 $PPID')
    assert (reclaim.run("--apply")[0], site.running()) == (137, set())
    reclaim.apply()
    reclaim.apply()
    assert reclaim.steps(job) == [*WARNED, *["stopping", "failed"] * 2, "stopping", "reclaimed"]
    assert (calls.read_text(), reclaim.report["won_back"]["jobs"]) == (f"{job}\n", 1)


def test_it_looks_again_just_before_it_acts(site, reclaim):
    snoozer, reborn = site.start(), site.start()
    reclaim.bring_to("stop", snoozer, reborn)
    # Slurm holds a job that starts again within the second in which its credential was revoked.
    late = f"""case "$*" in
        *"-j {snoozer} "*) scontrol update JobId={snoozer} Comment=unidle:snooze ;;
        *"-j {reborn} "*) scontrol requeue {reborn}; sleep 2
            until scontrol release {reborn}; scontrol update JobId={reborn} StartTime=now; squeue -h -t running -j {reborn} | grep -q .; do sleep 0.5; done ;;
    esac >/dev/null 2>&1; real "$@" """
    wrapper = site.wrap(reclaim, "sacct", late)
    rows = reclaim.apply()
    assert (rows[snoozer]["reason"], rows[reborn]["reason"]) == ("snoozed", "changed")
    assert site.running() == {snoozer, reborn}

    wrapper.unlink()
    site.use(reborn, 0)
    reclaim.reclaim(reborn)
    assert reclaim.steps(reborn) == [*WARNED, "ended", *RECLAIMED]


def test_a_job_that_asked_for_a_signal_gets_it_and_time_to_save(site, reclaim):
    marks = site.shell("mkdir -p -m 777 marks; cd marks; pwd").strip()
    script = f'trap "echo $SLURM_JOB_ID >>{marks}/saved" USR1; while :; do sleep 0.2; done'
    site.shell(f"printf '#!/bin/sh\\n#SBATCH --signal=B:USR1@60\\n%s\\n' {shlex.quote(script)} >job.sh")
    asking = [
        site.shell(f"{AS_NOBODY} sbatch --parsable -o /dev/null --gres=gpu:1 job.sh").strip(),
        site.submit("--gres=gpu:1 --signal B:10", script),
        site.submit("--gres=gpu:1 --comment=unidle:checkpoint=B:USR1", script),
    ]
    for job in asking:
        site.use(job, 0)
    plain, fixed = site.start(), site.start("--no-requeue")
    reclaim.rules |= {"action": "requeue", "checkpoint_wait": "1h"}
    reclaim.bring_to("signal", *asking)
    reclaim.reclaim(plain)
    wait_for(lambda: sorted(site.shell(f"cat {marks}/saved || true").split()) == sorted(asking), "the saving")
    rows = reclaim.apply()
    assert ([rows[job]["reason"] for job in asking], rows[fixed]["reason"]) == (["checkpointing"] * 3, "unsafe")
    assert (site.running(), reclaim.steps(plain)) == ({*asking, fixed}, RECLAIMED)

    reclaim.rules |= {"checkpoint_wait": "1s", "max_gap": "5s"}
    reclaim.reclaim(*asking)
    assert reclaim.steps(asking[0]) == [*WARNED, "signalling", "signalled", "stopping", "reclaimed"]
    wait_for(lambda: site.show(plain, "State") == "PENDING", "the requeue")
    assert (site.show(plain, "RestartCnt"), "unidle" in site.show(plain, "Comment")) == ("1", False)


@pytest.mark.parametrize(("action", "state", "restarts"), [("requeue", "PENDING", "1"), ("cancel", "FAILED", "0")])
def test_a_job_under_unidle_run_saves_and_is_requeued_only_by_that_rule(site, reclaim, action, state, restarts):
    folder = Path(site.shell(f"mkdir -m 777 {action}; cd {action}; pwd").strip())
    (folder / "job.py").write_text(SAVER)
    script = f"srun unidle run --checkpoint-signal USR1 -- {PYTHON} job.py USR1 0"
    job = site.use(site.submit(f"--gres=gpu:1 --requeue --signal=URG@60 -D {folder}", script), 0)
    wait_for(lambda: words(folder / "notes0"), "the job's start")
    reclaim.rules |= {"action": action, "checkpoint_wait": "1h"}
    reclaim.bring_to("signal", job)
    reclaim.apply()
    wait_for(lambda: site.show(job, "State") == state, "the job's end")
    reclaim.reclaim(job)
    assert (words(folder / "notes0"), site.show(job, "RestartCnt")) == (["ready", "signal", "saved"], restarts)


def test_sessions_steps_tasks_and_components_get_their_own_signal(site, reclaim):
    terminal = site.folder / "terminal"
    trap = 'trap "echo saved" USR1; while :; do sleep 0.2; done'
    session = [*AS_NOBODY.split(), "srun", "--gres=gpu:1", "-J", "bash", "--signal=USR1", "sh", "-c", trap]
    with background(site.shell, terminal, *session):
        shell = site.use(wait_for(site.running, "the session's start").pop(), 0)
        stepless = site.start("--signal=USR1")
        mixed = site.use(site.submit("--signal=B:USR1 --gres=gpu:a100:1 : --gres=gpu:h100:1", trap), 0)
        site.use(str(int(mixed) + 1), 0)
        array = site.submit("--signal=B:USR1 --array=0-1 --gres=gpu:1")
        site.use(str(int(array) + 1), 90)
        site.use(array, 0)
        reclaim.rules |= {"checkpoint_wait": "1s", "max_gap": "5s"}
        reclaim.reclaim(shell, stepless, mixed, f"{array}_1")
        assert re.search(r"unidle: The GPUs of .* will be cancelled.*\nsaved", terminal.read_text(), re.DOTALL)
    assert site.running() == {f"{array}_0"}
    for job in (shell, stepless, mixed):
        assert reclaim.steps(job)[-4:] == ["signalling", "signalled", "stopping", "reclaimed"]
    assert reclaim.steps(f"{array}_1")[-2:] == ["signalled", "reclaimed"]


def test_only_as_many_go_as_the_waiting_job_needs_and_the_cap_allows(site, reclaim):
    jobs = [site.start("-w gpu1") for _ in range(4)]
    elsewhere = site.start("-w gpu2")
    site.submit("--gres=gpu:a100:4 --hold")
    reclaim.rules |= {"only_when_waiting": True, "max_actions": 1}
    reclaim.until(dict.fromkeys([*jobs, elsewhere], "nobody_waits"), "--apply")
    assert reclaim.touched() == set()

    waiter = site.submit("--gres=gpu:a100:2")
    reclaim.until(dict.fromkeys(jobs, "warn"), "--apply")
    reclaim.until({jobs[0]: "stop", jobs[3]: "capped"})
    reclaim.rules["max_actions"] = 20
    reclaim.until({jobs[1]: "stop", jobs[3]: "nobody_waits"})
    reclaim.apply()
    wait_for(lambda: waiter in site.running(), "the waiting job's start")
    reclaim.apply()
    assert site.running() == {*jobs[2:], elsewhere, waiter}


def test_a_comment_cannot_pose_as_another_job(site, reclaim):
    victim = site.start("-J interactive", percent=90)
    forged = f'x\nJobId={victim} JobName=y\n   JobState=RUNNING|a|b\n"$(touch pwned)"'
    odd = site.start(f"--comment={shlex.quote(forged)} -J 'a|b ü'")
    reclaim.bring_to("stop", odd)
    assert site.show(odd, "Comment").startswith(forged + " [unidle: ")
    reclaim.reclaim(odd)
    assert site.running() == {victim}


def test_no_name_or_comment_keeps_jobs_from_being_judged(site, reclaim):
    victim = site.start(percent=90)
    forged = f"x\nJobId=0{victim} JobName=y\n   JobState=RUNNING StartTime=1700000000 NodeList=gpu1"
    odd = site.start(f"--comment={shlex.quote(forged)} -J 'convert File=/data/a'")
    reclaim.until({victim: "busy", odd: "warn"})
    reclaim.reclaim(odd)
    assert site.running() == {victim}


def test_video_work_and_a_frozen_exporter_spare_a_job(site, reclaim):
    encoding, frozen, idle = site.start(), site.start(), site.start()
    site.world.gpu(*site.seats(encoding)[0], 1, {"hpc_job": encoding}, DCGM_FI_DEV_ENC_UTIL=95)
    site.world.gpu(*site.seats(frozen)[0], 0, {"hpc_job": frozen}, DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION=129931554972)
    reclaim.rules["max_gap"] = "3s"
    rows = reclaim.until({encoding: "busy", frozen: "no_telemetry", idle: "warn"})
    assert "kept repeating" in rows[frozen]["why"]


def test_a_snooze_after_the_grace_counts_once_and_keeps_the_signal(site, reclaim):
    job = site.start("--comment=unidle:checkpoint=B:USR1")
    reclaim.bring_to("signal", job)
    advice = re.search(r"run: (.*)\]", site.show(job, "Comment"))[1]
    site.shell(f"sleep 3; {AS_NOBODY} {advice}")
    reclaim.rules["max_snooze"] = "3s"
    first = reclaim.apply()[job]
    reclaim.until({job: "signal"}, "--apply")
    assert (first["reason"], reclaim.steps(job)) == ("snoozed", [*WARNED, "snoozed", "signalling", "signalled"])


def test_it_keeps_running_and_a_second_copy_is_refused(site, reclaim):
    job = site.start()
    log = site.folder / "log"
    with background(site.shell, log, *reclaim.command("--apply", "--every", "1s")) as group:
        wait_for(lambda: "warned" in log.read_text(), "the warning")
        assert (reclaim.run("--apply")[0], "in use by another" in reclaim.errors) == (1, True)
        wait_for(lambda: "reclaimed: it was cancelled" in log.read_text(), "the cancellation")
        assert reclaim.steps(job) == RECLAIMED
        os.kill(group, signal.SIGTERM)
        wait_for(lambda: reclaim.run("--apply")[0] == 0, "its end")
