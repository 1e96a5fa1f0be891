"""Ways in which one job or queue could starve, cheat or churn another, and ways in which a replay could mislead."""

import pytest
from replays import hours, schedule, starts, table, task

from support import ids, iso, job, near, node, sacct, series, window

ONE = ["--nodes", "1x8"]
CHEAP = ["--checkpoint-cost", "1m"]


def stream(count, every, length, gpus, **more):
    return [task(f"s{i}", i * every, length, gpus, **more) for i in range(count)]


@pytest.mark.parametrize("how", [["--preempt", "requeue"], CHEAP])
def test_fair_share_does_not_churn(simulate, how):
    jobs = table(*(task(user, 0, 48, 4, user=user) for user in "abc"))
    report, _ = schedule(simulate, jobs, *ONE, "--policy", "unidle", "--fair-share", "user", "--half-life", "1h", *how)
    assert report["not_run"] == []
    assert 0 < report["events"]["preemptions"] <= (20 if how == CHEAP else 3)


@pytest.mark.parametrize(
    "queues",
    [
        ["--queue", "a,quota=8", "--fair-share", "user"],
        ["--queue", "p,quota=8", "--queue", "a,parent=p"],
        ["--queue", "p,quota=8,limit=8", "--queue", "a,parent=p,quota=4", "--queue", "b,parent=p,quota=4"],
    ],
    ids=["users below it", "a child with none", "a parent at its limit"],
)
def test_a_quota_is_kept(simulate, queues):
    jobs = table(
        *(task(f"b{i}", 0, 99, 4, user="v", account="b") for i in (1, 2)), task("a", 1, 1, 4, user="u", account="a")
    )
    assert starts(simulate, jobs, *ONE, *CHEAP, "--priority", "b=5", *queues)["a"] == 1


def test_jobs_too_short_to_stop_do_not_keep_a_priority_waiting(simulate):
    jobs = table(*stream(2000, 0.02, 0.14, 1, user="low"), task("big", 10, 1, 8, user="high"))
    assert (
        starts(simulate, jobs, *ONE, "--policy", "unidle", "--priority", "high=1", "--checkpoint-cost", "5m")["big"]
        < 10.2
    )


@pytest.mark.parametrize("policy", ["fifo", "backfill", "unidle"])
def test_small_sessions_do_not_keep_a_large_one_from_its_quota(simulate, policy):
    session = {"account": "a", "kind": "interactive"}
    jobs = table(*stream(200, 1, 2.5, 1, **session), task("big", 0.5, 1, 8, **session))
    assert starts(simulate, jobs, "--nodes", "4x8", "--policy", policy, *CHEAP, "--queue", "a,quota=8")["big"] < 28


@pytest.mark.parametrize("policy", ["fifo", "backfill"])
def test_a_job_whose_nodes_are_gone_holds_up_no_other(simulate, policy):
    jobs = table(task("wide", 1, 1, 16), *stream(50, 1, 2.5, 1), task("whole", 5.5, 1, 8))
    gone = "node_id,event_time,event_type\nx,0,fault_start\n"
    report, runs = schedule(simulate, jobs, "--nodes", "2x8", "--faults", gone, "--policy", policy)
    assert ([job["id"] for job in report["not_run"]], runs["whole"][0][0]) == (["wide"], 7.5)


def test_no_more_jobs_are_stopped_than_a_limit_needs(simulate):
    low = [task(f"small{i}", 0, 9, 1, user="low") for i in range(7)] + [task("large", 0, 9, 8, user="low")]
    options = [
        "--nodes",
        "3x8",
        "--preempt",
        "requeue",
        "--priority",
        "high=5",
        "--queue",
        "q,limit=15,members=low+high",
    ]
    report, runs = schedule(simulate, table(*low, task("new", 2, 1, 8, user="high")), *options)
    assert (report["events"]["preemptions"], runs["new"][0][0]) == (1, 2)


def test_extras_leave_a_reservation_and_need_not_all_exist(simulate):
    wide = [sacct(job(1, 0, 3, node="n[1-2]", tres="cpu=8,gres/gpu=8,node=2")), node(), node("n2"), "--elastic", "50%"]
    reservation = f"ReservationName=class StartTime={iso(1)} EndTime={iso(3)} Nodes=n2\n"
    assert schedule(simulate, *wide, reservation)[1] == {"1": [(0, 1, 8), (1, 3, 4), (3, 4, 8)]}
    assert schedule(simulate, table(task("a", 0, 2, 16)), *ONE, "--elastic", "50%")[1] == {"a": [(0, 4, 8)]}


def test_a_node_that_was_down_runs_nothing_and_a_drained_one_runs_on(simulate):
    outage = f"NodeName|TimeStart|TimeEnd|State|Reason\nn1|{iso(2)}|{iso(5)}|DOWN|fan\n"
    report, runs = schedule(simulate, sacct(job(1, 5, 9, submit=1, gpus=4)), node(), outage)
    assert (runs, hours(report)["down"]) == ({"1": [(1, 2, 4), (5, 8, 4)]}, near(12))
    assert schedule(simulate, sacct(job(1, 0, 4, gpus=4)), node(), outage)[1] == {"1": [(0, 4, 4)]}


def test_a_second_cold_start_is_delay(simulate):
    fault = "node_id,event_time,event_type\nx,0.125,fault_start\nx,0.25,fault_end\n"
    report, runs = schedule(
        simulate, table(task("a", 0, 4, 8, kind="serving")), *ONE, "--faults", fault, "--cold-start", "30m"
    )
    assert (runs["a"][-1][1], report["delay"]["mean_s"]) == (7.5, 3.5 * 3600)


def test_pooling_says_when_jobs_change_model_and_can_be_told_not_to(simulate):
    jobs = sacct(job(1, 0, 1, gpus=4, Partition="p"), job(2, 1, 2, gpus=4, submit=0, Partition="p"))
    options = [jobs, node(partitions="p"), node("n2", gres="gpu:v100:4", partitions="q"), "--pool", "shared"]
    free, kept = schedule(simulate, *options)[0], schedule(simulate, *options, "--keep-models")[0]
    assert [(s["events"]["model_changes"], s["delay"]["max_s"]) for s in (free, kept)] == [(1, 0), (0, 3600)]


def test_leaving_jobs_out_is_never_shown_as_better(simulate):
    jobs = table(task("a", 0, 9, 8, account="t"), task("b", 0, 1, 2, account="t"))
    text = " ".join(
        simulate.text(jobs, "--size-for-delay", "1m", "--queue", "t,limit=4", "--policy", "backfill").split()
    )
    assert "takes 16 GPUs. 1 scenario leaves more jobs unrun" in text
    assert "; the change makes it" in simulate.text(jobs, "--nodes", "2x8", "--remove-nodes", 1, "--policy", "backfill")

    recorded = sacct(job(1, 0, 1, Partition="big"), job(2, 0, 1, node="n2", Partition="old"))
    report = simulate(recorded, node(), node("n2"), "--partition-nodes", "bgi=1,old=1")
    assert (report["fidelity"]["close_percent"], "name_unmatched" in ids(report["warnings"])) == (50, True)


def test_sizing_allows_for_quotas(simulate):
    report = simulate(table(task("a", 0, 1, 8, account="a")), "--size-for-delay", "1m", "--queue", "a,quota=64")
    assert [scenario["gpus"] for scenario in report["scenarios"]] == [8, 64, 64]


def test_warnings_keep_their_counts(simulate):
    faults = "node_id,event_time,event_type\n" + "".join(f"x{i},9,fault_start\n" for i in range(10))
    warnings = simulate(table(task("a", 0, 1, 8)), *ONE, "--faults", faults, "--elastic", "50%")["warnings"]
    assert {("faults_left_out", 9), ("lever_without_data", 1)} <= {(w["id"], w["count"]) for w in warnings}


def test_a_gain_stays_in_the_window_and_owns_up_to_spared_jobs(audit):
    samples = series(lambda minute: 100 * (minute < 60), 0, 10) + series(
        lambda minute: 100 * (minute < 60 or minute > 180), 0, 10, host="n2"
    )
    nodes = node(gres="gpu:a100:1") + node("n2", gres="gpu:a100:1")
    report = audit(sacct(job(1, 0, 10), job(2, 0, 10, node="n2")), nodes, samples, *window(5))
    gain = next(finding["gain"] for finding in report["findings"] if finding["id"] == "idle_jobs")
    assert (gain["freed_gpu_hours"], gain["caveats"][0].startswith("1 batch job idled")) == (near(3), True)


def test_a_gain_leaves_out_the_servers_that_its_fix_leaves_alone(audit):
    samples = "".join(series(lambda minute: 100 * (minute < 60), 0, 10, host=host) for host in ("n1", "n2"))
    nodes = node(gres="gpu:a100:1") + node("n2", gres="gpu:a100:1")
    report = audit(sacct(job(1, 0, 10), job(2, 0, 10, node="n2", JobName="vllm-serve")), nodes, samples)
    gain = next(finding["gain"] for finding in report["findings"] if finding["id"] == "idle_jobs")
    assert gain["freed_gpu_hours"] == near(8)
