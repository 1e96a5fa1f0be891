"""The dashboard of `unidle serve`, in Chromium."""

import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browsers import Tab

from plans import SMALL, SMALL_PARAMETERS
from serving import Serving, eventually
from support import job, k8s_node, listing, node, pod, sacct, series

TOKEN = "operators-0123456789"
TEAM = "one-team-0123456789"
SHORT_JOBS = 120


def history():
    """Ten days. Ada's job works and Bob's idles, on the first day. Cy's short ones, with no telemetry, come last."""
    jobs = [
        job(1, 0, 10, User="ada", Account="vision", JobName="train"),
        job(2, 1, 7, "n2", User="bob", Account="vision", JobName="notebook"),
        *(job(100 + i, 180 + i / 2, 180.5 + i / 2, User="cy", Account="speech") for i in range(SHORT_JOBS)),
    ]
    samples = series(90, 0, 10) + "".join(series(0, 1, 7, host="n2", gpu=gpu) for gpu in range(4))
    return [sacct(*jobs), node() + node("n2"), samples, "--price", 2]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    serve = Serving(tmp_path_factory.mktemp("dashboard"))
    yield serve.start(*history())
    serve.close()


@pytest.fixture
def tab(browser):
    """Fails on any fault of script or policy. The browser logs a refused request too, which is none."""
    browser.set_window_size(1200, 900)
    yield Tab(browser)
    browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


class Proxy(BaseHTTPRequestHandler):
    """Puts the server under /gpus/. `meddle` may delay a request, or give a status in its answer's place."""

    def do_GET(self):
        status = self.server.meddle(self.path) if self.path.startswith("/gpus/") else 404
        headers, body = [("Retry-After", "1"), ("Content-Length", "0")], b""
        if not status:
            connection = http.client.HTTPConnection("127.0.0.1", self.server.behind, timeout=120)
            connection.request("GET", self.path.removeprefix("/gpus"), headers=dict(self.headers))
            reply = connection.getresponse()
            status, headers, body = reply.status, reply.getheaders(), reply.read()
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as front:
        front.behind, front.url = server.port, f"http://127.0.0.1:{front.server_port}/gpus"
        front.meddle = lambda _: None
        threading.Thread(target=front.serve_forever).start()
        yield front
        front.shutdown()


def test_the_overview_draws_the_reports_charts_from_this_server_alone(tab, server):
    tab.open(server.url)
    assert tab.tiles()["Paid for"] == "$3,840"  # 8 GPUs for 240 hours.
    drawn = tab.run(
        "return [...document.querySelectorAll('svg')].filter(s => s.getBBox().height > 50).map(s => s.ariaLabel)"
    )
    assert {"The ledger as one bar", "GPUs in each bucket over time", "Allocation by node over time"} <= set(drawn)
    widths = tab.run(
        "return [...document.querySelectorAll('[data-by=account] .bar i.idle')].map(i => i.offsetWidth / i.parentNode.offsetWidth)"
    )
    assert widths == pytest.approx([6 / 16], abs=0.01)
    assert tab.texts("#status span")[1] == "122 runs from 2026-01-01 00:00 to 2026-01-11 00:00 UTC"
    loaded = tab.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(url.startswith(server.url + "/") for url in loaded)
    assert tab.browser.get_log("browser") == []


def test_from_the_cluster_to_a_job_and_back(tab, server):
    tab.open(server.url).click("vision", "[data-by=account]")
    assert (tab.crumbs(), tab.tiles()["Allocated"], tab.jobs()) == (["Cluster", "accountvision"], "$32.00", ["1", "2"])
    assert tab.click("bob", "[data-by=user]").tiles()["Allocated"] == "$12.00"
    tab.click("2", ".jobs")
    assert tab.crumbs() == ["Cluster", "accountvision", "userbob", "job2"]
    facts = dict(zip(tab.texts("dt"), tab.texts("dd"), strict=True))
    assert (facts["Name"], facts["Nodes"], facts["End, UTC"]) == ("notebook", "n2", "2026-01-01 07:00")
    assert (tab.tiles()["Allocated"], tab.tiles()["Held by jobs, not working"]) == ("$12.00", "100%")
    assert "(6 h)" in tab.find("#content header .note").text
    tab.browser.refresh()
    assert tab.settle().browser.title == "2 · bob · vision · Overview · unidle"
    assert tab.back().crumbs()[-1] == "userbob"
    assert tab.click("Cluster").tiles()["Paid for"] == "$3,840"
    assert tab.click("2", ".findings").crumbs() == ["Cluster", "job2"]


def test_the_reports_tables_still_sort(tab, server):
    tab.open(server.url)
    for order in (["speech", "vision"], ["vision", "speech"]):
        assert tab.click("Account or namespace", "[data-by=account]").texts("[data-by=account] td a") == order


def test_periods_count_back_from_the_end_of_the_history_and_stay_inside_it(tab, server):
    tab.open(server.url)
    for preset, paid in (("24 hours", "$384"), ("7 days", "$2,688"), ("90 days", "$3,840"), ("All", "$3,840")):
        assert (tab.click(preset).tiles()["Paid for"], tab.texts("#presets [aria-current]")) == (paid, [preset])
    tab.set("#from", "2025-12-01")
    tab.set("#to", "2026-01-02")
    assert (tab.click("Show").tiles()["Paid for"], tab.texts("#presets [aria-current]")) == ("$768", [])
    assert tab.click("Jobs").jobs() == ["1", "2"]


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("overview?from=2027-01-01", "Nothing to show / The history is of 2026-01-01 00:00 to 2026-01-11 00:00 UTC."),
        ("overview?from=2026-01-05&to=2026-01-04", "That cannot be answered / The period must be two dates"),
        ("overview?from=soon", "That cannot be answered / The period must be two dates"),
        ("overview?job=99", "Nothing to show"),
        ("jobs?user=ada&period=24h", "Nothing to show"),
        ("jobs?sort=size", "That cannot be answered / Sort 'size'"),
    ],
)
def test_an_address_with_nothing_behind_it_says_so(tab, server, address, said):
    assert tab.open(server.url, f"#/{address}").notice().startswith(said)


def test_jobs_are_paged_and_sorted_and_unknown_is_no_zero(tab, server):
    tab.open(server.url, "#/jobs")
    rows = [tab.texts(f".jobs tr:nth-child({row}) td")[5:9] for row in (1, 2, 3)]
    assert rows == [["10", "0", "$20.00", "90%"], ["6", "6", "$12.00", "0%"], ["0.5", "\u2013", "$1.00", "\u2013"]]
    assert tab.run("return [...document.querySelectorAll('.jobs .bar')].slice(0, 3).map(bar => bar.title)") == [
        "working 90%, stalled 10%",
        "idle 100%",
        "unmeasured 100%",
    ]
    seen = tab.jobs() + tab.click("Next").jobs() + tab.click("Next").jobs()
    assert sorted(map(int, seen)) == [1, 2, *range(100, 100 + SHORT_JOBS)]
    assert (tab.texts(".pager .note"), tab.texts(".pager a")) == (["101 to 122 of 122"], ["Previous"])
    assert tab.click("Idle").jobs()[0] == "2"
    assert tab.click("Start, UTC").jobs()[:2] == ["219", "218"]


def test_the_keyboard_alone_will_do_and_keeps_its_place(tab, server):
    tab.open(server.url, "#/jobs")
    for text in ("7 days", "Idle", "Next"):
        tab.control(text).send_keys("\n")
        assert tab.settle().run("return document.activeElement.textContent") == text
    tab.find("#find-kind").send_keys("Job")
    assert tab.type("#find-name", " 150\n").jobs() == ["150"]


def test_a_what_if(tab, server):
    tab.open(server.url).click("What if")
    tab.run("const real = fetch; fetch = (url, options) => (window.sent = options.body, real(url, options))")
    tab.type("[name=add_nodes]", "1x4").click("7 days")
    tab.type("[name=flags]", "--vary reclaim-idle=30m,2h --whole-nodes\n")
    assert tab.texts("#content table")[0].startswith("baseline30m2h")
    levers = {"add_nodes": "1x4", "vary": "reclaim-idle=30m,2h", "whole_nodes": True}
    assert json.loads(tab.run("return sent")) == levers | {"from": "2026-01-04T00:00:00Z"}
    assert tab.click("Jobs").click("What if").texts("#content table")[0].startswith("baseline30m2h")
    assert "7 days" in tab.find("#content .note").text
    assert tab.texts("path.line") == ["baseline", "30m", "2h"]
    for flags, said in (("--add-nodes 2x4", "already set"), ("pool", "is not a flag"), ("--colour 1", "'colour'")):
        assert said in tab.type("[name=flags]", flags + "\n").notice()
    assert tab.back().find("[name=flags]").get_property("value") == "pool"
    tab.click("Start again").find(".ideas a").click()
    assert tab.settle().texts("#content table")[0].startswith("baseline30m2h8h")
    assert tab.find("[name=add_nodes]").get_property("value") == ""


def test_a_plan_of_the_example_and_of_a_file(tab, server, tmp_path):
    tab.open(server.url, "#/plan").type("[name=tokens]", "1B").click("Plan the job")
    assert len(tab.texts("circle.dot")) > 5
    (tmp_path / "config.json").write_text(json.dumps(SMALL), encoding="utf-16")
    tab.find("[type=file]").send_keys(str(tmp_path / "config.json"))
    eventually(lambda: tab.find("[name=config]").get_property("value") == json.dumps(SMALL))
    tab.set("[name=serve]", "yes")
    tab.type("[name=batch]", "8").type("[name=gpu]", "H100\n")
    want = server("plan", {"config": SMALL, "serve": True, "batch": 8, "gpu": "H100"})
    assert (want["parameters"], tab.texts("#content h1")) == (SMALL_PARAMETERS, [want["headline"]])
    assert "is not JSON" in tab.type("[name=config]", "{").click("Plan the job").notice()


def test_names_stay_text(tab, serve):
    name = "</main><img/src=x/onerror=alert(1)>\"'&amp;#?+%é"
    records = sacct(job(1, 0, 9, User=name, Account=name, Partition=name, JobName=name), job(2, 0, 1, Account="b"))
    tab.open(serve.start(records, node(gres="gpu:<u>:4")).url)
    for text, within in ((name, "[data-by=account]"), (name, "[data-by=user]"), ("Jobs", "#tabs"), ("1", ".jobs")):
        assert name in tab.click(text, within).find("#content").text
        assert tab.texts("main img, main u") == []
    assert tab.crumbs() == ["Cluster", f"account{name}", f"user{name}", "job1"]
    assert tab.type("#find-name", "<img src=x>\n").crumbs()[-1] == "account<img src=x>"
    assert (tab.notice().startswith("Nothing to show"), tab.texts("main img")) == (True, [])


def test_a_token_is_asked_for_kept_for_the_tab_and_limits_what_is_offered(tab, serve):
    server = serve.start(*history(), "--token-file", f"{TOKEN}\n{TEAM} accounts=vision\n")
    tab.open(server.url, "#/jobs")
    for wrong, said in (("wrong", "does not know that token"), ("тайна", "plain ASCII")):
        tab.type("#token", wrong + "\n")
        eventually(lambda said=said: said in tab.find("#token-fault").text)

    def enter(token):
        tab.find("#token").send_keys(token + "\n")
        eventually(tab.jobs)

    enter(TOKEN)
    tab.browser.refresh()
    assert (len(tab.settle().jobs()), tab.texts("#tabs a")) == (50, ["Overview", "Jobs", "What if", "Plan"])
    assert TOKEN not in tab.run("return location.href + document.cookie + JSON.stringify(localStorage)")
    tab.click("Forget the token")
    assert ("speech" in tab.browser.page_source, tab.run("return sessionStorage.length")) == (False, 0)
    enter(TEAM)
    assert (tab.jobs(), tab.crumbs()) == (["1", "2"], ["Your share: vision"])
    assert tab.texts("#tabs a") == ["Overview", "Jobs", "Plan"]
    assert tab.click("Overview").tiles()["Allocated"] == "$32.00"
    assert tab.open(server.url, "#/what-if?run=1").notice().startswith("Not with this token")
    assert "may see only vision" in tab.open(server.url, "#/overview?account=speech").notice()


def test_an_empty_store_then_newer_data_then_no_server(tab, serve):
    server = serve.start()
    assert tab.open(server.url).notice().startswith("No history yet")
    serve.add(sacct(job(1, 0, 2)))
    eventually(lambda: tab.look_for_news() or tab.texts("#refresh"))
    assert tab.click("Show newer data").jobs() == ["1"]
    server.kill()
    eventually(lambda: tab.look_for_news() or "no longer answers" in tab.find("#alerts").text)
    assert tab.click("Jobs").notice() == "Something failed / The server cannot be reached."


def test_a_store_of_one_list_of_pods(tab, serve):
    pods = [pod("train", {"nvidia.com/gpu": "2"}, namespace="vision"), pod("talk", {"nvidia.com/gpu": "1"})]
    tab.open(serve.start(listing(k8s_node(), *pods)).url)
    assert tab.tiles()["Held, not measured"] == "75%"
    assert tab.click("vision", "[data-by=account]").jobs() == ["vision/train"]
    assert "train" in tab.click("vision/train", ".jobs").texts("dd")


def test_a_collector_that_fails_is_shown(tab, serve, proxy):
    server = serve.start("--prometheus", proxy.url.removesuffix("/gpus"))
    eventually(lambda: server("status")["collectors"][0]["error"])
    assert "fails (not read yet)" in tab.open(server.url).find("#alerts").text


def test_behind_a_path_prefix_a_late_answer_does_not_replace_a_newer_page(tab, proxy):
    asked, released = threading.Event(), threading.Event()

    def hold(path):
        if "ledger" in path and "vision" in path:
            asked.set()
            released.wait(120)

    proxy.meddle = hold
    tab.open(proxy.url).control("vision", "[data-by=account]").click()
    assert asked.wait(120)
    assert tab.texts("#progress") == ["Adding up the GPU-hours"]
    tab.type("#find-name", "speech\n")
    released.set()
    tab.browser.execute_async_script("fetch('api/v1/ledger?account=vision&format=html').then(() => arguments[0]())")
    assert (tab.settle().tiles()["Allocated"], tab.texts("#progress")) == ("$120", [""])


def test_a_busy_server_is_asked_again_and_a_failure_can_be_retried(tab, proxy):
    statuses = [503, 502]
    proxy.meddle = lambda path: statuses.pop(0) if "ledger" in path and statuses else None
    assert tab.open(proxy.url).notice() == "Something failed / The server answered with status 502."
    assert tab.click("Try again").tiles()["Paid for"] == "$3,840"


def test_the_theme_follows_the_system_until_it_is_chosen(tab, proxy):
    def is_dark():
        return int(tab.run("return getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    tab.open(proxy.url, "#/plan")
    for scheme in ("light", "dark"):
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        tab.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        assert is_dark() == (scheme == "dark")
    tab.click("Light or dark").open(proxy.url, "#/plan")
    assert not is_dark()


def test_every_page_fits_a_phone(tab, server):
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    tab.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        for address in ("overview", "overview?job=2", "jobs", "what-if?run=1", "plan?run=1"):
            assert tab.open(server.url, f"#/{address}").notice() == ""
            assert tab.run("return document.documentElement.scrollWidth") <= 360, address
    finally:
        tab.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_finding_leads_to_its_trial(tab, serve):
    padded = sacct(*(job(i, i, i + 0.5, TimelimitRaw=2880) for i in range(10)))
    tab.open(serve.start(padded, node()).url).click("Try it here")
    assert tab.find("[name=flags]").get_attribute("value") == "--tight-limits 2"
    assert "tight limits 2" in tab.find("#content").text
