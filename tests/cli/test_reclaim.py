"""The flags, rules and journal of `unidle reclaim`. What it does to a cluster is in tests/live."""

import contextlib
import json
import os
import re
import sqlite3
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from support import ROOT, Cli

RULES = "reclaim:\n  idle_for: 1h\n"


class Prometheus(BaseHTTPRequestHandler):
    """Has no series."""

    def do_GET(self):
        self.server.queries.append(unquote(self.path))
        result = [{"value": [0, str(time.time() + self.server.skew)]}] if "vector" in self.path else []
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"status": "success", "data": {"result": result}} | self.server.extra).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Prometheus) as made:
        made.skew, made.extra, made.queries = 0, {}, []
        threading.Thread(target=made.serve_forever, args=[0.02], daemon=True).start()
        yield made
        made.shutdown()


@pytest.fixture
def reclaim(tmp_path, server):
    """Its `slurm` are the flags, and `env` the environment, of a cluster with no jobs."""
    cli = Cli(tmp_path, "reclaim")
    cli.write("#!/bin/sh\necho NodeName=n1 Gres=gpu:1 State=IDLE\n", "bin/scontrol").chmod(0o755)
    cli.write("#!/bin/sh\n", "bin/squeue").chmod(0o755)
    cli.env = {"PATH": str(tmp_path / "bin")}
    cli.slurm = ["--slurm", "--prometheus", f"http://127.0.0.1:{server.server_port}"]
    return cli


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give --idle-for 1h"),
        ("--idle-for 60", "--idle-for '60': write a duration"),
        ("--idle-for 0s", "from 1 s to 7 days"),
        ("--idle-for 1h --kind notebooks", "--kind 'notebooks': choose interactive"),
        ("--idle-for 1h --partition a,", "--partition: write one name"),
        ("--idle-for 1h --namespace a", "--namespace: this is for Kubernetes only"),
        ("--idle-for 1h --action kill", "choose cancel or requeue"),
        ("--idle-for 1h --max-actions many", "--max-actions 'many'"),
        ("--idle-for 1h --apply", "--apply needs --journal"),
        ("--idle-for 1h --every 5", "--every '5'"),
        ("--idle-for 1h --every 5m --json", "--json is for one pass"),
        ("--idle-for 1h --kubernetes", "either --slurm or --kubernetes"),
        ("--history", "--history needs --journal"),
        ("--history --journal none.db", "no such journal"),
    ],
)
def test_bad_flags(reclaim, flags, message):
    assert message in reclaim.refusal(*reclaim.slurm, *flags.split(), env=reclaim.env)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULES + "  graec: 1h\n", ":3: graec '1h': unknown key; here go idle_for, grace"),
        (RULES + "  idle_for: 2h\n", ":3: idle_for '2h': this key is given twice"),
        (RULES + "  grace: 1:30\n", ":3: grace '1:30': write a duration"),
        (RULES + "exempt:\n  - users: ada\n", ":3: exempt: this belongs under 'reclaim:'"),
        (RULES + "  exempt:\n    users: ada\n", ":3: exempt: expected a list"),
        (RULES + "  exempt:\n    - user: ada\n", ":4: user 'ada': unknown key"),
        (RULES + "  exempt:\n    - users: ada, bo\n", ":4: users 'ada, bo': write one name, or a list"),
        (RULES + "  exempt:\n    - users: ada bo\n", ":4: users 'ada bo': write one name, or a list"),
        (RULES + "  exempt:\n    - users: [\u201cada\u201d]\n", ":4: users: use plain quotes"),
        (RULES + "  partitions: []\n", ":3: partitions: write one name"),
        (RULES + "  check_cpu: maybe\n", ":3: check_cpu 'maybe': write true or false"),
        (RULES + "  busy_gpu_percent: 100\n", "up to 50"),
        (RULES + "  warn_on_job: false\n", "nobody would be warned"),
        (RULES + "  webhook: example.org/secret\n", ":3: webhook: the address must start with"),
        (RULES + "  mail_command: mail -s x\n", ":3: mail_command 'mail -s x': write a program"),
        (RULES + "  mail_command: [mail, {user}]\n", ":3: put a word with braces in quotes"),
        ("reclaim:\n  rules:\n    - kinds: batch\n", ":3: this rule needs idle_for"),
        (RULES + "  rules:\n    - max_actions: 1\n", ":4: max_actions '1': unknown key"),
        ("idle_for: 1h\n", ":1: expected 'reclaim:'"),
        ("reclaim: [\n", "not valid YAML"),
    ],
)
def test_bad_rules_are_refused_by_line(reclaim, text, message):
    assert message in reclaim.refusal(*reclaim.slurm, "--config", text, env=reclaim.env)


def test_a_flag_cannot_be_overruled_by_a_list_of_rules(reclaim):
    rules = RULES + "  rules:\n    - kinds: batch\n"
    assert "has a list of rules" in reclaim.refusal(*reclaim.slurm, "--config", rules, "--kind", "interactive")


def test_the_manuals_rules_are_valid_however_they_were_saved(reclaim):
    rules = re.search(r"```yaml\n(reclaim:.*?)```", (ROOT / "docs/reclaim.md").read_text(), re.DOTALL)[1]
    for saved in (rules, rules.replace("\n", " \r\n").encode("utf-16")):
        report = reclaim(*reclaim.slurm, "--config", saved, env=reclaim.env)
        assert (report["schema"], report["applied"], report["jobs"], report["won_back"]) == (1, False, [], None)


def test_rules_that_anyone_could_have_left_in_the_folder_are_not_applied(reclaim):
    path = reclaim.write("price: 2\n" + RULES, "unidle.yaml")
    flags = [*reclaim.slurm, "--apply", "--journal", "j.db"]
    path.chmod(0o644)
    assert reclaim(*flags, env=reclaim.env)["applied"]
    path.chmod(0o666)
    assert "another user can change" in reclaim.refusal(*flags, env=reclaim.env)
    assert reclaim(*flags, "--config", path, env=reclaim.env)["applied"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"skew": 300}, "differ by 5 min"),
        ({"skew": -300}, "differ by 5 min"),
        ({"extra": {"warnings": ["a"]}}, "incomplete"),
    ],
)
def test_a_prometheus_in_doubt_ends_the_pass(reclaim, server, change, message):
    vars(server).update(change)
    assert message in reclaim.refusal(*reclaim.slurm, "--idle-for", "1h", status=1, env=reclaim.env)


def test_a_queue_that_is_cut_short_ends_the_pass(reclaim):
    reclaim.write("#!/bin/sh\necho 12 RUNNING\n", "bin/squeue")
    assert "cut short" in reclaim.refusal(*reclaim.slurm, "--idle-for", "1h", status=1, env=reclaim.env)


def test_a_wide_jobs_long_past_is_read_in_small_answers(reclaim, server):
    """A day of 24 nodes' samples is more than one answer may hold."""
    row = "7 7 N/A RUNNING None 1700000000 1700000000 NONE UNLIMITED 0 ada a p q n[1-30] 30 1 1 N/A N/A gres/gpu=30 x y"
    reclaim.write(f'#!/bin/sh\nfor word in {row}; do printf %s "$word${{4##*:0}}"; done\n', "bin/squeue")
    job = "JobId=7 JobName=x\n   StartTime=1700000000 EndTime=None"
    reclaim.write(f'#!/bin/sh\n[ "$3" = node ] && echo NodeName=n1 Gres=gpu:1 || echo "{job}"\n', "bin/scontrol")
    (row,) = reclaim(*reclaim.slurm, "--idle-for", "20h", env=reclaim.env)["jobs"]
    asked = [re.findall(r"\bn\d+", query) for query in server.queries if "Hostname=~" in query]
    assert (row["reason"], max(map(len, asked)), sum(map(len, asked))) == ("no_telemetry", 2, 30)


def test_the_journal_is_private_and_versioned_and_no_other_file_is_taken_for_it(reclaim):
    flags = [*reclaim.slurm, "--idle-for", "1h", "--apply", "--journal"]
    reclaim(*flags, "j.db", env=reclaim.env)
    assert os.stat(reclaim.folder / "j.db").st_mode & 0o777 == 0o600
    assert reclaim.text("--history", "--journal", "j.db") == "No job has been reclaimed so far.\n"
    with contextlib.closing(sqlite3.connect(reclaim.folder / "j.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "upgrade unidle" in reclaim.refusal(*flags, "j.db", env=reclaim.env)
    notes = reclaim.write("my notes\n" * 200)
    assert "not a database" in reclaim.refusal(*flags, notes, env=reclaim.env)
    assert notes.read_text() == "my notes\n" * 200
