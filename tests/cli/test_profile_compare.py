"""Runs side by side, scaling, and the gate."""

import json

import pytest

from traces import ALL_REDUCE, LOADER, Trace, ids, work

BEFORE = Trace().steps(3, lambda trace: (trace.host(LOADER, 9995), work(trace)))
AFTER = Trace().steps(3, lambda trace: (trace.host(LOADER, 0), trace.launch(14_995)))


def on(gpus, compute, transfer):
    return Trace(0, gpus).steps(3, lambda t: (t.launch(compute - 5), transfer and t.launch(transfer, ALL_REDUCE)))


def test_what_changed(profile):
    report = profile("--compare", BEFORE, AFTER)
    assert report["changes"]["step_ms"] == {"before": 20, "after": 15, "change_percent": -25}
    assert (report["findings_gone"], report["findings_new"], report["scaling"]) == (["data_loader"], [], None)
    assert "from 20 ms to 15 ms, 25% shorter" in profile.text("--compare", BEFORE, AFTER)
    assert "two or more" in profile.refusal("--compare", BEFORE)


def test_a_saved_report_stands_for_its_trace(profile):
    saved = profile(BEFORE)
    for form in (saved, json.dumps(saved, sort_keys=True).encode()):
        assert profile("--compare", form, AFTER)["changes"] == profile("--compare", BEFORE, AFTER)["changes"]
    assert (ids(profile(saved)), "num_workers=0" in profile.text(saved)) == (["data_loader"], True)
    assert "a later unidle" in profile.refusal(saved | {"schema": 2})


def test_where_scaling_stops_paying(profile):
    runs = [on(4, 10_000, 10_000), on(1, 10_000, 0), on(2, 10_000, 2500)]
    scaling = profile("--compare", *runs)["scaling"]
    assert [(p["count"], p["speedup"], p["marginal_percent"]) for p in scaling["points"]] == [
        (1, 1, None),
        (2, 1.6, 60),
        (4, 2, 20),
    ]
    assert (scaling["fixed_batch"], scaling["pays_up_to"]) == ("per-gpu", 2)
    assert "Scaling stops paying after 2 GPUs" in profile.text("--compare", *runs)
    assert profile("--compare", *runs, "--fixed-batch", "global")["scaling"]["pays_up_to"] == 1


def test_a_fixed_global_batch_is_recognised(profile):
    scaling = profile("--compare", on(1, 40_000, 0), on(2, 20_000, 0), on(4, 10_000, 2500))["scaling"]
    assert (scaling["fixed_batch"], scaling["pays_up_to"], scaling["points"][2]["speedup"]) == ("global", 4, 3.2)


@pytest.mark.parametrize(
    ("runs", "condition", "status"),
    [
        ([BEFORE], "data_loader", 3),
        ([BEFORE], "checkpoint,straggler", 0),
        ([AFTER], "any", 0),
        ([BEFORE], "idle_percent > 49%", 3),
        ([BEFORE], "step_ms>20", 0),
        ([BEFORE], "busy_percent<60", 3),
        ([BEFORE], "mfu_percent<10", 3),
        (["--compare", AFTER, BEFORE], "step_ms>+30%", 3),
        (["--compare", AFTER, BEFORE], "step_ms>+35%", 0),
        (["--compare", AFTER, BEFORE], "busy_percent<-10%", 3),
        (["--compare", BEFORE, AFTER], "data_loader", 0),
    ],
)
def test_the_gate(profile, runs, condition, status):
    result = profile.run("profile", *runs, "--fail-if", condition, "--json")
    assert result.returncode == status, result.stderr
    assert any(verdict["failed"] for verdict in json.loads(result.stdout)["gate"]) == (status == 3)


@pytest.mark.parametrize(
    "condition", ["dataloader", "step_ms", "speed>3", "step_ms>fast", "step_ms>+5%", "step_ms>5%", "any,"]
)
def test_a_gate_that_could_never_fail_is_refused(profile, condition):
    assert "--fail-if" in profile.refusal(BEFORE, "--fail-if", condition)


def test_every_metric_can_be_gated_on(profile, run):
    for name in {*profile(BEFORE)["metrics"], *run("true")["metrics"]}:
        assert profile.run("profile", BEFORE, "--fail-if", f"{name}<0").returncode in (0, 3), name


@pytest.mark.parametrize("runs", [1, 2])
def test_runs_with_no_known_metric_have_no_table(profile, runs):
    known = profile(BEFORE)
    unknown = known | {"metrics": dict.fromkeys(known["metrics"])}
    for saved, has_table in ((known, True), (unknown, False)):
        text = profile.text(*["--compare"] * (runs - 1), *[saved] * runs, "--html", "page.html")
        assert ("<table" in (profile.folder / "page.html").read_text()) == has_table
        assert (" change\n" in text, "\n\n\n" in text) == (has_table and runs > 1, False)
