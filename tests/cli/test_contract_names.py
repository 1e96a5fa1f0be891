"""Released flags, configuration keys, routes and metrics. The scheduler's routes and metrics are in tests/live."""

import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agents import H100, mig
from pins import assert_pinned, former_names, metrics_in, pinned
from plans import SMALL
from support import Cli, job, node, sacct

JOBS = [sacct(job(1, 0, 1)), node()]
ODD = "xyzzy"


def options_in(usage):
    """A value is "=", and "=..." where the flag can be repeated."""
    usage = usage.partition("\nExamples:")[0]
    options = {"ARGUMENTS"} if "\nArguments:" in usage else set()
    for names, value, more in re.findall(r"^  (-\S+)( \S+)?( \.\.\.)?", usage, re.MULTILINE):
        options |= {name + "=" * bool(value) + more.strip() for name in names.split(",")}
    assert {"-h", "--help"} <= options
    return options - {"-h", "--help"}


def test_commands_and_flags(tmp_path):
    """test_flag_names.py tries the former names, which --help does not show."""
    usage = Cli(tmp_path).run("--help").stdout
    commands = re.findall(r"^  ([a-z][\w-]*)  ", usage, re.MULTILINE)
    found = {command: options_in(Cli(tmp_path, command).text("--help")) for command in commands}
    for command, former, name in former_names():
        found[command] |= {former + flag.removeprefix(name) for flag in found[command] if flag.split("=")[0] == name}
    assert_pinned("flags.txt", found | {"unidle": options_in(usage)})


def keys_of(command):
    """Its flags, as a file would spell them."""
    return {flag.strip("-=.").replace("-", "_") for flag in pinned("flags.txt")[command] if flag.startswith("--")}


class Refuser(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked += self.path
        self.send_error(400)

    def log_message(self, *_):
        pass


@pytest.fixture
def prometheus():
    with HTTPServer(("127.0.0.1", 0), Refuser) as server:
        server.asked, server.flags = "", ["--prometheus", f"http://127.0.0.1:{server.server_port}"]
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.heavy
@pytest.mark.parametrize("place", ["file", "variables"])
def test_settings(tmp_path_factory, prometheus, place):
    """A key is a setting if an odd value for it changes the exit status, or shows."""

    def outcome(words, keys):
        cli, prometheus.asked = Cli(tmp_path_factory.mktemp("settings")), ""
        cli.write("", "data/file")
        if place == "file":
            cli.write("".join(f"{key}: {ODD}\n" for key in keys), "unidle.yaml")
        result = cli.run(*words, env={f"UNIDLE_{key.upper()}": ODD for key in keys if place == "variables"})
        shown = result.stdout + result.stderr + prometheus.asked + str(os.listdir(cli.folder))
        return result.returncode, ODD in shown.lower()

    def settings_among(keys, words, usual):
        if outcome(words, keys) == usual:
            return []
        half = len(keys) // 2
        return settings_among(keys[:half], words, usual) + settings_among(keys[half:], words, usual) if half else keys

    found = set()
    for words in (
        ["audit", *JOBS, "--price", 1],
        ["audit", *prometheus.flags, "--from", "1h"],
        ["serve", *JOBS, "--once"],
        ["plan", SMALL, "--gpu", "l4", "--gpus", 1],
        ["stage", "data"],
        ["stage", "data", "--cache", "cache"],
    ):
        found.update(settings_among(sorted(keys_of(words[0]) - found), words, outcome(words, [])))
    assert_pinned("configuration.txt", {"settings": found}, "settings")


@pytest.mark.heavy
def test_keys_of_scenario_files(simulate):
    def is_known(key):
        return f"'{key}' is not a lever" not in simulate.refusal(*JOBS, "--scenario", f"{key}: 1\n{ODD}: 1\n")

    tried = keys_of("simulate") | pinned("configuration.txt")["scenario"]
    named = simulate.refusal(*JOBS, "--queue", f"a,{ODD}=1").partition("a queue has ")[2]
    found = {"scenario": set(filter(is_known, tried)), "scenario.queues": re.split(", | and ", named.strip())}
    assert_pinned("configuration.txt", found, "scenario")


@pytest.mark.heavy
def test_keys_of_reclaims_rules(tmp_path, prometheus):
    def keys_at(start):
        """Those that the refusal of an odd key offers, each of which must get further than it."""

        def refusal(key):
            text = f"{start} {{{key}: x, {ODD}_too: 1}}\n"
            return Cli(tmp_path, "reclaim").refusal("--slurm", *prometheus.flags, "--config", text)

        offered = refusal(ODD).partition("here go ")[2].strip().split(", ")
        return {key for key in offered if f" {key} 'x': unknown key" not in refusal(key)}

    found = {
        "reclaim": keys_at("reclaim:"),
        "reclaim.exempt": keys_at("reclaim:\n  exempt:\n    -"),
        "reclaim.rules": keys_at("reclaim:\n  rules:\n    -"),
    }
    assert_pinned("configuration.txt", found, "reclaim")


def test_routes_and_what_they_take(serve):
    """test_api.py asks each route that the description has."""
    server = serve.start(*JOBS)
    description = server("openapi.json")

    def followed(item):
        return description["components"][item["$ref"].split("/")[2]][item["$ref"].split("/")[3]]

    found = {}
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            names = found.setdefault(path, {method.upper()})
            names |= {"?" + (each.get("name") or followed(each)["name"]) for each in operation.get("parameters", [])}
            if body := operation.get("requestBody"):
                names |= set(followed(body["content"]["application/json"]["schema"])["properties"])
    assert_pinned("routes.txt", found, "/")
    assert [server.ask(path).status for path in ("/", "/healthz")] == [200, 200]


def test_the_agents_routes_and_metrics(host):
    readings = "copying encoder decoder reserved millijoules sm_clock memory_clock replays corrected rows_corrected "
    readings += "rows_uncorrected remap_failed gpm3 gpm10 gpm13 gpm20 gpm21"
    full = H100 | dict.fromkeys(readings.split(), 1)
    host.job(7, 11)
    host.pod("train", 12)
    others = full | {"pid": 12}, mig((1, "1g.10gb", {}))
    host.gpus(full | {"pid": 11}, *others)
    agent = host.start()
    agent.until(lambda page: page.up() == "012")
    host.gpus(full | {"pid": 11, "xid": 13}, *others)
    late = ("unidle_agent_last_xid", "DCGM_FI_PROF_SM_ACTIVE")
    found = metrics_in(agent.until(lambda page: all(map(page.rows, late))).text)
    labels = {name for metric, names in found.items() if metric.startswith("DCGM") for name in names if "=" in name}
    found = {metric: names - labels if metric.startswith("DCGM") else names for metric, names in found.items()}
    assert_pinned("metrics.txt", found | {"DCGM_*": labels}, "DCGM|unidle_agent")
    assert agent.get("/healthz")
