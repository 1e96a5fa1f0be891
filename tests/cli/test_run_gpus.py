"""NVML's side of `unidle run`, through the real loader and a fake library."""

import pytest

from jobs import A100, GIB, H100, use
from traces import caveats, finding, ids

pytestmark = pytest.mark.heavy


def test_kernel_time_is_told_from_real_use(run):
    run.gpus(H100)
    report = run.shell(
        use(util=98, gpm2=20, gpm5=5, milliwatts=250_000, reasons=4) + "; sleep 6", flags=["--price", "3.6"]
    )
    wanted = {
        "kernel_time_percent": 98,
        "sm_active_percent": 20,
        "tensor_active_percent": 5,
        "power_w": 250,
        "power_limit_w": 700,
        "peak_memory_bytes": 8 * GIB,
        "power_capped_percent": 100,
        "slowed_down_percent": 0,
    }
    assert {key: report["gpus"][0][key] for key in wanted} == pytest.approx(wanted, rel=0.11)
    assert (ids(report), caveats(report), report["gpus"][0]["memory_active_percent"]) == (["small_batch"], set(), None)
    assert (report["held_gpu_hours"], report["cost"]["per_day"]) == pytest.approx((report["elapsed_s"] / 3600, 86.4))


def test_before_hopper_there_is_no_sm_activity_and_it_says_so(run):
    run.gpus(A100)
    report = run.shell(use(util=98) + "; sleep 6")
    assert (report["metrics"]["sm_active_percent"], ids(report), caveats(report)) == (None, [], {"no_sm_activity"})
    assert "before Hopper" in " ".join(run.err.split())


def test_only_the_jobs_own_gpus_count(run):
    run.gpus(A100 | {"pid": 1, "util": 10}, A100, A100, A100)
    report = run.shell(use(2, util=90, reasons=0x40) + "; sleep 6", env={"CUDA_VISIBLE_DEVICES": "0,1,GPU-2a"})
    assert [(g["index"], g["used"], g["used_by_others"]) for g in report["gpus"]] == [
        (0, False, True),
        (1, False, False),
        (2, True, False),
    ]
    assert (ids(report), report["metrics"]["busy_percent"]) == (
        ["unused_gpus", "throttling"],
        pytest.approx(90, abs=10),
    )
    assert finding(report, "unused_gpus")["saving_percent"] == {"low": 50, "high": 50}


@pytest.mark.parametrize("pid", [None, 4_000_000])
def test_in_a_container_the_gpu_that_came_into_use_is_the_jobs(run, pid):
    run.gpus(A100 | {"pid": 3_999_999, "util": 100}, A100)
    report = run.shell(use(1, pid, util=30) + "; sleep 6")
    assert ([gpu["used"] for gpu in report["gpus"]], ids(report)) == ([False, True], ["host_code"])


def test_an_unread_gpu_is_unknown_and_not_idle(run):
    run.gpus(A100 | {"mig": 1, "util": None})
    report = run.shell(use() + "; sleep 3")
    assert (report["metrics"]["busy_percent"], ids(report), caveats(report)) == (None, [], {"mig_unmeasured"})


@pytest.mark.parametrize(("fault", "reason"), [(9, "its error 9"), ("hang", "does not answer"), ("crash", "crashed")])
def test_a_sick_driver_costs_only_the_readings(run, fault, reason):
    run.gpus(A100, init=fault)
    report = run.shell("echo done; exit 4", status=4)
    assert (run.out, report["exit_code"], report["gpus"]) == ("done\n", 4, [])
    assert reason in report["warnings"][0]["examples"][0]


def test_readings_before_a_crash_are_kept(run):
    run.gpus(A100)
    report = run.shell(use(util=80) + "; sleep 1.5; " + use(util="crash") + "; sleep 1.5")
    assert ("gpu_readings_stop" in caveats(report), report["metrics"]["busy_percent"]) == (True, 80)


def test_a_container_job_that_is_on_its_gpu_before_the_first_reading(run):
    run.gpus(A100 | {"pid": 3_999_999, "util": 95}, A100)
    report = run("sleep", 2, env={"CUDA_VISIBLE_DEVICES": "0"})
    assert (report["metrics"]["busy_percent"], "gpu_shared" in caveats(report)) == (95, True)
