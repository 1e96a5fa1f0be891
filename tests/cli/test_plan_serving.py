"""Plans for a server."""

import pytest

from plans import LARGE, SMALL, SMALL_PARAMETERS, llama


def served(plan, *flags, model=SMALL, gpu="H100", gpus=1):
    option = plan(model, "--serve", "--gpu", gpu, "--gpus", gpus, *flags)["options"][0]
    return option | option["serving"]


def test_the_cache_for_each_kind_of_attention(plan):
    def cache(*flags, **more):
        return served(plan, "--input-tokens", 4000, "--output-tokens", 96, *flags, **more)["kv_cache_bytes_per_request"]

    full = 2 * 16 * 2048 * 4096 * 2
    assert [cache(), cache("--kv-precision", "fp8"), cache("--tp", 2, gpus=2)] == [full, full / 2, full / 2]
    grouped = llama(num_key_value_heads=2)
    assert [cache(model=grouped), cache("--tp", 8, model=grouped, gpus=8)] == [full / 8, full / 16]
    assert cache(model=llama(model_type="mistral", num_key_value_heads=16, sliding_window=1024)) == full / 4
    latent = llama(model_type="deepseek_v3", first_k_dense_replace=16)
    assert cache("--tp", 4, model=latent, gpus=4) == 16 * (512 + 64) * 4096 * 2


def test_the_largest_batch_fits_and_one_more_does_not(plan):
    largest = int(served(plan)["largest_batch"])
    assert [served(plan, "--tp", 1, "--batch", batch)["fits"] for batch in (largest, largest + 1)] == [True, False]
    assert served(plan)["memory_bytes"]["weights"] == pytest.approx(2 * SMALL_PARAMETERS)


def test_one_request_is_bound_by_reading_the_weights(plan):
    wide, narrow = (served(plan, "--batch", 1, "--precision", p, model=LARGE, gpu="B300") for p in ("bf16", "int4"))
    reading = 2 * 69.5e9 / 8e12
    assert reading < wide["tpot_s"]["expected"] < 1.6 * reading
    assert wide["mbu_percent"] == pytest.approx(100 * reading / wide["tpot_s"]["expected"], rel=0.02)
    assert narrow["tpot_s"]["expected"] < 0.55 * wide["tpot_s"]["expected"]
    assert narrow["load_s"] < wide["load_s"]


def test_limits_choose_the_batch_or_reject_the_gpu(plan):
    quick = served(plan, "--tpot", "5ms")
    assert quick["tpot_s"]["expected"] <= 0.005 < served(plan, "--batch", quick["batch"] + 1)["tpot_s"]["expected"]
    assert (
        plan(SMALL, "--serve", "--gpu", "L4,H100", "--gpus", 1, "--tpot", "5ms")["rejected"][0]["reason"] == "latency"
    )


def test_the_smallest_slice_that_will_do(plan):
    assert [served(plan, "--batch", batch)["mig"]["profile"] for batch in (4, 64, 128)] == [
        "1g.10gb",
        "2g.20gb",
        "3g.40gb",
    ]
    assert served(plan, "--batch", 4, "--tpot", "5ms")["mig"]["profile"] == "3g.40gb"
    assert [served(plan, "--batch", 256)["mig"], served(plan, gpu="L40S")["mig"]] == [None, None]
    assert 0.05 < served(plan, "--batch", 4)["gpu_fraction"] < 0.1


def test_an_encoder_has_no_cache_and_no_tokens(plan):
    sizes = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
    option = served(plan, model={"model_type": "vit"} | sizes)
    assert [option[key] for key in ("tpot_s", "kv_cache_bytes_per_request", "tokens_per_s")] == [None] * 3
    # An image takes 35 GFLOPs.
    assert 0.1 < option["requests_per_s"] * 35e9 / 989e12 < 0.6
