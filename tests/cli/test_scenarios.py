"""Scenario files, refusals, reports, and the gains that an audit measures by replay."""

import json

import pytest
from replays import schedule, table, task

from support import ids, iso, job, near, node, sacct, series, waiting, window

JOBS = [table(task("a", 0, 2, 8, account="x"), task("b", 0, 1, 8, account="y")), "--nodes", "1x8"]


def test_a_scenario_file(simulate):
    plans = """version: 1
site: {time_limit: 1d}
checkpoint_cost: 1m
scenarios:
  - name: y first
    priority: {y: 5}
  - name: more
    add-nodes: [1x8]
    queues:
      - {name: lab, limit: 16, members: [x, y]}
"""
    baseline, first, more = simulate(*JOBS, "--scenario", plans)["scenarios"]
    assert [s["delay"]["mean_s"] for s in (baseline, first, more)] == [3600, 1800, 0]
    assert baseline["settings"] == {"time_limit": "1d"}
    assert first["settings"] == {"time_limit": "1d", "checkpoint_cost": "1m", "priority": "y=5"}
    assert len(simulate(*JOBS, "--scenario", "\ufeffpolicy: fifo\r\n")["scenarios"]) == 2


@pytest.mark.parametrize(
    ("plans", "want"),
    [
        ("policy: fifo\nreclam_idle: 1h\n", ":2: 'reclam_idle' is not a lever"),
        ("policy: fifo\nreclaim_idle: 60\n", ":2: reclaim_idle '60': write a duration"),
        ("policy: fifo\npolicy: unidle\n", ":2: 'policy' is given twice"),
        ("version: 2\n", ":1: this unidle reads version 1"),
        ("policy: [fifo\n", "not valid YAML"),
        ("- policy: fifo\n", ":1: expected lines"),
        ("policy: fifo\n---\npolicy: unidle\n", ":3: a second YAML document"),
        ("scenarios:\n- {name: a}\n- {name: a}\n", ":3: the name 'a' is empty or taken"),
        (
            "scenarios:\n- {name: a}\n- {name: b, whole_nodes: yes, share: mps}\n",
            ":3: scenario 'b': whole_nodes and share exclude",
        ),
        ("queues:\n- {name: a, quota: 9, limit: 8}\n", "quota above its limit"),
        ("queues:\n- {name: a, quota: 4}\n- {name: b, parent: a, quota: 5}\n", "add up to more than it has"),
        ("queues:\n- {name: x, quota: 5}\n- {name: y, quota: 5}\n", "quotas add up to 10 GPUs, and the cluster has 8"),
        ("queues:\n- {name: a, parent: a}\n", "not listed before it"),
        ("remove_nodes: 1\n", "no node with a GPU is left"),
        ("remove_nodes: gpu7\n", "'gpu7', which is not a node"),
        ("pool: partitions\n", "give partition_nodes"),
        ("partition_nodes: {a: 2}\n", "adds up to 2 nodes, and 1 have GPUs"),
        ("checkpoint_every: 1h\n", "needs checkpoint_cost"),
        ("fair_share: user\n", "nothing to go by"),
        (
            "a: &a [x,x,x,x,x,x,x,x,x]\n"
            + "".join(f"{b}: &{b} [{','.join([f'*{a}'] * 9)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)),
            "past the limit",
        ),
    ],
)
def test_a_bad_scenario_is_named(simulate, plans, want):
    assert want in simulate.refusal(*JOBS, "--scenario", plans)


def test_bad_flags_and_histories_are_named(simulate):
    assert "--policy 'sjf': choose one of fifo" in simulate.refusal(*JOBS, "--policy", "sjf")
    assert "--vary" in simulate.refusal(*JOBS, "--vary", "nothing=1")
    assert "--nodes 90x8" in simulate.refusal(JOBS[0])
    assert "history of jobs" in simulate.refusal(node())
    history = simulate.write(JOBS[0])
    assert "would overwrite" in simulate.refusal(history, *JOBS[1:], "--runs", history)


def test_jobs_that_cannot_run_are_named(simulate):
    jobs = table(task("fits", 0, 1, 8), task("<huge>", 0, 1, 9), task("over", 0, 1, 4, account="t"))
    options = [jobs, "--nodes", "1x8", "--queue", "t,limit=2", "--policy", "backfill"]
    baseline, limited = simulate(*options, "--html", "page.html")["scenarios"]
    assert [[job["id"] for job in s["not_run"]] for s in (baseline, limited)] == [["<huge>"], ["over", "<huge>"]]
    assert "(over): it is larger than the limit of queue 't'" in " ".join(simulate.text(*options).split())
    assert "<huge>" not in (simulate.folder / "page.html").read_text()
    assert "huge" not in simulate.text(*options, "--anonymize", "--json")


def test_the_baseline_is_held_against_the_recorded_waits(simulate):
    jobs = sacct(job(1, 0, 1, gpus=4), job(2, 1, 2, gpus=4, submit=0), job(3, 8, 9, submit=3), waiting(4, 8))
    report = simulate(jobs, node())
    fidelity = report["fidelity"]
    assert (fidelity["recorded_wait"]["mean_s"], fidelity["replayed_wait"]["mean_s"]) == (7200, 1200)
    assert (fidelity["close_percent"], "never_started" in ids(report["warnings"])) == (near(200 / 3), True)
    lines = simulate.text(jobs, node()).splitlines()
    assert lines[1].startswith("The baseline's waits against the recorded ones")
    assert max(map(len, lines)) <= 80
    assert simulate(*JOBS)["fidelity"] is None


def test_a_faithful_replay_has_the_audits_ledger(audit, simulate):
    exports = [
        sacct(job(1, 0, 2, gpus=3), job(2, 2, 4, gpus=2, submit=1)),
        node(),
        series(60, 0, 4),
        series(0, 0, 4, gpu=1),
    ]
    assert simulate(*exports)["scenarios"][0]["gpu_hours"]["buckets"] == near(audit(*exports)["gpu_hours"]["buckets"])


def test_mig_and_shard_jobs_replay_on_their_own_kind_of_gpu(simulate):
    small = "cpu=1,gres/gpu=1,gres/gpu:3g.20gb=1,node=1"
    jobs = sacct(
        *(job(i, 0, 1, tres=small) for i in (1, 2)),
        job(3, 1, 2, submit=0, tres=small),
        job(4, 0, 1, tres="cpu=1,gres/gpu=1,gres/gpu:a100=1,node=1"),
    )
    runs = schedule(simulate, jobs, node(gres="gpu:a100:1,gpu:3g.20gb:2"))[1]
    assert {name: spans[0][0] for name, spans in runs.items()} == {"1": 0, "2": 0, "3": 1, "4": 0}
    shards = sacct(*(job(i, 0, 1, tres="cpu=1,gres/shard=1,node=1") for i in (1, 2, 3)))
    assert schedule(simulate, shards, node(gres="gpu:a100:1,shard:3"))[0]["delay"]["max_s"] == 0


def two_faults():
    """A notebook idles on n1 while a job waits for it, and n2 stands empty in another partition."""
    jobs = sacct(job(1, 0, 8, JobName="jupyter", Partition="p"), job(2, 8, 10, submit=0, Partition="p", State="FAILED"))
    nodes = node(gres="gpu:a100:1", partitions="p") + node("n2", gres="gpu:a100:1", partitions="q")
    return [jobs, nodes, series(lambda minute: 100 * (minute < 60 or minute > 480), 0, 10), "--price", 2, *window(10)]


def test_findings_carry_their_gain_and_all_fixes_are_not_their_sum(audit):
    report = audit(*two_faults())
    findings = {finding["id"]: finding for finding in report["findings"]}
    pool, idle = findings["partition_imbalance"]["gain"], findings["idle_interactive"]["gain"]
    assert (pool["freed_gpu_hours"], pool["unblocked_gpu_hours"], pool["mean_delay_after_s"]) == (0, 8, 0)
    assert (idle["freed_gpu_hours"], idle["unblocked_gpu_hours"], idle["mean_delay_after_s"]) == (6, 6, 3600)
    together = report["replay"]["gain"]
    assert (together["gpu_hours"], together["cost"], together["mean_delay_before_s"]) == (14, 28, 4 * 3600)
    assert "PartitionName=p Nodes=n[1-2]  # in slurm.conf" in together["settings"]
    line = "unidle reclaim --slurm --prometheus URL --idle-for 1h --kind interactive"
    assert (idle["settings"], findings["idle_interactive"]["fix"][-1]) == ([line], line)
    assert (findings["failed_runs"]["gain"], bool(findings["failed_runs"]["why_no_gain"])) == (None, True)
    assert "All fixes, replayed: 14 GPU-hours, $28.00; mean delay 4 h to 0 s" in audit.text(*two_faults())

    skipped = audit(*two_faults(), "--no-replay")
    assert (skipped["replay"], [f["gain"] for f in skipped["findings"]]) == (None, [None] * 3)


@pytest.mark.parametrize(
    ("finding", "exports", "gpu_hours", "line"),
    [
        (
            "quota_limits",
            [
                sacct(job(1, 0, 2, gpus=2, QOS="lab7"), job(2, 2, 4, gpus=2, submit=0, QOS="lab7")),
                "Name|MaxTRESPU\nlab7|gres/gpu=2\n",
            ],
            4,
            "sacctmgr modify qos lab7 set MaxTRESPerUser=gres/gpu=-1",
        ),
        (
            "idle_reservations",
            [
                sacct(job(1, 3, 4, gpus=2, submit=0)),
                f"ReservationName=lab7 StartTime={iso(0)} EndTime={iso(3)} Nodes=n1\n",
            ],
            6,
            "scontrol delete ReservationName=lab7",
        ),
        (
            "stranded_gpus",
            [
                sacct(
                    job(1, 0, 3, gpus=0, cpus=16),
                    job(2, 0, 3, gpus=0, cpus=16),
                    job(3, 3, 4, gpus=4, cpus=16, submit=1, TimelimitRaw=60),
                )
            ],
            8,
            "NodeName=n1 RestrictedCoresPerGPU=4  # in slurm.conf, from 24.05",
        ),
    ],
    ids=["quota", "reservation", "cpus"],
)
def test_a_slurm_gain_comes_with_its_lines(audit, finding, exports, gpu_hours, line):
    gain = next(f["gain"] for f in audit(*exports, node(), *window(4))["findings"] if f["id"] == finding)
    assert (gain["gpu_hours"], gain["settings"][0].replace("'", "")) == (near(gpu_hours), line)
    assert "lab7" not in audit.text(*exports, node(), "--anonymize", "--json")


def test_slurm_is_not_promised_what_its_settings_cannot_give(audit):
    spiky = series(lambda minute: 95 if minute % 2 < 1 else 5, 0, 4)
    on_slurm = audit(sacct(job(1, 0, 4)), node(gres="gpu:a100:1"), spiky)["findings"][0]
    assert (on_slurm["id"], on_slurm["gain"], "slurm.conf" in on_slurm["why_no_gain"]) == ("data_loading", None, True)
    elsewhere = audit(table(task("a", 0, 4, 1, node="n1")), "--nodes", "1x1", spiky)["findings"][0]
    assert (elsewhere["gain"]["freed_gpu_hours"], elsewhere["gain"]["settings"]) == (near(2, 1e-3), [])


def test_the_demo_shows_the_gains(audit):
    report = json.loads(audit.run("demo", "--days", 10, "--json").stdout)
    gains = {f["id"]: f["gain"]["gpu_hours"] for f in report["findings"] if f["gain"]}
    assert {"idle_interactive", "partition_imbalance", "fragmentation"} <= gains.keys()
    assert max(gains.values()) < report["replay"]["gain"]["gpu_hours"] != near(sum(gains.values()), 1)
