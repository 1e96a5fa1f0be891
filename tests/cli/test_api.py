"""The routes of `unidle serve`. test_serve_guards.py has the limits, and tests/live the collectors."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from plans import SMALL
from serving import eventually
from support import T0, buckets, by, iso, job, k8s_node, listing, near, node, pod, sacct, series, waiting

EVERYTHING, VISION = "operators-0123456789", "vision-01234567890123"
TOKENS = f"{EVERYTHING}\n{VISION} accounts=vision,audio\n"
SECRET = {"User": "secret-user", "Account": "secret-team", "JobName": "secret-name"}
FILES = [
    sacct(
        job(1, 0, 4, gpus=2, Account="vision", User="ada"),
        job(2, 1, 3, Account="vision", User="bo", submit=0, State="FAILED"),
        job(987651, 0, 4, **SECRET),
        job(987652, 0, 1, Start="secret-value", **SECRET),
        job(987653, -90, 0, State="RUNNING", TimelimitRaw=1, **SECRET),
        waiting(987654, 2, **SECRET),
    ),
    node(),
    series(100, 0, 4, gpu=0, hpc_job=1)
    + series(100, 0, 4, gpu=1, hpc_job=1)
    + series(0, 1, 3, gpu=2, hpc_job=2)
    + series(0, 0, 4, gpu=3, hpc_job=987651),
]


@pytest.fixture
def server(serve):
    files = [serve.write(text, f"secret-file{number}") for number, text in enumerate(FILES)]
    return serve.start(*files, "--price", "3", "--token-file", TOKENS, token=EVERYTHING)


def test_the_ledger_is_the_object_of_audit(serve, server):
    assert server("ledger") == serve.audit("--price", "3")
    assert buckets(server("ledger"))["idle"] == 6
    period = {"from": iso(1), "to": iso(2)}
    flags = ["--price", "3", "--from", iso(1), "--to", iso(2), "--no-replay"]
    assert server("ledger", **period, replay="false") == serve.audit(*flags)
    assert server("ledger", **period, account="vision", user="bo", replay="false") == serve.audit(
        *flags, "--account", "vision", "--user", "bo"
    )
    assert server("ledger", job=1)["gpu_hours"]["allocated"] == 8
    assert server("findings")["findings"] == server("ledger")["findings"] != []


def test_accounts_can_be_selected_and_hidden(audit):
    report = audit(*FILES, "--account", "vision", "--account", "none")
    assert (by(report, "user"), report["selection"]["accounts"]) == ({"ada": 8, "bo": 2}, ["vision", "none"])
    assert "vision" not in audit.text(*FILES, "--account", "vision", "--anonymize", "--json")
    assert "in account 'none'" in audit.refusal(*FILES, "--account", "none")


def test_jobs_are_sorted_and_paged(server):
    def order(**query):
        return [row["id"] for row in server("jobs", **query)["jobs"]]

    assert order() == ["1", "987651", "2"] == [order(limit=1, offset=at)[0] for at in range(3)]
    assert (order(sort="idle"), order(sort="start")[0], order(offset=9)) == (["987651", "2", "1"], "2", [])
    answer = server("jobs", user="bo", to=iso(2))
    assert answer["total"] == 1
    assert answer["jobs"][0] == answer["jobs"][0] | {
        "outcome": "failed",
        "gpus": 1,
        "gpu_model": "a100",
        "nodes": "n1",
        "start": iso(1),
        "end": iso(3),
        "wait_s": 3600,
        "allocated_gpu_hours": 1,
        "cost": 3,
        "kernel_percent": 0,
    }
    assert answer["jobs"][0]["gpu_hours"]["idle"] == 1


def test_a_snapshot_has_jobs_and_no_hours(serve):
    row = serve.start(listing(k8s_node(), pod("p", {"nvidia.com/gpu": "2"})))("jobs")["jobs"][0]
    assert (row["id"], row["gpus"], row["start"], row["allocated_gpu_hours"]) == ("team/p", 2, None, None)


def test_simulate_and_plan_are_the_objects_of_their_commands(serve, server, simulate, plan):
    asked = {"to": iso(3), "reclaim_idle": "30m", "add_nodes": "1x4", "consolidate": False, "whole_nodes": True}
    flags = ["--to", iso(3), "--reclaim-idle", "30m", "--add-nodes", "1x4", "--consolidate", "no", "--whole-nodes"]
    assert server("simulate", asked) == simulate(serve.store, "--price", "3", *flags)
    got = server("plan", {"config": SMALL, "tokens": 1e9, "gpu": ["h100", "l4"], "max_gpus": 8, "compile": True})
    want = plan(SMALL, "--tokens", "1e9", "--gpu", "h100,l4", "--max-gpus", 8, "--compile", "--price", "3")
    assert got["options"] == want["options"] != []


def test_pages_are_those_of_the_commands(server):
    for path, body in (("ledger", None), ("simulate", {}), ("plan", {"config": SMALL, "gpus": 1})):
        reply = server.ask(path, body, format="html")
        assert (reply.headers["Content-Type"], "<svg" in reply.text) == ("text/html; charset=utf-8", True)


def test_answers_are_as_described(server):
    description = server("openapi.json")
    asked = {"simulate": {"policy": "fifo", "queue": ["vision,quota=2"]}, "plan": {"config": SMALL, "gpus": 1}}

    def check(value, content):
        jsonschema.validate(value, content["application/json"]["schema"] | {"components": description["components"]})

    routes = {path: methods for path, methods in description["paths"].items() if path != "/healthz"}
    assert len(routes) == 7
    for path, methods in routes.items():
        ((method, operation),) = methods.items()
        body = asked.get(operation["operationId"])
        if method == "post":
            check(body, operation["requestBody"]["content"])
        check(server(path, body), operation["responses"]["200"]["content"])
        named = [each.get("name") or each["$ref"].split("/")[-1] for each in operation.get("parameters", [])]
        if named:
            assert server.ask(path, body, other=1).error[1].endswith("takes " + ", ".join(named))
    check(server.ask("nothing").json, description["components"]["responses"]["Error"]["content"])


@pytest.mark.parametrize(
    "cases",
    [
        [
            ("ledger?from=soon", None, 400, "from 'soon'"),
            (f"ledger?from={iso(2)}&to={iso(1)}", None, 400, "before"),
            ("ledger?user=a&user=b", None, 400, "twice"),
            ("ledger?user=%zz", None, 400, "hexadecimal"),
            ("ledger?user=%", None, 400, "hexadecimal"),
            ("ledger?format=xml", None, 400, "json, html"),
            ("ledger?user=%ff%00'", None, 404, "no job"),
            (f"ledger?from={iso(900)}", None, 404, "empty"),
            ("jobs?limit=1001", None, 400, "1000"),
            ("jobs?offset=-1", None, 400, "whole number"),
            ("ledger", {}, 405, "GET"),
            ("plan", None, 405, "POST"),
            ("../v2/ledger", None, 404, "no such route"),
        ],
        [
            ("simulate", b"[1]", 400, "JSON object"),
            ("simulate", b"{" * 9999, 400, "JSON object"),
            ("simulate", {"reclaim_idle": "soon"}, 400, "soon"),
            ("simulate", {"whole_nodes": "yes"}, 400, "true or false"),
            ("simulate", {"from": {"a": 1}}, 400, "from"),
            ("simulate", {"policy": {"a": 1}}, 400, "policy takes"),
            ("simulate", {"vary": "seed=1,2,3,4,5,6,7,8,9"}, 400, "8 scenarios"),
            ("plan", {"config": {}}, 400, "config"),
            ("plan", {"config": SMALL, "gpu": ["h100"] * 257}, 400, "256"),
            ("plan", {"config": SMALL, "gpu": "x" * 5000}, 400, "4,096"),
        ],
    ],
    ids=["queries", "bodies"],
)
def test_bad_requests_are_told_why(server, cases):
    for path, body, status, words in cases:
        got, message = server.ask(path, body).error
        assert (got, words in message) == (status, True), (path, message)


def test_no_request_names_a_path_an_address_or_a_command(serve, server):
    """Whoever opened the pipe would wait for ever."""
    os.mkfifo(pipe := serve.folder / "pipe")
    for key in ("scenario", "faults", "files", "runs", "html", "prometheus", "store"):
        assert "no key" in server.ask("simulate", {key: str(pipe)}).error[1]
    for lever in ("faults", "FAULTS", "-faults_"):
        assert "names a file" in server.ask("simulate", {"vary": f"{lever}={pipe}"}).error[1]
    for key in ("model", "offers", "cluster", "gpu_table", "calibrate", "save", "command", "dry_run_steps"):
        assert "no key" in server.ask("plan", {"config": SMALL, key: str(pipe)}).error[1]
    for config in (str(pipe), "org/model"):
        assert "reads nothing" in server.ask("plan", {"config": config}).error[1]

    # A new flag is to be judged before it is added here.
    schemas = server("openapi.json")["components"]["schemas"]
    assert (len(schemas["SimulateRequest"]["properties"]), len(schemas["PlanRequest"]["properties"])) == (55, 51)


def test_a_limited_token_sees_nothing_of_others(server):
    for path, query in (("ledger", {}), ("ledger", {"format": "html"}), ("findings", {}), ("jobs", {})):
        assert "secret" in server.ask(path, **query).text
        for _ in range(2):
            reply = server.ask(path, token=VISION, **query)
            assert (reply.status, "secret" in reply.text, "98765" in reply.text) == (200, False, False)
    assert by(server("ledger", token=VISION), "user") == {"ada": 8, "bo": 2}
    assert server("ledger", token=VISION, replay="true")["replay"] is None
    server("ledger", account="vision")
    assert server("ledger", token=VISION, account="vision")["sources"] == []
    assert server.ask("jobs", token=VISION, account=["vision", "secret-team"]).status == 403
    assert server.ask("simulate", {}, token=VISION).status == 403
    for guess in ({"job": 987651}, {"job": 5}, {"user": "secret-user"}):
        assert server.ask("jobs", token=VISION, **guess).status == 404
    assert server("plan", {"config": SMALL, "gpus": 1}, token=VISION)["options"]
    assert server("status", token=VISION)["accounts"] == ["audio", "vision"]


def test_an_import_beside_the_server_shows(serve):
    server = serve.start()
    assert (server.ask("ledger").error, server("status")["history"]) == ((404, "the store has no history yet"), None)
    now = int((time.time() - T0) / 3600)
    for count in (1, 2):
        serve.add(sacct(job(count, now - 3, now - 1)))
        eventually(lambda count=count: server.ask("ledger").headers["Unidle-Revision"] == str(count), "the revision")
        assert server("ledger")["gpu_hours"]["allocated"] == 2 * count
    assert (server("status")["runs"], server("status")["history"]["hours"]) == (2, 2)
    assert server("ledger", **{"from": "1d", "to": "now"})["window"]["hours"] == near(24)


def test_long_work_holds_up_nothing_else_and_its_queue_is_bounded(serve):
    table = "id,submit,duration,gpus\n" + "".join(f"{n},{T0 + n},{600 + n % 977},{1 + n % 8}\n" for n in range(8000))
    server = serve.start(table, "--nodes", "2x8")
    slow = {"size_for_delay": "1m", "vary": "seed=1,2,3,4,5,6,7,8", "policy": "unidle", "checkpoint_cost": "1m"}
    with ThreadPoolExecutor(40) as pool:
        asked = [pool.submit(server.ask, "simulate", slow | {"rack_size": n}) for n in range(1, 41)]
        refused = eventually(lambda: [each.result() for each in asked if each.done() and each.result().status == 503])
        assert refused[0].headers["Retry-After"]
        assert server("ledger", replay="false")["jobs"] == 8000
        assert server("plan", {"config": SMALL, "gpus": 1})["options"]
        assert not all(each.done() for each in asked)
        server.process.terminate()
        assert server.process.wait() == 0


def test_many_who_ask_at_once_get_one_answer(server):
    with ThreadPoolExecutor(30) as pool:
        answers = set(pool.map(lambda _: json.dumps(server("ledger", to=iso(3))), range(90)))
    assert len(answers) == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--retention", "30"], "--retention '30'"),
        (["--every", "0s"], "--every"),
        (["--from", "soon"], "--from"),
        (["--slurm", "--kubernetes"], "one cluster"),
        (["--tls-key", "key"], "go together"),
        (["--listen", "nowhere:80"], "--listen"),
        (["missing.txt"], "missing.txt"),
    ],
)
def test_bad_flags_create_nothing(serve, flags, words):
    assert words in serve.refusal(*flags)
    assert not serve.store.exists()
