import csv
import json
import statistics

import pytest

from support import near

NODES = "sn,cpu_milli,memory_mib,gpu,model\nbig,64000,1000,4,A100\nsmall,16000,1000,2,T4\n"
HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,mig_profile,gang\n"
POLICIES = ["random", "dotprod", "gpu-clustering", "gpu-packing", "bestfit", "fgd", "unidle"]


def pods(*rows):
    return HEADER + "".join(row + "\n" for row in rows)


def placed(pack, *arguments):
    pack(*arguments, "--placements", "placed.csv")
    with (pack.folder / "placed.csv").open() as file:
        return {row.pop("pod"): tuple(row.values()) for row in csv.DictReader(file)}


def test_every_policy_places_what_fits_and_says_why_not(pack):
    report = pack(
        NODES, pods("a,1000,1,4,1000", "b,15000,1,1,500,T4", "c,2000,1,1,500", "d,0,0,2,1000", "e,0,0,8,1000")
    )
    assert [policy["policy"] for policy in report["policies"]] == POLICIES
    for policy in report["policies"]:
        assert (policy["allocated_percent"], policy["placed_pods"]) == (near(75), 2)
        assert {reason: count for reason, count in policy["refused_pods_by_reason"].items() if count} == {
            "cpus_taken": 1,
            "gpus_taken": 1,
            "no_such_nodes": 1,
        }


def test_a_tie_has_no_winner(pack):
    assert "7 policies tie" in pack.text(NODES, pods("a,1000,1,1,1000"))


def test_fractions_share_the_fullest_card(pack):
    rows = pods("a,0,0,1,600,T4", "b,0,0,1,700,T4", "c,0,0,1,300,T4")
    assert placed(pack, NODES, rows, "--policy", "bestfit") == {
        "a": ("small", "0"),
        "b": ("small", "1"),
        "c": ("small", "1"),
    }


def test_ours_leaves_a_scarce_model_to_the_pods_that_need_it(pack):
    rows = pods(*["any,0,0,1,1000"] * 4, *["picky,0,0,1,1000,T4"] * 2)
    report = pack(NODES, rows, "--mix", rows, "--policy", "bestfit,unidle")
    assert [policy["placed_pods"] for policy in report["policies"]] == [4, 6]


def test_ours_learns_the_mix_only_from_the_pods_so_far(pack):
    nodes = "sn,gpu\n" + "".join(f"n{i},4\n" for i in range(20))
    early = [f"a{i},0,0,1,{(300, 450, 700, 1000)[i % 4]}" for i in range(60)]
    first, second = (
        {pod: seat for pod, seat in placed(pack, nodes, pods(*early, *[late] * 200)).items() if pod != "b"}
        for late in ("b,0,0,4,1000", "b,0,0,1,550")
    )
    assert (first, len(first)) == (second, 60)


def test_mig_instances_go_to_cards_that_can_be_cut(pack):
    one = "sn,gpu,model\nt,1,T4\na,1,A100-40GB\n"
    assert placed(pack, one, pods("x,,,1,,,3g.20gb", "y,,,1,,,4g.20gb", "z,,,1,,,1g.5gb")) == {
        "x": ("a", "0", "4"),
        "y": ("a", "0", "0"),
    }


def test_a_gang_is_placed_whole_and_in_one_rack(pack):
    racks = "sn,gpu,rack\na,2,r1\nb,2,r2\nc,2,r2\n"
    rows = pods("g1,,,2,,,,g", "g2,,,2,,,,g", "h1,,,2,,,,h", "h2,,,2,,,,h")
    assert placed(pack, racks, rows) == {"g1": ("b", "0|1"), "g2": ("c", "0|1")}


def test_the_protocol_inflates_and_repeats(pack):
    nodes = "sn,gpu\n" + "".join(f"n{i},4\n" for i in range(50))
    arguments = [nodes, pods("a,0,0,1,600", "b,0,0,1,1000"), "--seeds", 3, "--policy", "fgd"]
    report = pack(*arguments, "--html", "page.html")
    fgd = report["policies"][0]
    assert (report["ceiling_percent"], fgd["curve"][-1]["arrived_percent"]) == (near(80), 130)
    assert fgd["curve"][50]["allocated_percent"] == near(50, 0.5)
    assert fgd["allocated_percent_at_100"] == near(80, 2)
    assert fgd["allocated_percent_sd"] > 0
    assert pack(*arguments)["policies"][0]["curve"] == fgd["curve"]
    assert pack(*arguments, "--seed", 9)["policies"][0]["curve"] != fgd["curve"]
    assert "LP ceiling" in (pack.folder / "page.html").read_text()


def test_a_spreadsheets_file_reads_like_a_clean_one(pack):
    saved = "\ufeffOur nodes\r\n\r\nSN;CPU Milli;Memory MiB;GPU;Model\r\nbig;64.000;1 000;4,0;A100\r\n;;;;\r\nsmall;16000;1000;2;T4\r\n"
    rows = pods("a,60000,900,4,1000", "b,16000,1,1,500")
    assert placed(pack, saved, rows) == placed(pack, NODES, rows) == {"a": ("big", "0|1|2|3"), "b": ("small", "0")}


@pytest.mark.parametrize(
    ("nodes", "rows", "want"),
    [
        (NODES, pods("a,1,1,1,1000", "b,1,1,two,1000"), ":3: num_gpu is 'two'"),
        (NODES, pods("a,1,1,1,1001"), ":2: gpu_milli is '1001'"),
        (NODES, pods("a,-1,1,1,1000"), ":2: cpu_milli is '-1'"),
        (NODES, pods("a,1,1,1,0"), ":2: the pod asks for GPUs, and gpu_milli is 0"),
        (NODES, pods("a,1,1,1,,,5g.25gb"), ":2: mig_profile '5g.25gb'"),
        (NODES + "Total,80000,2000,6,\n", pods("a,1,1,1,1000"), ":4: this looks like a row of totals"),
        (NODES, HEADER, "there are no pods"),
        (NODES + "big,1,1,1,T4\n", pods("a,1,1,1,1000"), ":4: node 'big' is listed twice"),
        (pods("a,1,1,1,1000"), NODES, ":1: expected a header such as sn,"),
    ],
)
def test_bad_input_is_named(pack, nodes, rows, want):
    assert want in pack.refusal(nodes, rows)


def test_output_keeps_names_as_text_and_spares_other_files(pack):
    assert placed(pack, NODES, pods("=cmd(),0,0,4,1000")) == {"'=cmd()": ("big", "0|1|2|3")}
    nodes = pack.write(NODES)
    assert "would overwrite" in pack.refusal(nodes, pods("a,0,0,1,1000"), "--placements", nodes)
    assert "fill" in pack.refusal(NODES, pods("a,1,1,0,0"), "--protocol")


@pytest.mark.heavy
def test_the_papers_figures_come_out_and_ours_is_ahead(pack, data):
    with (data / "packing/fgd-published.csv").open() as file:
        published = {
            r["policy"].lower(): float(r["alloc_pct_at_100_mean"])
            for r in csv.DictReader(file)
            if r["trace"] == "default"
        }
    report = json.loads(
        pack.text(data / "packing/nodes-gpu.csv.gz", data / "packing/pods-default.csv.gz", "--protocol", "--json")
    )
    got = {policy["policy"].replace("-", ""): policy["allocated_percent_at_100"] for policy in report["policies"]}
    assert report["ceiling_percent"] == near(96.32, 0.005)
    assert got.pop("unidle") > 96
    assert got == near(published, 0.5)
    assert statistics.mean(got.values()) == near(statistics.mean(published.values()), 0.2)
