"""Public traces from real GPUs."""

import csv
import gzip
import json

import pytest

from traces import causes, finding, ids

pytestmark = pytest.mark.heavy


def test_busy_time_is_the_union_of_all_gpu_work(profile, data):
    paths = [path for path in sorted(data.glob("profiles/*.json.gz")) if path.stat().st_size < 1_100_000]
    assert len(paths) > 10
    for path in paths:
        events = json.loads(gzip.decompress(path.read_bytes()), parse_float=str)["traceEvents"]
        work = [
            e
            for e in events
            if e.get("ph") == "X" and e["cat"].lower().removeprefix("gpu_") in ("kernel", "memcpy", "memset")
        ]
        busy = end = 0
        for start, length in sorted((nanoseconds(e["ts"]), nanoseconds(e["dur"])) for e in work):
            busy, end = busy + max(0, start + length - max(start, end)), max(end, start + length)
        report = profile(path)
        assert (report["ranks"][0]["busy_us"], report["skipped"]) == (pytest.approx(busy / 1000, abs=1e-3), []), path
        assert causes(report)


def nanoseconds(value):
    whole, _, fraction = str(value).partition(".")
    return int(whole) * 1000 + int(fraction.ljust(3, "0")[:3])


@pytest.mark.parametrize("pair", ["resnet50-v100", "resnet50-jan2021"])
def test_the_range_holds_what_workers_really_saved(profile, data, pair):
    before, after = (data / "profiles" / f"{pair}-workers{count}.json.gz" for count in (0, 4))
    saving = finding(profile(before), "data_loader")["saving_percent"]
    comparison = profile("--compare", before, after)
    assert saving["low"] < -comparison["changes"]["step_ms"]["change_percent"] < saving["high"]
    assert comparison["findings_gone"] == ["data_loader"]


def test_resnet50_has_its_published_arithmetic(profile, data):
    """About 4.1 billion multiply-adds an image going forward, and twice that going back."""
    report = profile(data / "profiles/resnet50-v100-workers4.json.gz")
    flops = report["efficiency"]["tflops_per_gpu"] * 1e12 * report["metrics"]["step_ms"] / 1e3
    assert flops == pytest.approx(32 * 4.1e9 * 2 * 3, rel=0.02)


def test_overlap_is_close_to_htas(profile, data):
    """HTA drops the last step."""
    with (data / "profiles/hta-results.csv").open() as file:
        published = {row["trace"]: row["overlap_pct"] for row in csv.DictReader(file)}
    for name in ("a100-rank3of8.json.gz", "v100-rank1of2.json.gz", "a100-rank0of16.json.gz"):
        assert profile(data / "profiles" / name)["metrics"]["overlap_percent"] == pytest.approx(
            float(published[name]), abs=2.5
        )


def test_nsight_processes_become_ranks(profile, data):
    report = profile(data / "profiles/nsys-h100-2gpu.sqlite.gz")
    assert ([rank["devices"][0]["device"] for rank in report["ranks"]], ids(report)[0]) == ([0, 1], "host_device_copy")
