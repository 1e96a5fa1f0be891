import gzip

import pytest

from support import buckets, by, ids, ledger, near

CLEAN = "job_id,user,start,end,gpus\n1,zoë,2026-01-15 10:00:00,2026-01-15 12:00:00,4\n2,al,2026-01-15 10:00:00,2026-01-15 11:00:00,0.5\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        gzip.compress(CLEAN[:40].encode()) + gzip.compress(CLEAN[40:].encode()),
        "GPU jobs, January\n# exported\n\n" + CLEAN + ",,,,\n",
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace("0.5", '"0,5"'),
        CLEAN.replace(",", " \t ").replace("job_id", "Job ID").replace("gpus", "GPU Count"),
        CLEAN.replace("2026-01-15", "15/01/2026"),
        CLEAN.replace("2026-01-15", "1/15/26"),
        CLEAN + CLEAN,
        '{"user":"zoë","duration":7200,"gpus":4}\n{"gpus":0.5,"duration":"1h","user":"al","note":{"a":[1]}}\n',
        '[\n{"user":"zoë","Duration (min)":120,"gpus":4},\n{"user":"al","Duration (min)":60,"gpus":"0.5"}]\n',
    ],
    ids=range(16),
)
def test_a_file_as_people_save_it(audit, saved):
    report = audit(saved)
    assert (by(report, "user"), report["skipped"]) == ({"zoë": 8, "al": 0.5}, [])


@pytest.mark.parametrize(
    ("text", "option", "settled", "hours"),
    [
        ("start,end,gpus\n01/02/2026,01/03/2026,1\n", "dmy", ["--columns", "start=start:mdy"], 24),
        ("duration;gpus\n3.600;1\n", "--decimal", ["--decimal", "comma"], 1),
        ("duration,gpus\n2:30,2\n", ":h", ["--columns", "duration=duration:h"], 5),
        ("start,end,gpus\n46027.25,46027.75,1\n", "excel", ["--columns", "start=start:excel,end=end:excel"], 12),
        ("submit,duration,gpus\n5835000000,3600,1\n", ":us", ["--columns", "submit=submit:us"], 1),
        ("t,cards\n90,2\n", "--columns", ["--columns", "duration=t:min,gpus=cards"], 3),
    ],
)
def test_two_readings_are_never_guessed(audit, text, option, settled, hours):
    assert option in audit.refusal(text)
    assert ledger(audit(text, *settled))["allocated"] == near(hours)


def test_a_later_row_settles_the_order_of_dates(audit):
    assert ledger(audit("start,end,gpus\n01/02/2026,02/02/2026,1\n13/02/2026,14/02/2026,1\n"))["allocated"] == 48


def test_rows_with_no_id_are_distinct_within_a_file(audit):
    text = "submit,duration,gpus\n0,3600,1\n0,3600,1\n"
    report = audit(text, text)
    assert (ledger(report)["allocated"], report["jobs"]) == (2, 2)
    assert "start_assumed" in ids(report["warnings"])


def test_a_row_with_a_gpu_index_is_one_gpu(audit):
    rows = "".join(
        f"7,0,0,3600,2,{node},{index},{percent}\n" for node, index, percent in (("a", 0, 90), ("a", 1, 0), ("b", 0, 60))
    )
    text = "id,submit,start,end,gpus,node,gpu_index,utilization\n" + rows
    report = audit(text, text)
    assert buckets(report) == near({"working": 1.5, "stalled": 0.5, "idle": 1})
    assert (report["runs"], by(report, "node")) == (1, {"a": 2, "b": 1})


def test_utilization_as_a_ratio(audit):
    text = "duration,gpus,utilization\n3600,1,0.8\n"
    assert buckets(audit(text))["working"] == near(0.8)
    assert buckets(audit(text, "--columns", "utilization=utilization:percent"))["working"] == near(0.008)


def test_a_table_of_nodes_and_waiting_jobs(audit):
    jobs = "id,submit,start,end,gpus,cpus,memory,node,kind\n1,0,0,3600,1,2,60 GB,a,serving\n2,0,,,2,2,8G,,\n"
    report = audit(jobs, "node,gpus,cpus,memory_gb\na,4,16,64\n")
    assert buckets(report) == {"unmeasured": 1, "stranded": 2, "no_demand": 1}
    assert by(report, "kind") == {"serving": 1}


def test_a_mapping_to_a_column_that_is_not_there(audit):
    assert "'cards', but the columns are job_id, user" in audit.refusal(CLEAN, "--columns", "gpus=cards")


@pytest.mark.parametrize(
    ("text", "options", "hours"),
    [
        (
            "id,submit,start,end,gpus,state\n1,1767225600,0,1767229200,1,CANCELLED\n2,1767225600,1767225600,1767229200,1,\n",
            [],
            1,
        ),
        ("start,end,duration,gpus\n2026-01-01 00:00,2026-01-01 02:00,2,1\n", [], 2),
        ("start,end,service,gpus\n2026-01-01 00:00,2026-01-01 02:00,7000,1\n", [], 2),
        ("SpentHours,gpus\n2,1\n", ["--columns", "duration=SpentHours"], 2),
        ("id,duration,gpus\n12,3600,4\n12.batch,3600,4\n12.0,3600,4\n13.0,3600,1\n", [], 5),
        ("start,end,gpus\n20260101,20260103,1\n", ["--columns", "start=start:ymd,end=end:ymd"], 48),
        ('duration,gpus,gpu_id\n3600,2,"0,1"\n3600,4,0-3\n', [], 6),
        ("id,cluster,submit,duration,gpus\n1,a,0,3600,4\n1,b,0,3600,1\n", [], 5),
    ],
)
def test_conventions_of_other_tools(audit, text, options, hours):
    assert ledger(audit(text, *options))["allocated"] == near(hours)


def test_one_reading_over_full_does_not_change_the_scale(audit):
    assert buckets(audit("duration,gpus,utilization\n3600,1,0.5\n3600,1,1.01\n")) == near(
        {"working": 0.5, "stalled": 0.5, "unmeasured": 1}
    )


@pytest.mark.parametrize(
    ("rows", "gpus"), [("a,2,A100\na,2,T4\n", 4), ("a,7,1g.5gb\n", 1), ("n[1-2],4,T4\nn1,4,T4\n", 8)]
)
def test_node_tables(audit, rows, gpus):
    assert ledger(audit("node,gpus,gpu_model\n" + rows))["capacity"] == gpus


@pytest.mark.parametrize("cells", [",Total", ",Total (2 nodes)", ",Subtotal", ",a Total", ",All nodes", "Total,2"])
def test_a_row_of_totals_is_not_a_node(audit, cells):
    report = audit(f"rack,node,gpus\na,total-1,4\na,n2,4\n{cells},8\n")
    assert (ledger(report)["capacity"], [each["line"] for each in report["skipped"]]) == (8, [4])
