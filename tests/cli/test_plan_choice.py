"""The search, the offers and the ranking."""

import itertools
import re

import pytest

from plans import LARGE, SMALL, SMALL_PARAMETERS, llama, whole
from support import ids, k8s_node, listing, node

WORK = ["--tokens", "10B"]


def test_the_search_finds_the_best_given_layout(plan):
    common = ["--gpu", "A100", "--gpus", 4, "--global-batch", 16, "--seq-len", 8192, "--tp", 1, "--pp", 1]
    best = plan(SMALL, *common)["options"][0]
    every = [
        plan(SMALL, *common, "--zero", zero, "--micro-batch", size, "--recompute", kind)["options"][0]
        for zero, size, kind in itertools.product(range(4), (1, 2, 4), ("none", "selective", "full"))
    ]
    assert not all(option["fits"] for option in every)
    assert best["step_s"] == min(option["step_s"] for option in every if option["fits_with_margin"])


def test_the_printed_layout_gives_the_same_figures(plan):
    common = [LARGE, "--gpu", "H100", "--gpus", 64, "--framework", "megatron"]
    flags = re.search(r"Layout (.*?)Memory", plan.text(*common), re.DOTALL)[1].split()
    searched = plan(*common)["options"][0]
    assert searched["tp"] > 1
    assert plan(*common, *flags)["options"] == [searched]


def test_the_finished_job_counts_and_not_the_hour(plan):
    report = plan(SMALL, *WORK, "--gpu", "H100,L4,T4", "--price", "h100=3,l4=0.7,t4=0.4", "--max-gpus", 8)
    assert report["options"][0]["gpu"] == "H100 SXM"
    assert [(loser["gpu"], loser["reason"]) for loser in report["rejected"]] == [("L4", "beaten"), ("T4", "beaten")]
    assert (
        plan(SMALL, *WORK, "--gpu", "H100,L4", "--price", "h100=30,l4=0.7", "--max-gpus", 8)["options"][0]["gpu"]
        == "L4"
    )


@pytest.mark.heavy
def test_the_frontier_the_goal_and_the_limits(plan):
    options = plan(LARGE, *WORK)["options"]
    points = [(o["cost"]["expected"], o["run_s"]["expected"]) for o in options if o["fits_with_margin"]]
    assert points == sorted(points)
    unbeaten = [p for p in points if not any(q[0] < p[0] and q[1] <= p[1] for q in points)]
    assert [(o["cost"]["expected"], o["run_s"]["expected"]) for o in options if o["on_frontier"]] == unbeaten
    assert len(unbeaten) > 3
    assert plan(LARGE, *WORK, "--optimize", "time")["options"][0]["run_s"]["expected"] == unbeaten[-1][1]
    assert all(256 <= option["global_batch"] <= 384 for option in options)

    cheapest = options[0]
    hurried = plan(LARGE, *WORK, "--deadline", f"{cheapest['run_s']['high'] - 60:.0f}s")["options"][0]
    assert hurried["run_s"]["high"] < cheapest["run_s"]["high"]
    poor = plan(LARGE, *WORK, "--budget", cheapest["cost"]["expected"])
    assert (poor["options"], poor["rejected"][0]["reason"]) == ([], "budget")
    assert plan(LARGE, *WORK, *poor["remedies"][0]["change"].split())["options"][0] == cheapest


@pytest.mark.parametrize(
    "job",
    [
        [LARGE, "--gpu", "H100"],
        [LARGE, "--gpu", "A6000", "--serve"],
        [llama(4096, 32, 14336, 128000), "--gpu", "4090", "--method", "lora"],
    ],
)
def test_every_remedy_gives_its_figures_when_pasted(plan, job):
    report = plan(*job, *WORK, "--gpus", 1)
    assert (report["options"], report["rejected"][0]["reason"]) == ([], "memory")
    assert len(report["remedies"]) >= 2
    for remedy in report["remedies"]:
        change = remedy["change"].split()
        kept = job[:3] if "--method" in change else job
        pasted = plan(*kept, *WORK, *change, *([] if "--gpus" in change else ["--gpus", 1]))
        assert pasted["options"][0]["fits"]
        assert re.search(r"about (.*) for the job", pasted["headline"])[1] in remedy["message"]


SKYPILOT = """InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region
cpu,,,4,16,,0.1,,eu-west-1
london,H100,8.0,192,2048,,8,,eu-west-2
nowhere,H100,8,192,2048,,9,,
dublin,H100,8,192,2048,,24,6,eu-west-1
card,H100,1,4,32,"{'Gpus': [{'Name': 'NVIDIA H100 PCIe'}]}",90,,eu-west-3
free,A100,8,96,1152,,0,,eu-west-1
tpu,tpu-v5e,8,96,1152,,1,,eu-west-1
"""


def instances(report):
    return {option["offer"]["instance"] for option in report["options"]}


def test_a_region_is_a_hard_limit(plan):
    job = [SMALL, *WORK, "--offers", plan.write(SKYPILOT, "aws/vms.csv"), "--max-gpus", 8]
    anywhere = plan(*job)
    assert [anywhere["options"][0]["offer"][key] for key in ("provider", "instance", "country")] == [
        "aws",
        "london",
        "gb",
    ]
    assert ids(anywhere["warnings"]) == {"offer_unpriced", "offer_unknown_gpu"}
    assert instances(plan(*job, "--region", "eu")) == {"dublin", "card"}
    assert instances(plan(*job, "--region", "uk,fr")) == {"london", "card"}
    assert instances(plan(*job, env={"UNIDLE_REGION": "eu-west-3"})) == {"card"}
    assert {loser["reason"] for loser in plan(*job, "--region", "us")["rejected"]} == {"region"}
    assert plan(SMALL, "--gpu", "H100", "--region", "eu")["options"] == []


def test_an_instance_is_paid_whole_and_bounds_the_request(plan):
    (option, *_) = plan(SMALL, *WORK, "--offers", plan.write(SKYPILOT, "aws.csv"), "--gpus", 1)["options"]
    assert (option["gpu"], option["price_per_hour"], option["cpus_per_node"]) == ("H100 PCIe", 90, 3)
    assert option["egress_cost"] == pytest.approx(2 * SMALL_PARAMETERS / 1e9 * 0.09)


def test_spot_counts_lost_work_and_egress_can_decide(plan):
    job = [SMALL, *WORK, "--offers", plan.write(SKYPILOT, "aws.csv"), "--gpus", 16, "--region", "eu"]
    steady, spot = plan(*job)["options"][0], plan(*job, "--spot")["options"][0]
    assert (steady["spot"], spot["price_per_hour"], spot["spot"]["mean_time_to_loss_s"]) == (None, 12, 12 * 3600)
    assert spot["run_s"]["expected"] == pytest.approx(
        steady["run_s"]["expected"] * (1 + spot["spot"]["overhead_percent"] / 100)
    )
    assert not plan(*job, "--spot", "--spot-lifetime", "10m")["options"][0]["offer"]["spot"]

    prices = "provider,gpu,gpus,price,egress_price_per_gb\none,H100,8,20,0.1\none,H100,8,22,0\n"
    winners = [plan(SMALL, *WORK, "--offers", prices, "--egress", size)["options"][0] for size in ("1GB", "10TB")]
    assert [(o["price_per_hour"] / o["nodes"], o["egress_cost"]) for o in winners] == [(20, 0.1), (22, 0)]


def test_a_gpuhunt_catalog_and_a_european_price_list(plan):
    gpuhunt = "instance_name,location,price,cpu,memory,gpu_count,gpu_name,gpu_memory,spot\na,FIN-01,1.5,22,120,1,A100,80.0,False\n"
    (option, *_) = plan(SMALL, "--offers", gpuhunt + "a,FIN-01,0.5,22,120,1,A100,80.0,True\n", "--gpus", 1)["options"]
    assert (option["gpu"], option["price_per_hour"]) == ("A100 SXM 80GB", 1.5)
    own = "GPU;GPUs;Price per GPU hour;Country;Nodes\nH100 SXM;4;1,90 €;DE;2\n"
    report = plan(SMALL, "--offers", own, "--currency", "EUR", "--region", "eu")
    assert sorted((o["gpus"], o["price_per_hour"]) for o in report["options"]) == [
        (1, 1.9),
        (2, 3.8),
        (4, 7.6),
        (8, 15.2),
    ]
    assert ":2: Price per GPU hour is 'cheap'" in plan.refusal(SMALL, "--offers", own.replace("1,90 €", "cheap"))
    assert "two ways" in plan.refusal(SMALL, "--offers", own.replace("1,90 €", "1.900"))


def test_ones_own_cluster(plan):
    nodes = node("a1", "gpu:a100_80:4") + node("a2", "gpu:a100_80:4", cpus=16) + node("b", "gpu:8")
    report = plan(
        SMALL,
        *WORK,
        "--cluster",
        nodes + node("off", "gpu:h100:8", more="State=DOWN"),
        "--optimize",
        "time",
        "--network",
        800,
    )
    best = report["options"][0]
    assert [best[key] for key in ("gpu", "gpus", "nodes", "cpus_per_node", "egress_cost")] == [
        "A100 SXM 80GB",
        8,
        2,
        14,
        0,
    ]
    assert (best["offer"]["gpu_name"], ids(report["warnings"])) == ("a100_80", {"cluster_unknown_gpu"})
    kubernetes = listing(k8s_node(labels={"nvidia.com/gpu.product": "NVIDIA-L40S"}))
    assert {(o["gpu"], o["gpus"]) for o in plan(SMALL, "--cluster", kubernetes)["options"]} == {
        ("L40S", n) for n in (1, 2, 4)
    }


def test_the_table_can_be_extended_and_corrected(plan):
    table = "name,like,memory_gb,half_tflops\nH100 96GB,H100 SXM,96,\nL4,,,60\n"
    gpus = {gpu["name"]: gpu for gpu in plan("--list-gpus", "--gpu-table", table)["gpus"]}
    assert (gpus["H100 96GB"]["half_tflops"], gpus["L4"]["half_tflops"], gpus["L4"]["sms"]) == (989, 60, 58)
    assert all(gpu["source"] for gpu in gpus.values())
    (option,) = plan(SMALL, "--gpu-table", table, "--price", 2, *whole(gpu="h100-96gb"))["options"]
    assert 94 < option["memory_bytes"]["capacity"] / 2**30 < 96
    assert ":2: sms needs a number" in plan.refusal("--list-gpus", "--gpu-table", "name,memory_gb\nNew,96\n")


def test_published_catalogs(plan, data):
    report = plan(SMALL, "--serve", "--offers", data / "runs/catalog", "--region", "eu", "--spot")
    assert report["warnings"] == []
    assert {option["offer"]["country"] for option in report["options"]} <= {"fi", "fr", "nl", "se"}
    assert len({option["gpu"] for option in report["options"]}) > 10


@pytest.mark.parametrize("flags", [WORK, ["--serve"], ["--gpus", 1]])
def test_the_report_fits_a_terminal(plan, flags):
    text = plan.text(
        LARGE, "--offers", plan.write(SKYPILOT, "a-provider-with-a-long-name.csv"), "--spot", "--details", *flags
    )
    # A command stays on one line, to be pasted.
    assert max(len(line) for line in text.splitlines() if not line.lstrip().startswith("unidle ")) <= 80


def test_a_deadline_takes_a_slower_layout_with_a_narrower_range(plan):
    job = [llama(4096, 32, 14336, 128000), *WORK, "--gpus", 8]
    layouts = plan(*job, "--gpu", "L40S")["options"]
    surest = min(layouts, key=lambda option: option["run_s"]["high"])
    assert surest["run_s"]["high"] < layouts[0]["run_s"]["high"] / 2
    limited = plan(*job, "--gpu", "L40S,T4", "--deadline", f"{surest['run_s']['high'] + 1:.0f}s")
    assert limited["options"][0]["run_s"] == surest["run_s"]


def test_a_job_stays_within_a_partition(plan):
    nodes = node("a", partitions="gpu,preempt") + node("b", partitions="lab,preempt") + node("c", partitions="own,x")
    best = plan(SMALL, *WORK, "--cluster", nodes, "--optimize", "time", "--network", 800)["options"][0]
    assert (best["nodes"], best["offer"]["partition"]) == (2, "preempt")


def test_given_accumulation_leaves_the_micro_batch_to_be_found(plan):
    one = ["--gpu", "H100", "--gpus", 1]
    large = plan(SMALL, *one, "--seq-len", 8, "--global-batch", 4096, "--accumulation", 2)["options"][0]
    assert large["micro_batch"] == 2048
    at_once = plan(SMALL, *one, "--optimizer-in-backward")["options"][0]
    assert (at_once["accumulation"], at_once["global_batch"] < 256) == (1, True)


def test_a_part_of_a_card_is_not_taken_for_the_card(plan):
    skypilot = "InstanceType,AcceleratorName,AcceleratorCount,GpuInfo,Price\nwhole,L4,1,,1\neighth,L4,0.125,,0.1\n"
    skypilot += "sliced,L4,1,\"{'Gpus': [{'MemoryInfo': {'SizeInMiB': 2861}}]}\",0.1\n"
    gpuhunt = "instance_name,gpu_name,gpu_count,gpu_memory,price\nsmall,L4,1,3,0.1\nhalf,L40S,1,24,0.1\n"
    report = plan(SMALL, "--serve", "--offers", skypilot, "--offers", gpuhunt)
    assert (instances(report), report["warnings"][0]["count"]) == ({"whole"}, 4)


def test_what_is_not_used_is_said(plan):
    report = plan(SMALL, "--offers", "gpu,price,node_count\nH100,2,1\n", "--price", 9, "--gpus", 1)
    assert ids(report["warnings"]) == {"offer_column_unused", "price_unused"}


def test_sinfo_lists_a_node_once_for_each_partition(plan):
    rows = ["NODELIST PARTITION STATE CPUS MEMORY GRES", "a short idle 32 256000 gpu:h100:4"]
    rows += [f"{name} long idle 32 256000 gpu:h100:4" for name in "ab"]
    best = plan(SMALL, *WORK, "--cluster", "\n".join(rows) + "\n", "--gpus", 8)["options"][0]
    assert (best["offer"]["partition"], best["nodes"]) == ("long", 2)


def test_an_offer_that_is_too_large_is_counted(plan):
    offers = "gpu,gpus,price\nH100,8,24\nH100,256,700\n"
    assert "offer_too_large" in {warning["id"] for warning in plan(SMALL, *WORK, "--offers", offers)["warnings"]}
