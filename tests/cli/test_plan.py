"""Plans from a config: memory and time under a given layout, and what is refused."""

import http.server
import json
import re
import threading

import pytest

from plans import GIB, LARGE, SMALL, SMALL_MATRICES, SMALL_PARAMETERS, llama, whole
from support import ids


def only(plan, *flags, model=SMALL, **layout):
    (option,) = plan(model, *whole(**layout), *flags)["options"]
    return option


def memory(plan, *flags, **layout):
    return only(plan, *flags, **layout)["memory_bytes"]


@pytest.mark.parametrize(
    ("layout", "weights", "optimizer"),
    [
        ({}, 4, 8),
        ({"framework": "megatron"}, 2, 12),
        ({"framework": "megatron", "gpus": 8, "zero": 1}, 2, 12 / 8),
        ({"framework": "megatron", "gpus": 4, "tp": 4}, 2 / 4, 12 / 4),
        ({"framework": "torchtune"}, 2, 4),
        ({"framework": "torchtune", "precision": "fp32"}, 4, 8),
        ({"framework": "deepspeed", "gpus": 4, "zero": 2}, 2, 12 / 4),
        ({"gpus": 8, "zero": 3}, 4 / 8, 8 / 8),
        ({"optimizer": "sgd"}, 4, 4),
        ({"optimizer": "adamw-8bit"}, 4, 2.03),
    ],
)
def test_bytes_for_each_parameter(plan, layout, weights, optimizer):
    parts = memory(plan, micro_batch=4, **layout)
    assert [parts["weights"] / SMALL_PARAMETERS, parts["optimizer"] / SMALL_PARAMETERS] == pytest.approx(
        [weights, optimizer], rel=0.03
    )
    assert parts["allocated"] == pytest.approx(
        sum(parts[p] for p in ("weights", "gradients", "optimizer", "activations", "buffers"))
    )
    assert parts["allocated"] <= parts["reserved"] == parts["device"] - parts["context"]


def test_adapters_freeze_and_quantize_the_matrices(plan):
    adapters = 16 * 16 * (4 * 2 * 2048 + 3 * (2048 + 8192))
    ends = 2 * (SMALL_PARAMETERS - SMALL_MATRICES)
    lora, qlora = memory(plan, method="lora"), memory(plan, method="qlora")
    assert lora["weights"] == pytest.approx(2 * SMALL_MATRICES + ends + 4 * adapters, rel=0.03)
    assert qlora["weights"] == pytest.approx(0.516 * SMALL_MATRICES + ends + 4 * adapters, rel=0.03)
    assert lora["optimizer"] == pytest.approx(8 * adapters, rel=0.12)  # Blocks are rounded.


def test_activations_follow_the_formulas_of_megatrons_paper(plan):
    """Korthikanti et al., for each layer: sbh(34 + 5as/h) / t with sequence parallelism."""
    s, b, h, a, t = 2048, 4, 4096, 32, 4

    def for_a_layer(recompute):
        sizes = []
        for layers in (8, 24):
            model = {"model_type": "gpt2", "n_embd": h, "n_layer": layers, "n_head": a, "vocab_size": 50000}
            layout = {"gpus": t, "tp": t, "micro_batch": b, "seq_len": s, "recompute": recompute}
            sizes.append(
                memory(plan, "--sequence-parallel", model=model, framework="megatron", **layout)["activations"]
            )
        return (sizes[1] - sizes[0]) / 16 / (s * b * h / t)

    assert [for_a_layer(kind) for kind in ("none", "selective", "full")] == pytest.approx(
        [34 + 5 * a * s / h, 34, 2], rel=0.02
    )


def test_the_bubble_and_uneven_stages(plan):
    layout = {"gpus": 4, "pp": 4, "micro_batch": 8, "framework": "megatron", "model": llama(vocabulary=64)}
    even, chunked, uneven = (only(plan, **layout, **more) for more in ({}, {"interleave": 2}, {"stages": "7,3,3,3"}))
    assert even["stages"] == [4, 4, 4, 4]
    assert even["step_parts_s"]["bubble"] / even["step_s"] == pytest.approx(3 / (8 + 3), abs=0.01)
    assert chunked["step_parts_s"]["bubble"] == pytest.approx(even["step_parts_s"]["bubble"] / 2, rel=0.05)
    assert uneven["step_s"] / even["step_s"] == pytest.approx((7 * 7 + 16) / (7 * 4 + 16), rel=0.03)
    assert only(plan, gpus=4, pp=4, model=llama(vocabulary=128000))["stages"] == [5, 5, 5, 1]


def test_throughput_mfu_and_cost_agree_with_the_step(plan):
    option = only(plan, "--tokens", "1B", "--price", "2", "--egress", "0", gpus=8, zero=3, seq_len=2048)
    assert option["tokens_per_s"] == pytest.approx(8 * 8 * 2048 / option["step_s"])
    flops = 6 * (SMALL_MATRICES + 32000 * 2048) + 12 * 16 * 2048 * 2048
    assert option["mfu_percent"] == pytest.approx(100 * option["tokens_per_s"] * flops / (8 * 989e12), rel=1e-3)
    assert sum(option["step_parts_s"].values()) == pytest.approx(option["step_s"])
    assert option["run_s"]["expected"] == pytest.approx(1e9 / option["tokens_per_s"])
    assert option["cost"] == pytest.approx({end: seconds / 3600 * 16 for end, seconds in option["run_s"].items()})
    assert option["run_s"]["low"] < option["run_s"]["expected"] < option["run_s"]["high"]


def test_steps_epochs_and_tokens_are_the_same_work(plan):
    ways = [("--tokens", 64 * 4096 * 1000), ("--steps", 1000), ("--epochs", 2, "--dataset-samples", "32k")]
    seconds = [only(plan, *way, accumulation=64, global_batch=64)["run_s"]["expected"] for way in ways]
    assert seconds == pytest.approx([seconds[0]] * 3)


def test_communication_follows_the_slowest_link(plan):
    def talk(**layout):
        return only(plan, accumulation=1, **layout)["step_parts_s"]["communication"]

    assert talk() == 0
    assert talk(gpus=8, zero=3) * 5 < talk(gpus=8, zero=3, gpu="H100 PCIe")
    # A ring sends 2 x 15/16 of the gradients through each node's 10 Gb/s.
    wire = 2 * 15 / 16 * 4 * SMALL_PARAMETERS / 1.25e9
    assert wire < talk(gpus=16, network=10) < 2 * wire


def test_each_lever_moves_time_and_memory_the_right_way(plan):
    def pair(*flags, **layout):
        option = only(plan, *flags, **{"micro_batch": 4, "gpus": 8, "zero": 3} | layout)
        return option["step_s"], option["memory_bytes"]["allocated"]

    time, size = pair()
    selective, full = pair(recompute="selective"), pair(recompute="full")
    assert time < selective[0] < full[0] < 1.4 * time
    assert size > selective[1] > full[1]
    assert pair(precision="fp8")[0] < time < pair(precision="tf32")[0] < pair(precision="fp32")[0]
    assert pair(attention="flash3")[0] < time < pair(attention="eager")[0]
    assert pair("--compile")[1] < size < pair(framework="transformers")[1] < pair(attention="eager")[1]
    assert pair(cp=4)[1] < size / 2


def test_experts_can_be_spread(plan):
    model = llama(model_type="mixtral", num_local_experts=8, num_experts_per_tok=2, num_key_value_heads=16)
    report = plan(model, *whole(gpus=8, ep=8, framework="megatron"))
    experts = 16 * 8 * 3 * 2048 * 8192
    assert report["active_parameters"] == report["parameters"] - experts * 6 / 8
    assert report["options"][0]["memory_bytes"]["weights"] == pytest.approx(
        2 * (report["parameters"] - experts * 7 / 8), rel=0.02
    )


def test_a_given_layout_is_reported_though_it_does_not_fit(plan):
    report = plan(LARGE, *whole(gpus=8))
    (option,) = report["options"]
    assert (option["fits"], option["memory_bytes"]["allocated"] > 1000 * GIB) == (False, True)
    assert "Does not fit" in report["headline"]


def test_an_old_gpu_uses_fp16_unless_bf16_is_asked_for(plan):
    assert only(plan, gpu="V100 32GB")["precision"] == "fp16"
    assert plan(SMALL, "--gpu", "V100", "--precision", "bf16")["rejected"][0]["reason"] == "precision"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (
            {"a": 1, "model_type": "mamba"},
            ":3: the architecture 'mamba' is not one that unidle knows; plan it from its script",
        ),
        (llama(hidden=-4), "hidden_size is '-4'"),
        ({"model_type": "llama"}, "hidden_size is missing"),
        (llama(layers=5000), "1,024 layers"),
        (llama(num_key_value_heads=5), "multiple"),
        (llama(layer_types=["linear_attention"]), "not modelled"),
        ({"model_type": "llava", "text_config": {"model_type": "new"}}, "'new'"),
        ({"peft_type": "LORA"}, "base model"),
        ('{\n"model_type": "llama",\n"hidden_size": ,\n}', ":3: not valid JSON"),
        ("[" * 100_000 + "\n", "not valid JSON"),
    ],
    ids=range(10),
)
def test_a_config_is_never_guessed(plan, config, said):
    assert said in plan.refusal(config)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--batch 4", "needs --serve"),
        ("--serve --zero 3", "is for training"),
        ("--deadline 4h", "need the amount of work"),
        ("--tokens 1B --deadline 4", "with its unit"),
        ("--steps 5", "--global-batch"),
        ("--epochs 2", "--dataset-samples"),
        ("--stages 8,9", "16 layers"),
        ("--gpu H100-64GB", "nearest is H100 SXM"),
        ("--gpu a100_3g.20gb", "not in the GPU table"),
        ("--region narnia", "no group"),
        ("--method fast", "full, lora, qlora"),
        ("--ep 2", "no experts"),
        ("--lora-rank 8", "--method lora"),
        ("--framework megatron --zero 3", "0 and 1 only"),
    ],
)
def test_slips_in_flags(plan, flags, said):
    assert said in plan.refusal(SMALL, *flags.split())


def test_saving_replaces_only_a_plan(plan):
    config = plan.write(SMALL, "model/config.json")
    assert "is not a plan" in plan.refusal(config, "--report", config)
    for _ in range(2):
        report = plan(config.parent, *whole(), "--report", "saved.json")
    assert json.loads((plan.folder / "saved.json").read_text()) == report


def test_a_config_as_python_and_windows_write_it(plan):
    text = json.dumps(SMALL | {"limit": [0, float("inf")], "note": "NaN"}, indent=1).replace("\n", "\r\n")
    assert plan(text.encode("utf-16"), *whole())["parameters"] == SMALL_PARAMETERS


def test_a_hub_name_is_cached_or_fetched_and_the_token_stays_home(plan):
    seen = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["Authorization"]))
            self.send_response(307 if "/org/model/" in self.path else 200 if self.path == "/file" else 401)
            self.send_header("Location", f"http://localhost:{self.server.server_port}/file")
            self.end_headers()
            self.wfile.write(json.dumps(SMALL).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_TOKEN": "secret", "no_proxy": "*"}
        env |= {"HF_HOME": str(plan.folder / "home"), "HF_HUB_CACHE": "", "HF_HUB_OFFLINE": ""}
        assert plan("org/model@v2", *whole(), env=env)["parameters"] == SMALL_PARAMETERS
        assert "set HF_TOKEN" in plan.refusal("org/gated", env=env)
        plan.write("abc", "home/hub/models--org--kept/refs/main")
        plan.write(SMALL, "home/hub/models--org--kept/snapshots/abc/config.json")
        assert plan("org/kept", *whole(), env=env)["parameters"] == SMALL_PARAMETERS
        for slip in ("home/typo", "configs/model.json"):
            assert "No such file" in plan.refusal(slip, env=env)
        server.shutdown()
    asked = ["/org/model/resolve/v2/config.json", "/file", "/org/gated/resolve/main/config.json"]
    assert seen == list(zip(asked, ["Bearer secret", None, "Bearer secret"], strict=True))


def measured(option, time=1.0, size=1.0, waiting=0):
    metrics = {
        "gpus": 1,
        "step_ms": 1e3 * option["step_s"] * time,
        "data_loader_percent": waiting,
        "idle_percent": waiting,
    }
    process = {"gpu": "NVIDIA A100-SXM4-80GB", "peak_allocated_bytes": option["memory_bytes"]["allocated"] * size}
    return {"schema": 1, "kind": "run", "metrics": metrics, "processes": [process]}


def test_a_run_on_one_gpu_calibrates_another(plan):
    old, new = only(plan, gpu="A100 80GB"), only(plan)
    slower = only(plan, "--calibrate", measured(old, time=1.5, size=1.2))
    assert slower["step_s"] == pytest.approx(1.5 * new["step_s"], rel=1e-4)
    assert slower["memory_bytes"]["allocated"] == pytest.approx(1.2 * new["memory_bytes"]["allocated"], rel=0.02)
    # A faster GPU does nothing for a job that waits for its data.
    starved = plan(SMALL, *whole(), "--calibrate", measured(old, time=2, waiting=50))
    assert starved["options"][0]["step_s"] == pytest.approx(2 * old["step_s"], rel=1e-4)
    assert "calibrated" in ids(starved["assumptions"])
    assert "too far off" in plan.refusal(SMALL, *whole(), "--calibrate", measured(old, time=9))


def test_parameter_counts_of_published_configs(plan, data):
    folder = data / "runs/model-configs"
    for line in (folder / "param-counts.csv").read_text().splitlines()[1:]:
        name, _, count, _ = line.split(",")
        assert plan(folder / name, "--serve", "--gpu", "B200", "--gpus", 8)["parameters"] == int(count), name


@pytest.mark.parametrize(
    "amount",
    [["--tokens", 1, "--egress", "1kB"], ["--tokens", "9e17", "--egress", "1kB"], ["--serve", "--input-tokens", 1]],
)
def test_no_figure_has_an_exponent_and_one_of_a_thing_is_no_plural(plan, amount):
    tiny = llama(64, 1, 64, 64)
    text = plan.text(tiny, *amount, "--gpu", "L4,H100", "--max-gpus", 2, "--html", "page.html")
    page = re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", (plan.folder / "page.html").read_text(), flags=re.S)
    assert ("Cost" in text, "Cost" in page) == (True, True)
    assert re.findall(r"\de[-+]\d|(?<![\d.,])1 (?:token|sample|GPU|node|step)s", text + page) == []


def test_a_saved_plan_is_sent_to_submit(plan):
    assert "a saved plan, which unidle submit reads" in plan.refusal(plan(SMALL))
