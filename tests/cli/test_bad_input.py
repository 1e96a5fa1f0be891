import gzip
import random

import pytest

from support import ids, job, k8s_node, ledger, listing, node, pod, pod_metrics, sacct, series, waiting

GOOD = sacct(job(1, 0, 1))


def test_bad_records_are_counted_by_cause_and_lose_no_others(audit):
    text = sacct(
        job(1, 0, 1),
        job(2, 0, 1, Start="noon"),
        job(3, 0, 1, Start="later"),
        job(4, 2, 1),
        job(5, 0, 1, "n[1-99999999999]"),
    )
    path = audit.write(text + "6|u1|cut\n" + sacct(job(7, 0, 1)), "jobs.txt")
    report = audit(path)
    assert ledger(report)["allocated"] == 2
    assert [(s["cause"], s["count"], s["line"]) for s in report["skipped"]] == [
        ("Start is not a time", 2, 3),
        ("End is before Start", 1, 5),
        ("a host list expands past the limit of 65536 names", 1, 6),
        ("the row has too few fields", 1, 7),
    ]
    assert f"skipped 2 records: Start is not a time: 'noon' (first at {path}:3)" in audit.run("audit", path).stderr


def test_a_damaged_json_line_does_not_swallow_the_next(audit):
    row = '{"id":%d,"duration":3600,"gpus":1}\n'
    report = audit(row % 1 + '{"id":2,"durat\nnonsense\n' + row % 3 + '{"id":4')
    assert ledger(report)["allocated"] == 2
    assert (sum(s["count"] for s in report["skipped"]), report["skipped"][0]["line"]) == (3, 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "bad: the file is empty"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "bad: not a text file"),
        (b"PK\x03\x04....", "save it as CSV"),
        (b"Dear operator\n", "bad: not a format that unidle reads"),
        (gzip.compress(GOOD.encode())[:-12], "bad: the gzip data is cut short"),
        (b'{"jobs": [\n{"job_id": 1,', "bad:2: the JSON is cut short"),
        (b"apiVersion: v1\nkind: [Pod\n", "not valid YAML"),
        (b"<nvidia_smi_log>\n<gpu></nvidia_smi_log>\n", "bad:2: not valid XML"),
        (b'id,duration,gpus\n"1,3600,1\n2,3600,1\n', "bad:2: a quote is opened and never closed"),
        (b"id,duration,gpus\n1,long,1\n", "bad:2: duration is not a duration: 'long'"),
        (b"x" * (5 << 20), "bad:1: the line is longer than the limit"),
        (GOOD.encode() + b"x" * (5 << 20), "bad:3: the line is longer than the limit"),
        (b'{"a":' * 100_000, "nested deeper than the limit of 64"),
        (b"apiVersion: v1\nx: " + b"[" * 100_000, "nested deeper than the limit"),
        pytest.param(
            gzip.compress(GOOD.encode() + (b" " * 4095 + b"\n") * 40_000),
            "decompresses past the limit",
            marks=pytest.mark.heavy,
        ),
        pytest.param(
            b"apiVersion: v1\na0: &a0 ["
            + b"x" * 500
            + b"]\n"
            + b"".join(b"a%d: &a%d [*a%d,*a%d]\n" % (i + 1, i + 1, i, i) for i in range(50)),
            "past the limit",
            marks=pytest.mark.heavy,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_exits_2(audit, content, cause):
    assert cause in audit.refusal(GOOD, audit.write(content, "bad"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.txt"], "absent.txt: No such file"),
        (["--from", "yesterday-ish"], "--from"),
        (["--from", "2027-01-01"], "is empty; the input spans"),
        (["--timezone", "Nowhere"], "unknown time zone"),
        (["--price", "2,50"], "--price"),
        (["--currency", "EUR"], "needs a plain --price"),
        (["--nodes", "8"], "COUNTxGPUS"),
        (["--gpus", "0"], "above 0"),
        (["--columns", "colour=x"], "FIELD is one of"),
        (["--user", "nobody"], "no job of user 'nobody'"),
        (["--json", "--csv"], "choose one"),
        (["--frobnicate"], "--frobnicate"),
    ],
)
def test_bad_usage_exits_2(audit, arguments, cause):
    assert cause in audit.refusal(GOOD, *arguments)


def test_a_folder_passes_over_what_is_not_an_export(audit):
    audit.write(GOOD, "exports/deep/jobs")
    audit.write("to do\n", "exports/notes.txt")
    report = audit("exports")
    assert (ledger(report)["allocated"], "files_ignored" in ids(report["warnings"])) == (1, True)
    assert ledger(audit("-", stdin=GOOD))["allocated"] == 1


def test_a_forgotten_page_name_does_not_destroy_an_export(audit):
    path = audit.write(GOOD)
    assert "would overwrite" in audit.refusal("--html", path, GOOD)
    assert path.read_text() == GOOD
    assert "cannot write" in audit.refusal(GOOD, "--html", "no/such/folder.html", status=1)


def test_mangled_input_never_crashes_or_unbalances_the_ledger(audit):
    samples = [
        sacct(job(1, 0, 1, "n[1-2]", 4), job("2_1", 0, 1, tres="gres/shard=2"), waiting("2_[2-9%3]", 0)),
        node(gres="gpu:a100:4(S:0),shard:8", more="GresUsed=gpu:a100:1(IDX:0)"),
        series(50, 0, 0.05, hpc_job=1)
        + series(0.5, 0, 0.05, "DCGM_FI_PROF_GR_ENGINE_ACTIVE", gpu=1, GPU_I_ID=1, GPU_I_PROFILE="1g.5gb"),
        "id,submit,start,end,gpus,node,gpu_index,utilization\n1,0,5,2026-01-01 10:00,2,n1,0,5\n",
        audit.write(listing(k8s_node(), pod("p", {"nvidia.com/gpu": "1"}))).read_text(),
        "\n".join(pod_metrics().splitlines()[::100]),
    ]
    junk = [
        "",
        "-1",
        "0",
        "1e308",
        "99999999999999999999",
        "NaN",
        "|",
        ",",
        '"',
        "\n",
        "[",
        "]",
        "{",
        "\\",
        "é",
        ":",
        "=",
    ]
    dice = random.Random(1)
    for _ in range(120):
        text = dice.choice(samples)
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(text))
            text = text[:at] + dice.choice(junk) + text[at + dice.randint(0, 6) :]
        result = audit.run("audit", text + "\n", samples[0], samples[1], "--csv", "--html", "page.html")
        assert result.returncode in (0, 2), (text, result.stderr)
        if result.returncode == 0:
            total = [float(cell or 0) for cell in result.stdout.splitlines()[1].split(",")[3:17]]
            capacity, allocated, overcommitted, *hours = total
            assert min(total) >= 0, text
            assert sum(hours[6:]) + overcommitted == pytest.approx(allocated, rel=1e-6, abs=1e-4), text
            assert sum(hours) == pytest.approx(capacity or allocated, rel=1e-6, abs=1e-4), text


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("NODELIST|STATE|GRES\n" + "".join(f"n{i}x[1-65000]|idle|gpu:8\n" for i in range(4)), "200,000 nodes"),
        (
            "ReservationName=r StartTime=1767225600 EndTime=1767229200 Nodes=n[1-60000] Flags=MAINT\n" * 2000,
            "1,000,000 names",
        ),
        (sacct(*(job(i, 0, 1, "n[1-65000]") for i in range(400))), "20,000,000 names"),
        ("a," * 5000 + "gpus,duration\n", "4,096 columns"),
    ],
    ids=range(4),
)
def test_small_files_that_expand_past_a_limit(audit, text, limit):
    assert f"limit of {limit}" in audit.refusal(text)


def test_a_trace_is_sent_to_profile(audit):
    assert "which unidle profile reads" in audit.refusal({"schemaVersion": 1, "traceEvents": [{"ph": "X"}]})


def test_our_own_report_is_not_taken_for_a_table_of_jobs(audit):
    assert "a report that unidle wrote" in audit.refusal(audit(GOOD))
