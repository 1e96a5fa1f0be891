"""The HTML report, in Chromium."""

import pytest

from jobs import H100, use
from plans import SMALL
from support import Cli, job, node, sacct
from traces import ALL_REDUCE, LOADER, Trace, work


@pytest.fixture(scope="module")
def demo_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert Cli(folder).run("demo", "--days", 7).returncode == 0
    return (folder / "unidle-demo" / "report.html").as_uri()


@pytest.fixture
def page(browser, demo_url):
    browser.set_window_size(1200, 900)
    browser.get(demo_url)
    return browser


def test_it_draws_everything_and_loads_nothing(page):
    labels = page.execute_script(
        "return [...document.querySelectorAll('svg')].filter(s => s.getBBox().height > 50).map(s => s.ariaLabel)"
    )
    assert {"The ledger as one bar", "GPUs in each bucket over time", "Allocation by node over time"} <= set(labels)
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.get_log("browser") == []
    assert "nan" not in page.page_source.lower().replace("tenan", "")


def test_tables_sort(page):
    table = page.find_element("css selector", "details table")

    def column(index):
        return page.execute_script(
            "return [...arguments[0].tBodies[0].rows].map(r => r.cells[arguments[1]].textContent)", table, index
        )

    headings = table.find_elements("css selector", "th button")
    headings[0].click()
    assert column(0) == sorted(column(0))
    for descending in (True, False):
        headings[1].click()
        hours = [float(text.replace(",", "")) for text in column(1)]
        assert hours == sorted(hours, reverse=descending)


def test_light_and_dark(page):
    def is_dark():
        return (
            int(page.execute_script("return getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128
        )

    for scheme in ("light", "dark"):
        page.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )
        assert is_dark() == (scheme == "dark")
    page.find_element("id", "theme").click()
    assert not is_dark()


def test_it_fits_a_narrow_window(page):
    page.set_window_size(500, 800)
    assert page.execute_script("return document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_names_stay_text(browser, audit):
    name = "</title><img/src=x/onerror=document.title='run'>"
    records = sacct(
        job(1, 0, 9, "<i>n", User=name, Account=name, Partition=name, State="FAILED"), job(2, 0, 1, Start=name)
    )
    audit.text(records, node("<i>n", "gpu:<u>:4"), "--html", "page.html")
    browser.get((audit.folder / "page.html").as_uri())
    assert browser.execute_script("return document.querySelectorAll('img, u, td i:not([class])').length") == 0
    assert name in browser.find_element("tag name", "main").text


@pytest.mark.parametrize("command", ["simulate", "pack"])
def test_the_comparison_pages_draw_their_charts_and_keep_names_as_text(browser, tmp_path, command):
    name = "<img src=x onerror=alert(1)>"
    inputs = {
        "simulate": [
            sacct(job(1, 0, 1, gpus=4), job(2, 1, 2, gpus=4, submit=0)),
            node(),
            "--scenario",
            f"name: '{name}'\nadd_nodes: 1x4\n",
        ],
        "pack": [
            "sn,gpu\na,8\nb,8\n",
            f"name,num_gpu,gpu_milli,gpu_spec\na,1,600,\nb,1,1000,\nc,0,0,{name}\n",
            "--seeds",
            2,
        ],
    }
    Cli(tmp_path, command).text(*inputs[command], "--html", "page.html")
    browser.set_window_size(1200, 900)
    browser.get((tmp_path / "page.html").as_uri())
    lines = browser.execute_script("return [...document.querySelectorAll('path.line')].map(p => p.getBBox().width)")
    assert (len(lines) >= 8, min(lines) > 100) == (True, True)
    assert name in browser.find_element("tag name", "main").text
    for heading in browser.find_elements("css selector", "th"):
        heading.click()
    assert (browser.find_elements("tag name", "img"), browser.get_log("browser")) == ([], [])


HOSTILE = "</title></text><img src=x onerror=alert(1)>"


def open_page(browser, path):
    browser.set_window_size(1200, 900)
    browser.get(path.as_uri())
    assert HOSTILE[:20] in browser.find_element("tag name", "main").text
    assert (browser.find_elements("tag name", "img"), browser.get_log("browser")) == ([], [])


def test_a_steps_timeline_is_drawn_to_scale(browser, profile):
    def body(trace):
        trace.event("user_annotation", HOSTILE, trace.now, 5000)
        trace.host(LOADER, 4995)
        work(trace, name=HOSTILE)
        trace.launch(5000, ALL_REDUCE)

    profile.text(Trace(gpu={"name": HOSTILE}).steps(3, body), "--html", "page.html")
    open_page(browser, profile.folder / "page.html")
    boxes = browser.execute_script(
        "return ['data_loader', 'compute', 'communication_transfer'].map(cause => document.querySelector("
        "`path.cause-${cause}`).getBBox()).flatMap(box => [box.x, box.width])"
    )
    assert boxes == pytest.approx([84, 225, 309, 450, 759, 225], abs=2)


def test_the_pages_of_a_run_and_of_a_comparison(browser, run, profile):
    run.gpus(H100 | {"name": HOSTILE})
    report = run.shell(use(util=90) + "; sleep 2", flags=["--html", "run.html"])
    open_page(browser, run.folder / "run.html")
    assert len(browser.find_elements("css selector", "path.line")) == 6
    report["findings"] = [{"id": HOSTILE, "title": HOSTILE, "changes": [HOSTILE], "evidence": [{"text": HOSTILE}]}]
    report["metrics"] |= {HOSTILE: 1, "step_ms": 5, "gpus": 2}
    profile.text("--compare", Trace().steps(2, work), report, "--html", "page.html")
    open_page(browser, profile.folder / "page.html")
    assert len(browser.find_elements("css selector", "path.line")) == 2


def test_a_plans_frontier_is_drawn_and_names_stay_text(browser, plan):
    prices = "provider,gpu,gpus,price_per_gpu_hour\n<b>one</b>,H100,8,3\n<img src=x>,A100,8,1.8\n"
    report = plan(SMALL, "--tokens", "10B", "--offers", prices, "--html", "plan.html")
    browser.get((plan.folder / "plan.html").as_uri())
    dots = browser.find_elements("css selector", "circle.dot")
    assert len(dots) == len(report["options"]) > 10
    best = [dot.rect for dot in browser.find_elements("css selector", "circle.series0")]
    assert len(best) == sum(option["on_frontier"] for option in report["options"])
    assert [box["y"] for box in best] == sorted(box["y"] for box in best)
    labels = [label.rect for label in browser.find_elements("css selector", "circle.series0 + text")]
    for dot, label in zip(best, labels, strict=True):  # The line never passes below and to the left of a dot.
        assert label["x"] + label["width"] < dot["x"] + dot["width"] / 2
        assert label["y"] > dot["y"] + dot["height"] / 2
    assert "<b>one</b>" in browser.find_element("tag name", "body").text
    assert browser.find_elements("css selector", "img, td b") == []
