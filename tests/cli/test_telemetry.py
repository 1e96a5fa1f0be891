import os
import subprocess

import pytest

from support import ROOT, UNIDLE, buckets, by, epoch, ids, iso, job, ledger, near, node, sacct, series, window

SM = "DCGM_FI_PROF_SM_ACTIVE"
TWO_USERS = [job(1, 0, 1), job(2, 0, 1, User="u2")]


def whole_node(*values):
    return "".join(series(value, 0, 1, gpu=gpu) for gpu, value in enumerate(values))


@pytest.mark.parametrize(
    ("samples", "want"),
    [
        (series(80, 0, 1) + series(0.5, 0, 1, SM), {"working": 0.5, "underfilled": 0.3, "stalled": 0.2}),
        (series(40, 0, 1) + series(0.9, 0, 1, SM), {"working": 0.4, "stalled": 0.6}),
        (series(0.7, 0, 1, "DCGM_FI_PROF_GR_ENGINE_ACTIVE"), {"working": 0.7, "stalled": 0.3}),
        (series(lambda minute: 100 * (minute > 15), 0, 1), {"idle": 0.25, "working": 0.75}),
        (series(lambda minute: 100 * (minute > 12), 0, 1), {"stalled": 0.2, "working": 0.8}),
        (series(4, 0, 1), {"idle": 0.96, "working": 0.04}),
        (series(100, 0, 0.25) + series(100, 0.75, 1), {"working": 0.5, "unmeasured": 0.5}),
        (series(lambda minute: 2147483632 if minute > 30 else 100, 0, 1), {"working": 0.5, "unmeasured": 0.5}),
        (series(lambda minute: "NaN" if minute > 30 else 100, 0, 1), {"working": 0.5, "unmeasured": 0.5}),
        (series(100, 0, 1) + series(100, 0, 1, job="again"), {"working": 1}),
        (series(300, 0, 1, "DCGM_FI_DEV_POWER_USAGE"), {"unmeasured": 1}),
    ],
    ids=lambda value: "" if isinstance(value, str) else "-".join(value),
)
def test_one_gpu_for_an_hour(audit, samples, want):
    assert buckets(audit(sacct(job(1, 0, 1)), node(gres="gpu:1"), samples)) == near(want)


def test_a_short_run_that_never_works_is_idle(audit):
    assert buckets(audit(sacct(job(1, 0, 0.1)), series(0, 0, 0.1, hpc_job=1))) == near({"idle": 0.1})


def test_join_by_raw_id_of_an_array_task(audit):
    report = audit(sacct(job("7_3", 0, 1, JobIDRaw=11), job(8, 0, 1, User="u2")), node(), series(100, 0, 1, hpc_job=11))
    assert by(report, "user", "working") == near({"u1": 1, "u2": 0})


def test_join_by_gpu_index(audit):
    jobs = [job(1, 0, 1, AdminComment="n1:3"), job(2, 0, 1, User="u2", AdminComment="gpu_idx=0")]
    assert by(audit(sacct(*jobs), node(), whole_node(20, 0, 0, 90)), "user", "working") == near({"u1": 0.9, "u2": 0.2})


def test_join_by_node_where_one_job_is_there(audit):
    report = audit(sacct(job(1, 0, 1, gpus=2)), node(), whole_node(0, 0, 90, 0))
    assert buckets(report) == near({"working": 0.9, "stalled": 0.1, "idle": 1, "no_demand": 2})


def test_a_quiet_gpu_is_not_a_jobs_if_others_were_not_sampled(audit):
    assert buckets(audit(sacct(job(1, 0, 1)), node(), series(0, 0, 1))) == near({"unmeasured": 1, "no_demand": 3})


def test_jobs_that_share_a_node_are_not_guessed(audit):
    report = audit(sacct(*TWO_USERS), node(), whole_node(100, 0, 0, 0))
    assert buckets(report) == near({"unmeasured": 2, "no_demand": 2})
    assert "telemetry_ambiguous" in ids(report["warnings"])
    assert report["sampled_activity"]["kernel_percent"] == near(25)
    assert buckets(audit(sacct(*TWO_USERS), node(), whole_node(0, 0, 0, 0))) == near({"idle": 2, "no_demand": 2})


def test_kernels_with_no_owner_count_as_allocated(audit):
    report = audit(
        sacct(job(1, 0, 1)),
        node(),
        series(100, 0, 1, hpc_job=1) + series(100, 0, 0.5, gpu=1) + series(0, 0.5, 1, gpu=1),
    )
    assert by(report, "user") == near({"u1": 1, "unknown": 0.5})
    assert buckets(report) == near({"working": 1.5, "no_demand": 2.5})


def test_samples_at_a_runs_edges_do_not_leak_into_the_next(audit):
    jobs = [job(1, 0, 0.505), job(2, 0.505, 1, User="u2")]
    report = audit(sacct(*jobs), node(gres="gpu:1"), series(lambda minute: 100 * (minute < 30), 0, 1))
    assert by(report, "user", "working") == near({"u1": 0.505, "u2": 0})
    assert buckets(report) == near({"working": 0.505, "idle": 0.495})


def test_hosts_match_by_short_name_or_by_their_jobs(audit):
    for host, labels in (("N1.cluster.example", {}), ("dcgm-exporter-x", {"hpc_job": 1})):
        report = audit(sacct(job(1, 0, 1)), node(gres="gpu:1") + node("n2"), series(100, 0, 1, host=host, **labels))
        assert buckets(report)["working"] == near(1)
    report = audit(sacct(job(1, 0, 1)), node(), series(100, 0, 1, host="other"))
    assert (ledger(report)["capacity"], "telemetry_unmatched" in ids(report["warnings"])) == (4, True)


def test_a_wrong_time_zone_is_noticed_and_counts_nothing_twice(audit):
    records = sacct(job(1, 0, 1, Submit=iso(2)[:-1], Eligible=iso(2)[:-1], Start=iso(2)[:-1], End=iso(3)[:-1]))
    report = audit(records, node(), series(100, 0, 1, hpc_job=1))
    assert ledger(report)["allocated"] == 1
    assert {"timezone_assumed", "telemetry_misaligned"} <= ids(report["warnings"])
    assert buckets(audit(records, node(), series(100, 0, 1, hpc_job=1), "--timezone", "Africa/Cairo"))[
        "working"
    ] == near(1)


def test_activity_and_energy(audit):
    text = (
        series(90, 0, 2)
        + series(0.3, 0, 2, "DCGM_FI_PROF_SM_OCCUPANCY")
        + series(0.2, 0, 2, "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE")
    )
    text += series(0.4, 0, 2, "DCGM_FI_PROF_DRAM_ACTIVE")
    want = {
        "kernel_percent": 90,
        "sm_active_percent": None,
        "sm_occupancy_percent": 30,
        "tensor_active_percent": 20,
        "memory_bandwidth_percent": 40,
        "mean_power_w": 250,
    }
    assert audit(text + series(250, 0, 2, "DCGM_FI_DEV_POWER_USAGE"))["activity"] == near(want | {"energy_kwh": 0.5})
    counter = series(lambda minute: 250_000 * 60 * minute, 0, 2, "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION")
    assert audit(text + counter)["activity"]["energy_kwh"] == near(0.5, 0.005)


def test_errors_are_changes(audit):
    xid = series(lambda minute: 48 if minute < 60 else 31 if minute < 120 else 79, 0, 8, "DCGM_FI_DEV_XID_ERRORS")
    ecc = series(lambda minute: 3 + (minute > 400), 0, 8, "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL")
    assert audit(series(50, 0, 8) + xid + ecc)["reliability"]["by_cause"] == {"xid": 1, "ecc": 1, "node": 0}


def test_prometheus_range_answers(audit):
    values = [[epoch(0) + 30.5 + 60 * i, "75"] for i in range(60)]
    item = {"metric": {"__name__": "DCGM_FI_DEV_GPU_UTIL", "gpu": "0", "instance": "n1:9400"}, "values": values}
    answer = {"status": "success", "data": {"resultType": "matrix", "result": [item]}}
    assert buckets(audit(answer, sacct(job(1, 0, 1)), node(gres="gpu:1")))["working"] == near(0.75)
    assert "bad query" in audit.refusal({"status": "error", "errorType": "bad_data", "error": "bad query"})


def test_nvidia_smi_logs_are_matched_by_file_name(audit):
    def log(*percents):
        rows = (
            f"2026/01/01 00:{minute:02}:30.00{gpu}, {p} %\n" for minute in range(60) for gpu, p in enumerate(percents)
        )
        return "timestamp, utilization.gpu [%]\n" + "".join(rows)

    files = [audit.write(log(100, 50), "n1.csv"), audit.write(log(0, 0), "n2/gpu.csv")]
    report = audit(*files, sacct(job(1, 0, 1, gpus=2), job(2, 0, 1, "n2", 2, User="u2")), *window(1))
    assert buckets(report) == near({"working": 1.5, "stalled": 0.5, "idle": 2})


def test_nvidia_smi_xml_in_a_loop(audit):
    gpu = "<gpu><uuid>GPU-1a</uuid><utilization><gpu_util>50 %</gpu_util></utilization></gpu>"
    documents = (
        f'<?xml version="1.0" ?>\n<nvidia_smi_log><timestamp>Thu Jan  1 00:{m:02}:30 2026</timestamp>{gpu}</nvidia_smi_log>\n'
        for m in range(60)
    )
    assert buckets(audit("".join(documents))) == near({"working": 0.5, "stalled": 0.5})


def test_dcgmi_dmon(audit):
    header = "#Entity   GPUTL   SMACT   TENSO\nID\n"
    text = (header + "GPU 1     100     0.250   N/A\nGPU 0     0       0.000   N/A\n" * 30) * 2
    assert "--interval" in audit.refusal(text)
    assert buckets(audit(text, "--interval", "1m")) == near({"working": 0.25, "underfilled": 0.75, "idle": 1})


@pytest.mark.heavy
def test_memory_does_not_follow_the_number_of_samples():
    def peak_mib(days):
        with subprocess.Popen([ROOT / "build" / "bench_telemetry", "16", str(days)], stdout=subprocess.PIPE) as source:
            child = subprocess.Popen(
                [UNIDLE, "audit", "-"], stdin=source.stdout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        return usage.ru_maxrss / 1024

    # 18 million more samples would take 400 MiB as plain structs.
    assert peak_mib(440) - peak_mib(44) < 25


def test_a_label_cannot_hide_a_busy_gpu(audit):
    report = audit(sacct(job(1, 0, 1)), node(), series(0, 0, 1, hpc_job=1) + series(100, 0, 1, gpu=1, hpc_job=1))
    assert buckets(report) == near({"working": 1, "no_demand": 3})
    outlived = audit(sacct(job(1, 0, 0.5)), node(), series(100, 0, 1, hpc_job=1), *window(1))
    assert by(outlived, "user", "working") == near({"u1": 0.5, "unknown": 0.5})


def test_a_replaced_card_is_not_a_second_one(audit):
    report = audit(series(100, 0, 0.5) + series(100, 0.5, 1, UUID="GPU-new"))
    assert (ledger(report)["capacity"], ledger(report)["allocated"]) == near((1, 1))


def test_a_gpu_labelled_with_another_job_is_not_joined_by_node(audit):
    samples = series(50, 0, 0.5, hpc_job=1) + series(100, 0, 1, gpu=1, hpc_job=99)
    assert by(audit(sacct(job(1, 0, 1)), node(gres="gpu:2"), samples), "user", "working") == near(
        {"u1": 0.25, "unknown": 1}
    )


def test_a_mig_parents_false_zero_is_not_idle(audit):
    instance = series(15000, 0, 1, "DCGM_FI_DEV_FB_USED", GPU_I_ID=1, GPU_I_PROFILE="3g.20gb", hpc_job=1)
    assert buckets(audit(series(0, 0, 1) + instance)) == near({"unmeasured": 3 / 7, "unexplained": 4 / 7})


def test_the_exporters_own_pod_under_another_name(audit):
    own = {"pod": "cards-abc", "service": "cards"}
    assert ledger(audit(series(90, 0, 1, exported_pod="p", **own) + series(0, 0, 1, gpu=1, **own)))["allocated"] == 1


def test_a_sample_at_the_very_end_of_a_run(audit):
    report = audit(sacct(job(1, 0, 60.5 / 60)), node(gres="gpu:1"), series(lambda minute: 90 * (minute < 61), 0, 2))
    assert (report["runs"], "unowned_kernels" in ids(report["warnings"])) == (1, False)
