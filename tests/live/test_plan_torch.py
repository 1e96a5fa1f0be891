"""Plans, against real PyTorch and Transformers."""

import json
import os
import signal
import subprocess
import textwrap

import pytest
from servers import TOOLS, wait_for

from outputs import checked
from plans import llama, whole
from support import UNIDLE, ids, unavailable

PYTHON = TOOLS / "torch/bin/python"
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 6,
    "num_attention_heads": 8,
    "vocab_size": 500,
}
TEXT = SIZES | {"num_key_value_heads": 2, "pad_token_id": 0}
VISION = {
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "patch_size": 8,
    "image_size": 32,
}
QWEN_VISION = {"depth": 2, "hidden_size": 48, "intermediate_size": 80, "num_heads": 4, "out_hidden_size": 64}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 40}
DEEPSEEK = SIZES | {
    "num_key_value_heads": 8,
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 40,
}
GEMMA4 = TEXT | {"head_dim": 16, "global_head_dim": 32}
LLAMA4 = TEXT | {
    "num_local_experts": 4,
    "num_experts_per_tok": 1,
    "intermediate_size_mlp": 200,
    "interleave_moe_layer_step": 2,
}
LLAMA4_VISION = VISION | {"vision_output_dim": 56, "projector_input_dim": 56, "projector_output_dim": 56}
CONFIGS = [
    *[
        (f"{name}ForCausalLM", TEXT)
        for name in (
            "Llama",
            "Mistral",
            "Ministral3",
            "Phi3",
            "Qwen2",
            "Qwen3",
            "Gemma",
            "Gemma2",
            "Gemma3",
            "Starcoder2",
        )
    ],
    ("MinistralForCausalLM", TEXT | {"head_dim": 16}),
    (
        "LlamaForCausalLM",
        SIZES | {"attention_bias": True, "mlp_bias": True, "head_dim": 24, "tie_word_embeddings": True},
    ),
    ("MixtralForCausalLM", TEXT | {"num_local_experts": 3}),
    ("Qwen2MoeForCausalLM", TEXT | EXPERTS | {"shared_expert_intermediate_size": 72, "decoder_sparse_step": 2}),
    ("Qwen3MoeForCausalLM", TEXT | EXPERTS | {"mlp_only_layers": [0, 3]}),
    ("DeepseekV2ForCausalLM", DEEPSEEK | {"q_lora_rank": None, "first_k_dense_replace": 1}),
    ("DeepseekV3ForCausalLM", DEEPSEEK),
    (
        "Gemma4ForCausalLM",
        GEMMA4
        | {
            "num_hidden_layers": 12,
            "num_kv_shared_layers": 4,
            "use_double_wide_mlp": True,
            "vocab_size_per_layer_input": 300,
        },
    ),
    ("Llama4ForCausalLM", LLAMA4),
    ("GPT2LMHeadModel", {"n_embd": 64, "n_layer": 3, "n_head": 4, "vocab_size": 500}),
    ("GPTNeoXForCausalLM", SIZES),
    *[
        (f"Bert{head}", SIZES)
        for head in ("Model", "ForMaskedLM", "ForPreTraining", "ForSequenceClassification", "ForTokenClassification")
    ],
    *[(name, SIZES) for name in ("RobertaForMaskedLM", "XLMRobertaForSequenceClassification")],
    *[(f"ViT{head}", VISION) for head in ("Model", "ForImageClassification")],
    *[
        (f"{name}ForConditionalGeneration", {"text_config": text, "vision_config": vision})
        for name, text, vision in [
            ("Llava", TEXT, VISION),
            ("LlavaNext", TEXT | {"model_type": "mistral"}, VISION),
            ("LlavaOnevision", TEXT, VISION),
            ("Mistral3", TEXT | {"tie_word_embeddings": True}, VISION),
            ("PaliGemma", TEXT, VISION | {"vision_use_head": False, "projection_dim": 64}),
            ("Gemma3", TEXT, VISION),
            (
                "Gemma4",
                GEMMA4
                | EXPERTS
                | {
                    "top_k_experts": 2,
                    "enable_moe_block": True,
                    "attention_k_eq_v": True,
                    "num_global_key_value_heads": 1,
                    "hidden_size_per_layer_input": 0,
                },
                VISION,
            ),
            ("Llama4", LLAMA4, LLAMA4_VISION),
            ("Qwen2VL", TEXT, {"depth": 2, "embed_dim": 48, "hidden_size": 64, "num_heads": 4}),
            ("Qwen2_5_VL", TEXT, QWEN_VISION),
            ("Qwen3VL", TEXT, QWEN_VISION),
            ("Qwen3VLMoe", TEXT | EXPERTS, QWEN_VISION),
        ]
    ],
]
BUILD = """
import json, sys, torch, transformers
for name, keys in json.load(sys.stdin):
    kind = getattr(transformers, name)
    extra = {"projection_dim": 64} if name.startswith("Pali") else {}
    config = kind.config_class(**json.loads(json.dumps(keys)), **extra, architectures=[name])
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in kind(config).parameters())
    typed = keys | {"model_type": config.model_type, "architectures": [name]}
    print(json.dumps([name, count, typed, json.loads(config.to_json_string())]))
"""


@pytest.fixture(autouse=True)
def _needs_transformers():
    if not (PYTHON.parent / "accelerate").exists():
        unavailable("PyTorch and its libraries are not installed; scripts/test takes them from conda-forge")


def test_parameter_counts_are_transformers_own(plan):
    """From the few keys that were typed, and from the file that Transformers saves."""
    built = subprocess.check_output([PYTHON, "-c", BUILD], input=json.dumps(CONFIGS), text=True).splitlines()
    assert len(built) == len(CONFIGS)
    wrong = []
    for name, count, *configs in map(json.loads, built):
        counts = [plan(config, "--serve", "--gpu", "H100", "--gpus", 1)["parameters"] for config in configs]
        wrong += [(name, count, counts)] * (counts != [count, count])
    assert not wrong, str(wrong)


TRAIN = """
import json, sys, torch, transformers
config = transformers.AutoConfig.for_model(**json.load(open("config.json")))
model = transformers.AutoModelForCausalLM.from_config(config).cuda().train()
if "full" in sys.argv:
    model.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for step, (tokens,) in enumerate(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(800, 1024).long()), 4)):
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(tokens.cuda(), labels=tokens.cuda(), use_cache=False).loss
    loss.backward()
    if step % 2:
        optimizer.step()
        optimizer.zero_grad()
"""


@pytest.mark.parametrize(
    ("config", "recompute"),
    [
        (llama(1024, 8, 4096, 16000, num_key_value_heads=4), "none"),
        (llama(1024, 8, 4096, 16000), "full"),
        ({"model_type": "gpt2", "n_embd": 768, "n_layer": 12, "n_head": 12, "vocab_size": 8000}, "none"),
    ],
    ids=["llama", "recomputed", "gpt2"],
)
def test_a_config_and_its_dry_run_agree(plan, config, recompute):
    plan.write(config, "config.json")
    plan.write(TRAIN, "train.py")
    text = plan.text("--json", "--gpu", "A100", "--epochs", 3, "--", PYTHON, "train.py", recompute)
    recorded = checked("plan", json.loads(text))
    layout = whole(
        gpu="A100", micro_batch=4, accumulation=2, seq_len=1024, recompute=recompute, framework="transformers"
    )
    worked_out = plan("config.json", *layout)
    dry, formula = recorded["options"][0], worked_out["options"][0]
    assert recorded["parameters"] == worked_out["parameters"]
    assert formula["memory_bytes"]["allocated"] == pytest.approx(dry["memory_bytes"]["allocated"], rel=0.08)
    assert formula["step_s"] == pytest.approx(dry["step_s"], rel=0.15)
    assert dry["run_s"]["expected"] == pytest.approx(3 * 800 / 8 * dry["step_s"])


def test_a_dry_run_chooses_a_card_and_is_submitted(plan):
    script = """
        import torch
        layer = torch.nn.Linear(8192, 8192, device="cuda", dtype=torch.bfloat16)
        optimizer = torch.optim.SGD(layer.parameters())
        while True:
            layer(torch.ones(2**20, 8192, device="cuda", dtype=torch.bfloat16)).sum().backward()
            optimizer.step()
    """
    plan.write(textwrap.dedent(script), "train.py")
    flags = ["--json", "--gpu", "L4,V100-32GB,A100-80GB", "--steps", 100, "--report", "plan.json"]
    report = json.loads(plan.text(*flags, "--", PYTHON, "train.py", "--gpu", "[a,b]"))
    assert [(option["gpu"], option["gpus"]) for option in report["options"]] == [("A100 SXM 80GB", 1)]
    assert {loser["gpu"]: loser["reason"] for loser in report["rejected"]} == {
        "L4": "memory",
        "V100 SXM 32GB": "precision",
    }
    assert "data_keeps_up" in ids(report["assumptions"])
    assert plan.run("submit", "plan.json", "--target", "slurm").stdout.endswith("train.py --gpu '[a,b]'\n")


def test_a_failing_command_shows_its_output(plan):
    said = plan.refusal("--", "sh", "-c", "echo no data here; exit 3")
    assert ("| no data here" in said, "status 3" in said) == (True, True)
    assert "--dry-run-timeout" in plan.refusal("--dry-run-timeout", "1s", "--", "sleep", 60)
    assert "a dry run takes that from the script" in plan.refusal("--zero", 3, "--", "true")


def test_an_interrupted_dry_run_leaves_nothing(plan):
    (plan.folder / "tmp").mkdir()
    command = [UNIDLE, "plan", "--", "sh", "-c", "sleep 60 & echo $! > new; mv new pid; wait"]
    process = subprocess.Popen(command, cwd=plan.folder, env=os.environ | {"TMPDIR": str(plan.folder / "tmp")})
    child = wait_for((plan.folder / "pid").read_text, "the command's start").strip()
    process.send_signal(signal.SIGINT)
    assert process.wait(10) != 0
    assert list((plan.folder / "tmp").iterdir()) == []
    wait_for(
        lambda: (
            subprocess.run(["ps", "-o", "stat=", child], capture_output=True, text=True, check=False).stdout[:1] in "Z"
        ),
        "the end",
        5,
    )
