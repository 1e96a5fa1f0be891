import random

import pytest
from replays import ends, hours, schedule, starts, table, task

from support import iso, job, near, node, sacct, window

ONE = ["--nodes", "1x8"]
FREE = ["--checkpoint-cost", "0s"]


def test_backfill_fills_only_the_gaps_that_limits_allow(simulate):
    jobs = table(
        task("a", 0, 2, 4, limit="2h"),
        task("big", 0.1, 1, 8, limit="1h"),
        task("padded", 0.2, 1, 2, limit="5h"),
        task("short", 0.3, 1, 2, limit="1h"),
    )
    assert starts(simulate, jobs, *ONE, "--policy", "fifo") == {"a": 0, "big": 2, "padded": 3, "short": 3}
    assert starts(simulate, jobs, *ONE, "--policy", "backfill") == {"a": 0, "big": 2, "padded": 3, "short": 0.3}
    assert starts(simulate, jobs.replace("1,2,5h", "1,2,9h"), *ONE, "--tight-limits", 1)["padded"] == 0.2


def test_deeper_backfill_protects_the_second_job_too(simulate):
    jobs = table(
        task("a", 0, 1, 8, limit="1h"),
        task("b", 0, 2, 6, limit="2h"),
        task("first", 0.1, 9, 8, limit="9h"),
        task("second", 0.2, 1, 8, limit="1h"),
        task("long", 0.3, 5, 2, limit="5h"),
    )
    assert starts(simulate, jobs, "--nodes", "2x8")["second"] == 5.3
    assert starts(simulate, jobs, "--nodes", "2x8", "--backfill-depth", 2)["second"] == 2


def test_a_job_takes_the_fewest_nodes(simulate):
    schedule(simulate, table(task("a", 0, 1, 12)), "--nodes", "4x2,2x8")
    rows = (simulate.folder / "runs.csv").read_text().splitlines()[1:]
    assert [row.split(",")[2] for row in rows] == ["8", "4"]


def test_ours_learns_whose_jobs_are_short(simulate):
    past = [task(f"s{i}", 10 * i, 0.1, 8, user="quick") for i in range(8)]
    past += [task(f"l{i}", 10 * i + 1, 8, 8, user="slow") for i in range(8)]
    jobs = table(
        *past, task("a", 100, 1, 8), task("slow", 100.1, 8, 8, user="slow"), task("quick", 100.2, 0.1, 8, user="quick")
    )
    assert starts(simulate, jobs, *ONE, "--policy", "backfill")["quick"] == 109
    assert starts(simulate, jobs, *ONE, "--policy", "unidle")["quick"] == 101


def test_ours_preempts_a_long_job_and_charges_the_checkpoint(simulate):
    jobs = table(task("long", 0, 100, 8), task("new", 50, 0.1, 8))
    report, runs = schedule(simulate, jobs, *ONE, "--policy", "unidle", "--checkpoint-cost", "6m")
    # The newcomer first waits for a quarter of the cost.
    assert runs == {"long": [(0, 50.025, 8), (50.125, 100.2, 8)], "new": [(50.025, 50.125, 8)]}
    assert (report["events"]["preemptions"], report["whole_replay_gpu_hours"]["checkpoints"]) == (1, near(0.8))
    assert report["delay"]["mean_s"] == near(3600 * (0.2 + 0.025) / 2)
    assert starts(simulate, jobs, *ONE, "--policy", "unidle")["new"] == 100
    serving = table(task("long", 0, 100, 8, kind="serving"), task("new", 50, 0.1, 8, kind="batch"))
    assert starts(simulate, serving, *ONE, "--policy", "unidle", *FREE)["new"] == 100


def test_a_priority_preempts_after_the_minimum_run(simulate):
    jobs = table(task("low", 0, 4, 8, user="a"), task("high", 1, 1, 8, user="b"))
    options = [jobs, *ONE, "--priority", "b=1", "--min-run", "2h"]
    assert schedule(simulate, *options, *FREE)[1] == {"low": [(0, 2, 8), (3, 5, 8)], "high": [(2, 3, 8)]}
    report, runs = schedule(simulate, *options, "--preempt", "requeue")
    assert (runs["low"], report["whole_replay_gpu_hours"]["lost_work"]) == ([(0, 2, 8), (3, 7, 8)], near(16))
    assert starts(simulate, *options)["high"] == 4


def test_a_priority_preempts_within_a_queues_limit(simulate):
    jobs = table(task("low", 0, 4, 4, user="a", account="t"), task("high", 1, 1, 4, user="b", account="t"))
    assert starts(simulate, jobs, *ONE, "--queue", "t,limit=4", "--priority", "b=1", *FREE)["high"] == 1


def test_quota_is_lent_and_taken_back(simulate):
    jobs = table(
        task("a1", 0, 9, 4, account="a"),
        task("a2", 0, 9, 4, account="a"),
        task("b1", 1, 2, 4, account="b"),
        task("b2", 1, 2, 4, account="b"),
    )
    report, runs = schedule(simulate, jobs, *ONE, "--queue", "a,quota=4", "--queue", "b,quota=4", *FREE)
    assert runs == {"a1": [(0, 9, 4)], "a2": [(0, 1, 4), (5, 13, 4)], "b1": [(1, 3, 4)], "b2": [(3, 5, 4)]}
    assert report["events"]["preemptions_by_cause"]["reclaim"] == 1


def test_a_parents_limit_binds_its_children_and_servers_do_not_borrow(simulate):
    queues = ["--queue", "lab,limit=4", "--queue", "a,parent=lab", "--queue", "b,parent=lab,members=x+y"]
    jobs = table(task("a", 0, 1, 3, account="a"), task("b", 0, 1, 3, account="y"), task("other", 0, 1, 3, account="z"))
    assert starts(simulate, jobs, *ONE, *queues) == {"a": 0, "b": 1, "other": 0}
    servers = table(*(task(name, 0, 1, 4, account="a", kind="serving") for name in "ab"))
    assert starts(simulate, servers, *ONE, "--queue", "a,quota=4", *FREE) == {"a": 0, "b": 1}


def test_weights_divide_what_quotas_leave(simulate):
    jobs = table(*(task(f"{team}{i}", 0, 1, 1, account=team) for team in "ab" for i in range(8)))
    first = [
        job[0]
        for job, start in starts(simulate, jobs, *ONE, "--queue", "a,weight=3", "--queue", "b").items()
        if start == 0
    ]
    assert sorted(first) == [*"aaaaaabb"]


def test_fair_share_remembers_and_forgets(simulate):
    def first(half_life):
        jobs = table(
            task("past", 0, 10, 8, user="a"),
            task("recent", 90, 1, 8, user="b"),
            task("busy", 100, 1, 8, user="c"),
            task("a", 100.1, 1, 8, user="a"),
            task("b", 100.2, 1, 8, user="b"),
        )
        began = starts(simulate, jobs, *ONE, "--fair-share", "user", "--half-life", half_life)
        return min("ab", key=began.get)

    assert (first("7d"), first("5h")) == ("b", "a")


def test_consolidation_moves_a_small_job(simulate):
    jobs = table(task("a", 0, 9, 2), task("b", 0, 1, 6), task("c", 0, 9, 2), task("big", 2, 1, 8))
    options = [jobs, "--nodes", "2x8", *FREE]
    report, runs = schedule(simulate, *options, "--consolidate", "yes")
    assert (runs["big"], runs["a"], report["events"]["moves"]) == ([(2, 3, 8)], [(0, 2, 2), (2, 9, 2)], 1)
    assert starts(simulate, *options)["big"] == 9


def test_an_elastic_job_shrinks_and_grows(simulate):
    jobs = table(task("wide", 0, 4, 16), task("new", 1, 2, 8))
    report, runs = schedule(simulate, jobs, "--nodes", "2x8", "--elastic", "50%")
    assert runs == {"wide": [(0, 1, 16), (1, 3, 8), (3, 5, 16)], "new": [(1, 3, 8)]}
    assert (report["events"]["resizes"], report["delay"]["max_s"]) == (2, 3600)


def test_the_baseline_keeps_the_sites_limits_reservations_and_outages(simulate):
    limited = [sacct(job(1, 0, 1, gpus=2, QOS="q"), job(2, 1, 2, gpus=2, submit=0, QOS="q")), node()]
    qos = "Name|MaxTRESPU\nq|gres/gpu=2\n"
    assert starts(simulate, *limited, qos) == {"1": 0, "2": 1}
    assert starts(simulate, *limited, qos, "--quotas", "drop") == {"1": 0, "2": 0}

    late = [sacct(job(1, 3, 4, submit=0.5, TimelimitRaw=60)), node(), *window(4)]
    reservation = f"ReservationName=class StartTime={iso(1)} EndTime={iso(3)} Nodes=n1\n"
    assert starts(simulate, *late, reservation) == {"1": 3}
    assert starts(simulate, *late, reservation, "--reservations", "drop") == {"1": 0.5}
    outage = f"NodeName|TimeStart|TimeEnd|State|Reason\nn1|{iso(0)}|{iso(2)}|DOWN|fan\n"
    report, runs = schedule(simulate, *late, outage)
    assert (runs, hours(report)) == ({"1": [(2, 3, 1)]}, near({"down": 8, "unmeasured": 1, "no_demand": 7}))


def test_a_reservation_made_later_does_not_hold_back_a_job_that_ran_before_it(simulate):
    reservation = f"ReservationName=class StartTime={iso(5)} EndTime={iso(6)} Nodes=n1\n"
    assert ends(simulate, sacct(job(1, 0, 1, TimelimitRaw=600)), node(), reservation) == {"1": 1}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_ours_is_no_worse_than_backfill_without_preemption(simulate, seed):
    dice = random.Random(seed)
    users = [(dice.lognormvariate(0, 1.2), dice.choice([1, 1, 2, 4, 8, 16])) for _ in range(20)]
    gap = sum(length * gpus for length, gpus in users) / 20 * 1.13 / (0.8 * 64)
    now, jobs = 0, []
    for number in range(3000):
        now += dice.expovariate(1 / gap)
        user = dice.randrange(20)
        jobs.append(task(number, now, users[user][0] * dice.lognormvariate(0, 0.5), users[user][1], user=f"u{user}"))
    baseline, ours = simulate(table(*jobs), "--nodes", "8x8", "--time-limit", "7d")["scenarios"]
    assert ours["events"]["preemptions"] == 0
    assert ours["delay"]["mean_s"] < baseline["delay"]["mean_s"]


@pytest.mark.parametrize("policy", ["fifo", "backfill", "unidle"])
def test_no_policy_sees_the_future(simulate, policy):
    dice = random.Random(1)
    jobs = [(f"j{i}", i / 4, round(dice.lognormvariate(0, 1.5), 2), dice.choice([1, 2, 8])) for i in range(400)]
    options = ["--nodes", "4x8", "--policy", policy, "--time-limit", "2d", "--checkpoint-cost", "2m"]
    whole = schedule(simulate, table(*(task(*row) for row in jobs)), *options)[1]
    # Drop what comes after hour 70, and lengthen what has not ended by then.
    changed = [task(j, at, length + 50 * (whole[j][-1][1] > 70), gpus) for j, at, length, gpus in jobs if at < 70]
    other = schedule(simulate, table(*changed), *options)[1]
    first, second = ({(j, run[0]) for j in runs for run in runs[j] if run[0] < 70} for runs in (whole, other))
    assert first == second
    assert any(whole[j][-1][1] > at + length + 1 for j, at, length, _ in jobs if at < 60)


@pytest.mark.heavy
@pytest.mark.parametrize(("history", "limit"), [("helios-venus-all.csv.gz", "48h"), ("philly-jobs.csv.gz", "90d")])
def test_public_histories(simulate, data, history, limit):
    plans = "scenarios:\n- {policy: unidle}\n- {policy: unidle, checkpoint_cost: 2m}\n"
    report = simulate(data / "histories" / history, "--nodes", "90x8", "--time-limit", limit, "--scenario", plans)
    backfill, unbroken, preempting = (scenario["delay"] for scenario in report["scenarios"])
    assert unbroken["mean_s"] <= backfill["mean_s"]
    assert unbroken["gpu_weighted_mean_s"] <= backfill["gpu_weighted_mean_s"]
    assert preempting["mean_s"] <= backfill["mean_s"] / 7
    assert preempting["gpu_weighted_mean_s"] <= backfill["gpu_weighted_mean_s"] / 2
    assert max(unbroken["max_s"], preempting["max_s"]) <= 2 * backfill["max_s"]
