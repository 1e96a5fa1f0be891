"""The dry run's recorder, on real PyTorch. Expected figures are worked out here, or come from a real run on the CPU."""

from pathlib import Path

import pytest
from dry_running import PRELUDE, DryRun

MIB = 1 << 20
BATCH, LENGTH, WIDTH, HEADS, VOCABULARY = 2, 512, 64, 4, 1000
TOKENS = BATCH * LENGTH
MATRICES = VOCABULARY * WIDTH + 3 * WIDTH * WIDTH
PARAMETERS = MATRICES + WIDTH


@pytest.fixture(scope="module")
def language(tmp_path_factory):
    """Two micro-batches a step, after an evaluation that is longer than any script's inference is followed for."""
    body = f"""
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.embedding = nn.Embedding({VOCABULARY}, {WIDTH})
                self.norm = nn.LayerNorm({WIDTH}, bias=False)
                self.norm.requires_grad_(False)
                self.qkv = nn.Linear({WIDTH}, 3 * {WIDTH}, bias=False)
                self.head = nn.Linear({WIDTH}, {VOCABULARY}, bias=False)
                self.head.weight = self.embedding.weight
            def attend(self, x):
                q, k, v = self.qkv(x).view({BATCH}, {LENGTH}, 3, {HEADS}, -1).permute(2, 0, 3, 1, 4)
                return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
            def forward(self, ids):
                x = self.norm(self.embedding(ids))
                x = torch.utils.checkpoint.checkpoint(self.attend, x, use_reentrant=False)
                return self.head(F.dropout(x, 0.1))
        model = torch.compile(Model().cuda())
        ids = torch.randint({VOCABULARY}, ({BATCH}, {LENGTH}))
        with torch.no_grad():
            for _ in range(40): model(ids.cuda())
        optimizer = torch.optim.AdamW(model.parameters())
        scaler = torch.amp.GradScaler()
        try:
            while True:
                for _ in range(2):
                    x = ids.cuda()
                    with torch.autocast("cuda", torch.bfloat16):
                        loss = nn.CrossEntropyLoss()(model(x).flatten(0, 1), x.flatten())
                    scaler.scale(loss).backward()
                print(f"{{loss:.3f}}", os.environ["WANDB_MODE"])
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        finally:
            print("finally")
    """
    return DryRun(tmp_path_factory.mktemp("language"), body, prelude=PRELUDE + "import torch.utils.checkpoint\n")


def test_a_step_is_an_optimizer_step_and_evaluation_before_it_is_not_inference(language):
    language.completed()
    assert (language["training"], language["ranks"], language["data_parallel"]) == (True, 1, False)
    assert (language["samples_per_step"], language["tokens_per_step"]) == (2 * BATCH, 2 * TOKENS)
    assert (language["steps_per_epoch"], language["allocator"]) == (None, "expandable_segments:True")
    assert set(language.assumed()) == {"compile_eager", "grad_scaler", "placeholder_values"}


def test_the_script_prints_placeholders_with_trackers_off_and_runs_no_finally(language):
    assert language.process.stdout == "1.000 disabled\n" * 3
    assert language.site("print(f") in language.assumed()["placeholder_values"]
    assert language.site("torch.compile") in language.assumed()["compile_eager"]


def test_tied_weights_count_once_and_frozen_ones_have_no_gradients_or_state(language):
    assert (language["parameters"], language["trainable_parameters"]) == (PARAMETERS, MATRICES)
    assert language.alive("weights") == 4 * PARAMETERS
    assert language["gradient_bytes"] == language.alive("gradients") == 4 * MATRICES
    assert language.alive("optimizer") == pytest.approx(2 * 4 * MATRICES, abs=16)  # And the scaler's few numbers.


def test_allocations_are_in_order_of_birth_on_one_counter(language):
    births = [born for _, _, born, _ in language["allocations"]]
    deaths = [died for _, _, born, died in language["allocations"] if died != -1 and died > born]
    assert births == sorted(births)
    assert len(set(births + deaths)) == 2 * len(births) - sum(died == -1 for *_, died in language["allocations"])


def test_attention_is_fused_and_causal(language):
    forward = 2 * 2 * BATCH * LENGTH * LENGTH * WIDTH // 2
    shape = {"kind": "attention", "type": "bf16", "m": LENGTH, "n": LENGTH, "k": WIDTH // HEADS}
    assert language.total("flops", phase="forward", **shape) == 2 * forward
    assert language.total("flops", phase="backward", **shape) == 2 * (1 + 2.5) * forward  # With the recomputation.
    scores = BATCH * HEADS * LENGTH * LENGTH
    assert not {2 * scores, 4 * scores} & {size for size, *_ in language["allocations"]}


def test_autocast_follows_cudas_rules_in_recomputation_too(language):
    assert {one["type"] for one in language.operators(kind="matmul")} == {"bf16"}
    assert {one["type"] for one in language.operators(name="native_layer_norm")} == {"fp32"}
    forward = 2 * 2 * TOKENS * MATRICES
    assert language.total("flops", kind="matmul", phase="forward") == forward
    assert language.total("flops", kind="matmul", phase="backward") == 2 * forward + 2 * 2 * TOKENS * 3 * WIDTH * WIDTH
    assert language.total("count", kind="matmul", phase="forward", batch=1, m=TOKENS, n=VOCABULARY, k=WIDTH) == 2
    # Only autocast's cache holds the checkpointed layer's copy until the head's is made.
    assert language.peak("buffers") >= 2 * MATRICES
    copies = [one for one in language["allocations"] if one[1] == "buffers"]
    head = [one for one in copies if one[0] == 2 * VOCABULARY * WIDTH][-1]
    assert any(size == 2 * 3 * WIDTH * WIDTH and born < head[2] < died for size, _, born, died in copies)


def test_traffic_counts_what_is_touched(language):
    assert [one["bytes"] for one in language.operators(name="embedding")] == [TOKENS * (8 + 2 * 4 * WIDTH)]
    assert [one["bytes"] for one in language.operators(name="native_dropout")] == [TOKENS * WIDTH * (2 + 2 + 1)]
    assert language.total("bytes", kind="transfer", name="host_to_device") == 2 * 8 * TOKENS
    assert not {"view", "t", "transpose", "detach", "empty"} & {one["name"] for one in language["operators"]}


def test_the_optimizer_and_clipping_take_the_foreach_path(language):
    assert language.total("bytes", name="_foreach_addcdiv_", phase="optimizer") == 4 * 4 * MATRICES
    assert language.total("count", name="_foreach_norm", phase="optimizer") == 1
    assert not language.operators(name="addcdiv_")


def test_every_spelling_of_cuda_with_a_data_loader_and_masks(tmp_path):
    run = DryRun(tmp_path, Path(__file__).with_name("dry_scripts").joinpath("spellings.py").read_text(), prelude="")
    assert (run.completed()["samples_per_step"], run["steps_per_epoch"]) == (5, 8)
    assert run.site("out[out > 0]") in run.assumed()["mask_upper_bound"]
    assert run.site("get_device_properties") in run.assumed()["fake_device"]


def test_a_torchvision_model_keeps_what_it_keeps_on_the_cpu(tmp_path):
    body = """
        import json, torchvision
        from torch.utils.flop_counter import FlopCounterMode
        model, images = torchvision.models.mobilenet_v2(dropout=0.0, width_mult=0.25), torch.randn(4, 3, 64, 64)
        saved = {}
        def keep(tensor): saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        with torch.autograd.graph.saved_tensors_hooks(keep, print), FlopCounterMode(display=False) as counter:
            scores = model(images)
        for given in (images, *model.parameters(), *model.buffers()): saved.pop(given.data_ptr(), None)
        real = {"flops": counter.get_total_flops(), "bytes": sum(map(len, saved.values())) + scores.nbytes}
        del scores
        model, images = model.to("cuda", memory_format=torch.channels_last), images.cuda()
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        while True:
            before = torch.cuda.memory_allocated()
            scores = model(images)
            print(json.dumps({**real, "kept": torch.cuda.memory_allocated() - before}))
            scores.sum().backward()
            del scores
            optimizer.step()
    """
    run = DryRun(tmp_path, body).completed()
    real = run.printed()
    assert real["kept"] == real["bytes"]
    assert run.total("flops", kind="convolution", phase="forward") + 2 * 4 * 1280 * 1000 == real["flops"]
    depthwise = run.total("flops", depthwise=True, phase="forward")
    assert run.total("flops", depthwise=True, phase="backward") == 2 * depthwise > 0
    # The first layer has 8 filters, and its input needs no gradient.
    assert run.total("count", name="convolution", batch=1, m=4 * 32 * 32, n=8, k=27) == 1
    assert run.total("count", name="convolution_backward_weight") == 52
    assert run.total("count", name="convolution_backward_data") == 51
    assert {(one["type"], one["channels_last"]) for one in run.operators(kind="convolution")} == {("tf32", True)}
    assert {one["type"] for one in run.operators(kind="matmul")} == {"fp32"}
    assert run.total("bytes", name="_fused_adam_") == pytest.approx(7 * 4 * run["parameters"], rel=0.001)


def test_the_trainer_on_a_pretrained_model_with_no_padding_uses_flash_attention_and_saves_nothing(tmp_path):
    body = """
        from transformers import AutoModelForCausalLM, GPT2Config, Trainer, TrainingArguments
        from safetensors.numpy import save_file
        config = GPT2Config(n_layer=1, n_embd=32, n_head=2, n_positions=16, vocab_size=100)
        config.save_pretrained("model")
        weights = AutoModelForCausalLM.from_config(config).transformer.state_dict()
        save_file({name: weight.numpy() for name, weight in weights.items()}, "model/model.safetensors")
        ids = torch.arange(16)
        settings = TrainingArguments(
            "out", per_device_train_batch_size=3, gradient_accumulation_steps=2, bf16=True, logging_steps=1,
            save_steps=1, save_total_limit=1)
        data = [{"input_ids": ids, "labels": ids, "attention_mask": torch.ones_like(ids)}] * 60
        model = AutoModelForCausalLM.from_pretrained("model", attn_implementation="flash_attention_2")
        Trainer(model, settings, train_dataset=data).train()
    """
    (tmp_path / "out/checkpoint-900").mkdir(parents=True)
    (tmp_path / "out/checkpoint-900/model.safetensors").write_text("real")
    run = DryRun(tmp_path, body).completed()
    parameters = (100 + 16) * 32 + 12 * 32 * 32 + 13 * 32 + 2 * 32
    assert (run["parameters"], run.alive("weights")) == (parameters, 4 * parameters)
    assert (run["samples_per_step"], run["tokens_per_step"], run["steps_per_epoch"]) == (6, 96, 10)
    assert run.total("flops", name="_scaled_dot_product_flash_attention") == 2 * 6 * 16 * 16 * 32
    assert "flash_attention" in run.assumed()
    assert [path.name for path in (tmp_path / "out").rglob("*")] == ["checkpoint-900", "model.safetensors"]


def test_a_large_mixture_of_experts_built_on_the_host_takes_no_memory_and_routes_evenly(tmp_path):
    body = """
        import resource
        from transformers import AutoModelForCausalLM, MixtralConfig
        model = AutoModelForCausalLM.from_config(MixtralConfig(num_hidden_layers=2), experts_implementation="eager")
        model = model.to(torch.bfloat16).to("cuda")
        optimizer = torch.optim.SGD(model.parameters())
        while True:
            ids = torch.randint(1000, (1, 64), device="cuda")
            model(input_ids=ids, labels=ids).loss.backward()
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
            optimizer.step()
    """
    run = DryRun(tmp_path, body).completed()
    layer = 8 * 3 * 4096 * 14336 + 2 * 4096 * (4096 + 1024) + 8 * 4096 + 2 * 4096
    assert run.alive("weights") == 2 * (2 * layer + 2 * 32000 * 4096 + 4096)
    assert run.printed() < 1024 * MIB
    assert run.total("count", kind="matmul", phase="forward", m=64 * 2 // 8, n=4096, k=14336) == 2 * 8
    assert "even_routing" in run.assumed()


DISTRIBUTED = """
    import torch.distributed as dist
    dist.init_process_group("nccl")
    rank = int(os.environ["LOCAL_RANK"])
    model = nn.Sequential(*[nn.Linear(1024, 1024, bias=False) for _ in range(4)]).to(rank)
    {}
    optimizer = torch.optim.AdamW(model.parameters())
    while True:
        optimizer.zero_grad()
        model(torch.randn(8, 1024, device=rank)).sum().backward()
        optimizer.step()
        dist.barrier()
"""
TORCHRUN = ("torchrun", "--nproc-per-node", "8", "--nnodes", "2", "train.py")


def test_torchrun_runs_rank_zero_alone_with_ddps_buckets(tmp_path):
    wrap = "model = nn.parallel.DistributedDataParallel(model, device_ids=[rank])"
    run = DryRun(tmp_path, DISTRIBUTED.format(wrap), *TORCHRUN).completed()
    assert (run["ranks"], run["data_parallel"], run["samples_per_step"]) == (16, True, 8)
    assert run.total("bytes", kind="collective", name="all_reduce", ranks=16, phase="backward") == 16 * MIB
    assert [run.alive(part) for part in ("weights", "gradients", "buffers")] == [16 * MIB] * 3


def test_fsdp2_holds_a_shard_and_counts_the_whole_model(tmp_path):
    wrap = "from torch.distributed.fsdp import fully_shard; [fully_shard(part) for part in (*model, model)]"
    run = DryRun(tmp_path, DISTRIBUTED.format(wrap), *TORCHRUN).completed()
    assert (run["data_parallel"], run["parameters"], run["gradient_bytes"]) == (True, 4 * MIB, 16 * MIB)
    assert [run.alive(part) for part in ("weights", "gradients", "optimizer")] == [MIB, MIB, 2 * MIB]
    assert run.total("bytes", name="all_gather", ranks=16) == 2 * 16 * MIB
    assert run.total("bytes", name="reduce_scatter", ranks=16) == 16 * MIB
    assert 4 * MIB <= run.peak("buffers") < 5 * 4 * MIB


def test_fsdp1_is_refused_under_spawn_even_if_the_script_catches_errors(tmp_path):
    body = """
        from torch.distributed.fsdp import FullyShardedDataParallel
        def main(rank):
            torch.distributed.init_process_group("nccl", "tcp://127.0.0.1:1", rank=rank, world_size=4)
            try: FullyShardedDataParallel(nn.Linear(2, 2))
            except Exception: pass
        torch.multiprocessing.spawn(main, nprocs=4)
    """
    run = DryRun(tmp_path, body)
    assert run["ranks"] == 4
    assert f"FSDP1 (at {run.site('try:')}). Plan from the model's config.json" in run["error"]


def test_a_step_waits_for_the_rarer_of_two_optimizers(tmp_path):
    body = """
        torch.set_float32_matmul_precision("high")
        critic, maker = nn.Linear(8, 1, bias=False).cuda(), nn.Linear(8, 8, bias=False).cuda()
        often, seldom = torch.optim.SGD(critic.parameters()), torch.optim.Adam(maker.parameters())
        while True:
            for _ in range(5):
                critic(torch.ones(4, 8).cuda()).sum().backward()
                often.step()
            critic(maker(torch.ones(4, 8).cuda())).sum().backward()
            seldom.step()
    """
    run = DryRun(tmp_path, body, steps=2).completed(steps=2)
    assert (run["parameters"], run.alive("optimizer")) == (72, 2 * 4 * 64)
    assert run.total("count", kind="matmul", phase="forward", type="tf32") == 7
    assert set(run.assumed()) == {"several_optimizers"}


def test_masked_attention_shared_gradients_and_a_transposed_convolution(tmp_path):
    body = """
        model = nn.ConvTranspose1d(3, 16, 2, stride=2, bias=False).cuda()
        optimizer = torch.optim.SGD(model.parameters())
        while True:
            x = model(torch.ones(2, 3, 50, device="cuda")).transpose(1, 2).contiguous()[:, None]
            mask = torch.ones(100, 100, device="cuda").tril().bool()
            F.scaled_dot_product_attention(x, x, x, mask).sum().backward()
            optimizer.step()
    """
    run = DryRun(tmp_path, body, steps=1).completed(steps=1)
    assert run.total("flops", kind="convolution", phase="forward") == 2 * (2 * 50) * 3 * 16 * 2
    assert run.total("flops", kind="attention", phase="forward", type="fp32") == 2 * 2 * 2 * 100 * 100 * 16
    # The layer's result, its copy, attention's result, three gradients that are summed in place, and nothing more.
    assert sum(one[:2] == [4 * 2 * 100 * 16, "activations"] for one in run["allocations"]) == 6
    assert "few_steps" in run.assumed()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("import deepspeed; deepspeed.initialize()", "cannot follow DeepSpeed (at train.py:1). Plan from the model's"),
        ("import torch; torch.ones(1).to('cuda:1')", "the script used cuda:1 (at train.py:1)"),
        ("import torch\nadam = torch.optim.Adam([torch.ones(1)])\nwhile True: adam.step()", "without putting its"),
    ],
    ids=["deepspeed", "second_gpu", "no_gpu"],
)
def test_what_cannot_be_planned_is_refused(tmp_path, body, reason):
    (tmp_path / "deepspeed.py").write_text("import torch\ndef initialize(): pass\n")
    assert reason in DryRun(tmp_path, body, prelude="")["error"]


def test_a_hand_written_update_and_shapes_that_vary(tmp_path):
    body = """
        weight = torch.randn(8, 8, device="cuda", requires_grad=True)
        for rows in range(1, 10**6):
            (torch.ones(rows, 8).cuda() @ weight).sum().backward()
            weight.data -= weight.grad
    """
    run = DryRun(tmp_path, body).completed(steps=64)
    assert (run["training"], run["parameters"], run.alive("gradients")) == (True, 64, 256)
    assert set(run.assumed()) == {"backward_as_step", "varying_shapes"}


def test_an_optimizer_that_never_steps_is_an_error(tmp_path):
    body = """
        model = nn.Linear(2, 2).cuda()
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(100):
            loss = model(torch.ones(2).cuda()).sum()
            loss.backward()
            if loss.item() < 0.5: optimizer.step()
    """
    run = DryRun(tmp_path, body)
    assert (run["steps"], run["error"].partition(".")[0]) == (0, "The optimizer did not step in 100 backward passes")


def test_an_operator_with_only_a_cuda_kernel_is_named_as_a_limit(tmp_path):
    body = """
        torch.library.define("mine::fused", "(Tensor x) -> Tensor")
        torch.library.impl("mine::fused", "cuda", lambda x: x + 1)
        torch.ops.mine.fused(torch.ones(4).cuda())
    """
    run = DryRun(tmp_path, body)
    assert f"(at {run.site('torch.ops')}). The dry run cannot follow" in run["error"]
    assert [size for size, *_ in run["allocations"]] == [16]


def test_a_failure_before_torch_is_recorded_and_a_process_that_leaves_the_gpu_alone_is_not(tmp_path):
    command = ("bash", "-c", "python -c 'import torch; torch.ones(2, device=\"meta\")'; python train.py")
    run = DryRun(tmp_path, "\nimport absent", *command, prelude="")
    assert run["error"] == "ModuleNotFoundError: No module named 'absent' (at train.py:2)"
