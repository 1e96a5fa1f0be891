import base64
import gzip
import json

import pytest

from support import buckets, by, epoch, ids, iso, job, ledger, near, node, sacct, series, window

FIELDS = ["JobID", "JobName", "State", "Start", "End", "NodeList", "ReqTRES", "AllocTRES"]
ROW = ["1", "a, b", "CANCELLED by 7", iso(0)[:-1], iso(2)[:-1], "n[1,3]", "cpu=2,gres/gpu=1", "cpu=2,gres/gpu=4,node=2"]


@pytest.mark.parametrize(
    "layout",
    [
        "|".join,
        "\x1f".join,
        "|#".join,
        "\t".join,
        ",".join,
        lambda row: "|".join(row) + "|",
        lambda row: ",".join(f'"{cell}"' for cell in row),
        lambda row: (
            " ".join(f"{cell:>25}" for cell in row) + ("\n" + " ".join(["-" * 25] * len(row)) if row is FIELDS else "")
        ),
    ],
)
def test_every_layout_reads_alike(audit, layout):
    report = audit("".join(layout(row) + "\n" for row in (FIELDS, ROW, ["1.batch", *ROW[1:]])))
    assert (by(report, "node"), by(report, "outcome"), report["skipped"]) == ({"n1": 4, "n3": 4}, {"cancelled": 8}, [])


def test_no_header(audit):
    text = "|".join(ROW) + "\n"
    assert "--header" in audit.refusal(text)
    assert ledger(audit(text, "--header", ",".join(FIELDS)))["allocated"] == 8


def test_overlapping_exports_count_once_and_the_later_record_wins(audit):
    early = sacct(job(1, 0, 1, State="RUNNING", End="Unknown", ElapsedRaw=3600), job(2, 0, 1, ElapsedRaw=3600))
    late = sacct(job(1, 0, 3, State="FAILED"), job(2, 0, 1), job(2, 5, 6))
    for files in ((early, late), (late, early)):
        assert by(audit(*files), "outcome") == {"failed": 3, "completed": 2}
    assert ledger(audit(sacct(job(1, 0, 1, Cluster="a"), job(1, 0, 1, Cluster="b"))))["allocated"] == 2


def test_heterogeneous_parts_add_up_and_runs_are_clipped(audit):
    records = sacct(job("7+0", -1, 2), job("7+1", -1, 2, "n2", gpus=2), job(9, 0, 1))
    assert ledger(audit(records, *window(1), "--job", 7))["allocated"] == 3


@pytest.mark.parametrize(
    ("tres", "gres", "capacity", "allocated"),
    [
        ("gres/shard=2", "gpu:a100:2,shard:16", 2, 0.25),
        ("gres/mps=30", "gpu:t4:2,mps:200", 2, 0.3),
        ("gres/gpu=1,gres/gpu:3g.20gb=1", "gpu:3g.20gb:16", 8, 3 / 7),
        ("gres/gpu=2", "gpu:a100_1g.5gb:7", 1, 2 / 7),
        ("gres/gpu=1,gres/gpu:a100=1", "gpu:a100:3,gpu:1g.10gb:7", 4, 1),
    ],
)
def test_shares_of_a_card(audit, tres, gres, capacity, allocated):
    hours = ledger(audit(sacct(job(1, 0, 1, tres=tres)), node(gres=gres)))
    assert (hours["capacity"], hours["allocated"]) == near((capacity, allocated))


def test_shards_of_unknown_size_are_flagged(audit):
    report = audit(sacct(job(1, 0, 1, tres="gres/shard=2")))
    assert ledger(report)["allocated"] is None
    assert "shares_unknown" in ids(report["warnings"])


def test_a_job_on_unlike_nodes_does_not_overfill_the_small_one(audit):
    report = audit(sacct(job(1, 0, 1, "n[1-2]", tres="gres/gpu=10,node=2")), node("n1", "gpu:8") + node("n2", "gpu:2"))
    assert (by(report, "node"), ledger(report)["overcommitted"]) == ({"n1": 8, "n2": 2}, 0)


def test_a_runaway_is_over_twice_its_limit_and_a_day_past_it(audit):
    def running(number, hours, limit_hours):
        return job(number, 0, 0, State="RUNNING", End="Unknown", ElapsedRaw=hours * 3600, TimelimitRaw=limit_hours * 60)

    report = audit(sacct(running(1, 20, 1), running(2, 90, 48), running(3, 100, 48)))
    assert ledger(report)["allocated"] == 110
    assert next(w for w in report["warnings"] if w["id"] == "runaway_job")["examples"] == ["3"]


def test_the_repeated_hour_is_settled_by_order(audit):
    text = (
        "JobID|Submit|Start|End|AllocTRES\n1|2025-11-02T01:40:00|2025-11-02T01:45:00|2025-11-02T01:15:00|gres/gpu=2\n"
    )
    assert ledger(audit(text, "--timezone", "America/New_York"))["allocated"] == 1


def test_jobstats_comments(audit):
    summary = {"nodes": {"n1": {"gpu_utilization": {"0": 80, "3": 0}, "gpu_used_memory": {"0": 2**35, "3": 0}}}}
    comment = "JS1:" + base64.b64encode(gzip.compress(json.dumps(summary).encode())).decode()
    report = audit(
        sacct(
            job(1, 0, 1, gpus=2, AdminComment=comment),
            job(2, 0, 1, AdminComment="JS1:Short"),
            job(3, 0, 1, AdminComment=comment[:30]),
        )
    )
    assert buckets(report) == near({"working": 0.8, "stalled": 0.2, "idle": 1, "unmeasured": 2})
    assert "unused_gpus" in ids(report["findings"])
    assert "jobstats_unreadable" in ids(report["warnings"])


def test_gpuutil_is_a_peak_and_not_a_mean(audit):
    jobs = [
        job(1, 0, 1),
        job("1.batch", 0, 1, TRESUsageInAve="gres/gpuutil=100"),
        job(2, 0, 2),
        job("2.0", 0, 2, TRESUsageInAve="gres/gpuutil=0"),
    ]
    report = audit(sacct(*jobs))
    assert buckets(report) == {"unmeasured": 3}
    assert [(f["id"], f["jobs"]) for f in report["findings"]] == [("no_gpu_use_recorded", ["2"])]


def test_the_queue_adds_gpu_indexes_to_accounting(audit):
    queue = (
        f"JobId=1 JobName=a JobState=FAILED\n UserId=u1(5) JobState=RUNNING RunTime=01:00:00 SubmitTime={epoch(0)} StartTime={epoch(0)}\n"
        " NodeList=n1 TRES=cpu=4,gres/gpu=1\n Nodes=n1 GRES=gpu:a100:1(IDX:2)\n"
    )
    records = sacct(
        job(1, 0, 1, State="RUNNING", End="Unknown", ElapsedRaw=3600), job(2, 0, 1, User="u2", ElapsedRaw=3600)
    )
    report = audit(records, queue, node(), "".join(series([0, 50, 100, 0][gpu], 0, 1, gpu=gpu) for gpu in range(4)))
    assert by(report, "user", "working") == near({"u1": 1, "u2": 0.5})
    assert report["snapshot"]["allocated"] == 1


def test_pipes_in_a_late_column_are_not_given_to_an_early_one(audit):
    text = f'JobID|StdErr|StdOut|Submit|SubmitLine|Suspended|ElapsedRaw|AllocTRES\n1||out|{iso(0)}|env | grep "A|B 12345678" | sort|0|3600|gres/gpu=1\n'
    assert audit(text)["window"]["from"] == iso(0)


def test_parts_of_a_run_that_sacct_cut_at_each_exports_edge(audit):
    report = audit(sacct(job(1, 0, 24)), sacct(job(1, 24, 30, submit=0)), node())
    assert buckets(report) == {"unmeasured": 30, "no_demand": 90}


def test_a_job_is_spread_around_the_others_on_its_nodes(audit):
    report = audit(sacct(job(1, 0, 1, "n[1-2]", 6), job(2, 0, 1, "n2", 2)), node("n1") + node("n2"))
    assert (buckets(report), ledger(report)["overcommitted"]) == ({"unmeasured": 8}, 0)


def test_later_accounting_does_not_change_a_snapshot(audit):
    queue = f"JobId=1 JobName=a UserId=u1(5) JobState=PENDING Reason=Priority SubmitTime={epoch(0)} TRES=gres/gpu=1\n"
    assert audit(queue, node(), sacct(job(1, 1, 2, submit=0)))["snapshot"]["buckets"]["held_back"] == 1


def test_a_task_known_by_its_raw_id_alone_counts_once(audit):
    times = f"SubmitTime={epoch(0)} StartTime={epoch(0)} RunTime=01:00:00"
    queue = f"JobId=8 ArrayJobId=7 ArrayTaskId=1 JobState=RUNNING {times} NodeList=n1 TRES=gres/gpu=2\n"
    records = f"JobIDRaw|State|Submit|Start|ElapsedRaw|AllocTRES\n8|RUNNING|{epoch(0)}|{epoch(0)}|3600|gres/gpu=2\n"
    assert ledger(audit(records, queue))["allocated"] == 2


def test_job_numbers_that_were_saved_with_decimals_are_not_taken_for_steps(audit):
    step = job("1.0", 0, 1, User="", Partition="")
    report = audit(sacct(job("1.0", 0, 1), step, job("2.00", 0, 2), job("3_1", 0, 4), job("2.0", 3, 4)), node())
    assert (ledger(report)["allocated"], "steps_without_jobs" in ids(report["warnings"])) == (8, False)


def test_steps_without_their_jobs_are_warned_of_and_show_no_gpu_free(audit):
    steps = sacct(job("1.0", 0, 1, User="", Partition=""))
    alone = audit(steps, node(), *window(1))
    assert (buckets(alone), "steps_without_jobs" in ids(alone["warnings"])) == (
        buckets(audit(node(), *window(1))),
        True,
    )
    assert ledger(audit(sacct(job(1, 0, 1)), steps, node()))["allocated"] == 1
