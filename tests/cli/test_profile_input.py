"""Traces as they are really written: old, malformed, cut short, or from Nsight Systems."""

import gzip
import json
import random
import sqlite3

import pytest

from traces import GEMM, LOADER, Trace, causes, caveats, ids, work


def sample(**options):
    return Trace(**options).steps(3, lambda trace: (trace.host(LOADER, 5000), work(trace)))


def text_of(trace):
    return json.dumps(trace, indent=1).encode()


def test_the_layout_of_2021(profile):
    trace = sample(origin=1_610_366_662_254_362)
    old = {"kernel": "Kernel", "cuda_runtime": "Runtime", "user_annotation": "Operator"}
    for event in trace["traceEvents"]:
        event.update(tid="stream 7" if event["cat"] == "kernel" else "1890", cat=old[event["cat"]])
    assert causes(profile(trace)) == causes(profile(sample()))


def test_nanoseconds_since_1970_are_exact(profile):
    events = [f'{{"ph":"X","cat":"kernel","name":"k","ts":1712195498000000.{ns:03},"dur":0.003}}' for ns in (1, 2, 9)]
    rank = profile(f"[{','.join(events)}]".encode())["ranks"][0]
    assert (rank["busy_us"], rank["span_us"]) == (0.007, 0.011)


def test_only_gpu_work_counts_as_busy(profile):
    trace = sample()
    for cat in ("gpu_user_annotation", "cuda_sync", "Trace", "cpu_op"):
        trace.event(cat, "x", 1_000_000, 30_000, 7, stream=7, device=0)
    assert profile(trace)["ranks"][0]["busy_us"] == 30_000


@pytest.mark.parametrize(
    "name",
    [
        rb"C:\Users\train.py",
        b"C:\\ends\\",
        b'say "hi"',
        b'one " quote',
        b'{"a": "b", "c": [1]}',
        b'f("a", "b")',
        b"two\nlines",
        b"\x01\x00\x7f",
        b"\xff\xfe bytes",
    ],
)
@pytest.mark.parametrize("place", [0, 31, -1])
def test_names_that_pytorch_did_not_escape(profile, name, place):
    trace = sample()
    events = trace["traceEvents"]
    events.sort(key=lambda event: event["cat"] == "kernel")
    kernel = next(event for event in events if event["cat"] == "kernel")
    events.remove(kernel)
    events.insert(place if place >= 0 else len(events), kernel | {"name": "NAME"})
    trace["deviceProperties"][0]["padding"] = " " * 1024
    report = profile(text_of(trace).replace(b"NAME", name))
    assert (causes(report), report["skipped"]) == (causes(profile(sample())), [])
    assert report["top_kernels"][1]["name"] == name.decode("cp1252")


@pytest.mark.parametrize("value", [b"inf", b"-nan", b"N/A", b"", b'""default_pg""', b'undefined"', b"[1, 2", b"a b"])
def test_values_that_are_not_json(profile, value):
    trace = sample(rank=3, world_size=8)
    trace["traceEvents"][1]["args"] = {"odd": "VALUE", **trace["traceEvents"][1]["args"]}
    trace = {"distributedInfo": trace.pop("distributedInfo") | {"pg_config": [{"pg_desc": "VALUE"}]}, **trace}
    report = profile(text_of(trace | {"traceName": "VALUE"}).replace(b'"VALUE"', value))
    assert causes(report) == causes(profile(sample()))
    assert (report["ranks"][0]["rank"], report["ranks"][0]["gpu"]) == (3, "NVIDIA H100 80GB HBM3")


def test_other_shapes_of_the_same_trace(profile):
    trace = sample()
    text = text_of(trace)
    shuffled = random.Random(1).sample(trace["traceEvents"], len(trace["traceEvents"]))
    forms = [
        gzip.compress(text),
        gzip.compress(text[:999]) + gzip.compress(text[999:]),
        text.decode().replace("\n", "\r\n").encode("utf-16"),
        b"\xef\xbb\xbf" + text,
        text.replace(b"}\n ]", b"},\n ]"),
        json.dumps(shuffled).encode(),
        json.dumps(json.loads(text, parse_int=float)).encode(),
        json.dumps(shuffled).encode()[:-1],
        json.dumps(trace, sort_keys=True, separators=(",", ":")).encode(),
    ]
    assert [causes(profile(form)) for form in forms] == [causes(profile(trace))] * len(forms)
    assert causes(profile("-", stdin=text.decode())) == causes(profile(trace))


def test_events_larger_than_a_block(profile):
    trace = sample()
    for event in trace["traceEvents"][::9]:
        event["args"]["note"] = 'x\\"' * 70_000
    assert causes(profile(trace)) == causes(profile(sample()))


@pytest.mark.parametrize("packed", [False, True])
def test_a_file_is_read_up_to_its_cut(profile, packed):
    text = text_of(sample())
    whole = gzip.compress(text, 0) if packed else text
    for length in range(len(whole) // 2, len(whole) // 2 + 200, 23):
        report = profile(whole[:length])
        assert 10_000 < report["ranks"][0]["busy_us"] < 20_000
        assert ("trace_truncated" in caveats(report), ids(report)) == (True, ["data_loader"])


def test_impossible_events_are_counted_and_left_out(profile):
    trace = sample(origin=1_700_000_000_000_000)
    trace.event("kernel", "zero", 0, 5)
    trace.event("kernel", "negative", trace.now, -5)
    trace.event("kernel", "absurd", 1e300, 5)
    trace["traceEvents"] += [7, {"ph": "i", "name": "Record Window End", "ts": 2**64}]
    report = profile(trace)
    assert causes(report) == causes(profile(sample()))
    assert sum(skipped["count"] for skipped in report["skipped"]) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not a PyTorch trace"),
        (b'{"jobs": []}', "no traceEvents"),
        (b'{"traceEvents": []}', "holds no PyTorch"),
        (b'{"traceEvents": [\n{"ph": "X", "ca', ":2: the file is cut short"),
        (b'{"traceEvents": [\n\n{"ph": "X", "cat": "kernel", "ts": "soon"}]}', ":3: the event's ts or dur"),
        (text_of(sample()) * 2, "a second trace follows"),
        (gzip.compress(text_of(sample()))[:-8] + bytes(8), "damaged"),
        (b'{"traceEvents": [{"name": "' + b"x" * (40 << 20), "limit of 16 MiB"),
        (b"NVIDIA Tegra Profiler Report 2024\0", "nsys export"),
        (b"SQLite format 3\0" + bytes(5000), "not a database"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(profile, content, message):
    error = profile.refusal(profile.write(content, "trace.json"))
    assert ("trace.json" in error, message in error) == (True, True), error


def test_damage_never_crashes_or_breaks_the_sum(profile):
    text, rng = text_of(sample()), random.Random(7)
    pieces = [b'"', b"{", b"}", b"[", b"]", b"\\", b",", b"\0", b"9" * 12, b"-", b"e308", b""]
    read = 0
    for _ in range(60):
        damaged = bytearray(text)
        for _ in range(rng.randint(1, 30)):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.randint(0, 3)] = rng.choice(pieces)
        result = profile.run("profile", bytes(damaged), "--json", "--html", "page.html")
        assert result.returncode in (0, 2), result.stderr
        if result.returncode == 0:
            read += 1
            assert min(causes(json.loads(result.stdout)).values()) > 0
    assert read > 30


def test_a_folder_with_other_files_and_a_dead_rank(profile):
    profile.write(sample(), "job/rank_1.json")
    profile.write(gzip.compress(text_of(sample())), "job/more/rank-0.json.gz")
    profile.write('{"traceEvents": [', "job/rank2.json")
    profile.write("loss\n0.3\n", "job/log.csv")
    report = profile("job", "job/rank_1.json")
    assert [rank["rank"] for rank in report["ranks"]] == [0, 1]
    assert caveats(report) == {"files_ignored", "traces_unreadable"}
    profile.write("x", "none/a")
    assert "no trace in this folder" in profile.refusal("none")


def nsight(path, trace, processes=(100,)):
    database = sqlite3.connect(path)
    tables = {
        "StringIds": "id, value",
        "NVTX_EVENTS": "start, end, globalTid, text",
        "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
        "CUPTI_ACTIVITY_KIND_KERNEL": "start, end, globalPid, correlationId, shortName",
    }
    for table, columns in tables.items():
        database.execute(f"CREATE TABLE {table} ({columns})")
    names = [GEMM, "cudaLaunchKernel", "cudaStreamSynchronize"]
    database.executemany(
        "INSERT INTO StringIds VALUES (?, ?)", [(i, n + "_v7000" * (i > 0)) for i, n in enumerate(names)]
    )
    for pid in processes:
        for event in trace["traceEvents"]:
            time, process = (event["ts"] * 1000, (event["ts"] + event["dur"]) * 1000), 1 << 48 | pid << 24
            if event["cat"] == "user_annotation":
                database.execute("INSERT INTO NVTX_EVENTS VALUES (?, ?, ?, ?)", (*time, process | pid, event["name"]))
            else:
                table, owner = ("KERNEL", process) if event["cat"] == "kernel" else ("RUNTIME", process | pid)
                row = (*time, owner, event["args"].get("correlation"), names.index(event["name"]))
                database.execute(f"INSERT INTO CUPTI_ACTIVITY_KIND_{table} VALUES (?, ?, ?, ?, ?)", row)
    database.commit()
    database.close()
    return path


def test_nsight_gives_what_kineto_does(profile):
    path = nsight(profile.folder / "a b?#%.sqlite", sample(), processes=(100, 101))
    for source in (path, gzip.compress(path.read_bytes())):
        report = profile(source)
        assert [causes(report, rank) for rank in (0, 1)] == [causes(profile(sample()))] * 2


def test_an_nsight_export_that_is_cut_short(profile):
    whole = nsight(profile.folder / "export.sqlite", Trace().steps(100, work)).read_bytes()
    report = profile(whole[: len(whole) * 3 // 4])
    assert "trace_truncated" in caveats(report)
    assert 100_000 < report["ranks"][0]["busy_us"] < 1_000_000


def test_two_runs_that_name_no_rank_are_not_merged_in_silence(profile):
    trace = Trace().steps(2, work)
    trace.pop("distributedInfo", None)
    assert "ranks_unnamed" in [warning["id"] for warning in profile(trace, trace)["warnings"]]
