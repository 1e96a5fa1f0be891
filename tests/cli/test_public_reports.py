"""Faults that users of other tools reported. The one about long Prometheus ranges is in tests/live."""

from support import buckets, by, ids, job, ledger, near, sacct, series


def test_earlier_runs_of_a_requeued_job_count(audit):
    """troycomi/reportseff#25"""
    report = audit(sacct(job(7, 0, 3, gpus=2, State="REQUEUED"), job(7, 3, 4, gpus=2)))
    assert (report["jobs"], report["runs"]) == (1, 2)
    assert by(report, "outcome") == {"interrupted": 6, "completed": 2}
    assert report["findings"][0]["estimate_gpu_hours"] == {"low": 0, "high": 6}


def test_typed_only_gpus_count_once(audit):
    """PrincetonUniversity/jobstats#53"""
    report = audit(sacct(job(1, 0, 1, tres="gres/gpu:a40=2"), job(2, 0, 1, tres="gres/gpu=2,gres/gpu:a40=2")))
    assert ledger(report)["allocated"] == 4


def test_a_pipe_or_line_break_in_a_name(audit):
    """eth-cscs/firecrest-v2#148, troycomi/reportseff#63"""
    text = "JobID|JobName|ElapsedRaw|AllocTRES\n8|a|b|3600|gres/gpu=1\n"
    assert ledger(audit(text))["allocated"] == 1
    report = audit(text + "9|x|\njupyter|y|7200|gres/gpu=1\n")
    assert (by(report, "kind"), report["skipped"]) == ({"batch": 1, "interactive": 2}, [])


def test_times_with_no_offset_follow_the_zone(audit):
    """ceems-dev/ceems#432"""
    text = "JobID|Start|End|AllocTRES\n1|2025-11-02T00:30:00|2025-11-02T02:30:00|gres/gpu=1\n"
    assert ledger(audit(text, "--timezone", "America/New_York"))["allocated"] == 3


def test_suspended_time_is_never_useful(audit):
    """ubccr/xdmod#729"""
    report = audit(sacct(job(1, 10, 14, Elapsed="01:00:00", Suspended="03:00:00")))
    assert (buckets(report), ledger(report)["suspended"]) == ({"idle": 3, "unmeasured": 1}, 3)
    assert report["telemetry_coverage_percent"] == 0


def test_jobs_submitted_with_the_gpus_flag(audit):
    """SckyzO/slurm_exporter#35"""
    assert ledger(audit(sacct(job(1, 0, 2, "n[1-2]", tres="node=2,gres/gpu=3", ReqGRES="N/A"))))["allocated"] == 6


def test_busy_nodes_where_gpus_are_not_a_tracked_resource(audit):
    """skypilot-org/skypilot#10319"""
    report = audit("NodeName=n1 Gres=gpu:l4:4 GresUsed=gpu:l4:3(IDX:0,2-3) AllocTRES=cpu=12\n")
    assert buckets(report) == {"unmeasured": 3, "unexplained": 1}
    assert "gpus_not_tracked" in ids(report["warnings"])


def test_gpu_util_reads_zero_under_mig(audit):
    """NVIDIA/dcgm-exporter#216"""
    text = series(0, 0, 1)
    for instance, profile, activity in ((1, "3g.20gb", 1), (2, "4g.20gb", 0)):
        labels = {"GPU_I_ID": instance, "GPU_I_PROFILE": profile}
        text += series(0, 0, 1, **labels) + series(activity, 0, 1, "DCGM_FI_PROF_GR_ENGINE_ACTIVE", **labels)
    assert buckets(audit(text)) == near({"working": 3 / 7, "idle": 4 / 7})


def test_time_sliced_pods_share_one_card(audit):
    """NVIDIA/dcgm-exporter#587"""
    report = audit(series(60, 0, 1, pod="a", namespace="x") + series(60, 0, 1, pod="b", namespace="y"))
    assert buckets(report) == near({"working": 0.6, "stalled": 0.4})
    assert by(report, "account") == near({"x": 0.5, "y": 0.5})
    assert "shared_gpu_estimate" in ids(report["warnings"])


def test_one_gpu_in_many_series(audit):
    """NVIDIA/dcgm-exporter#340"""
    exporter = {"pod": "exporter-x", "namespace": "monitoring"}
    text = series(50, 0, 0.5, exported_pod="a", exported_namespace="a", **exporter)
    report = audit(text + series(50, 0.5, 1, exported_pod="b", exported_namespace="b", **exporter))
    assert ledger(report)["capacity"] == 1
    assert by(report, "account") == near({"a": 0.5, "b": 0.5})


def test_idle_cost_is_not_allocated_cost(audit):
    """opencost/opencost#3900"""
    cost = audit(sacct(job(1, 0, 10)), series(lambda minute: 100 * (minute > 480), 0, 10, hpc_job=1), "--price", 3)[
        "cost"
    ]
    assert (cost["allocated"], cost["buckets"]["idle"], cost["assumed"]) == (near(30), near(24), False)
