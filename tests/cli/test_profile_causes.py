"""One fault is planted in each trace. The split is worked out on paper, and only that fault may be found."""

import pytest

from traces import ALL_REDUCE, H100, LOADER, Trace, causes, caveats, finding, ids, work

V100 = {"name": "Tesla V100-SXM2-32GB", "computeMajor": 7, "numSms": 80}


def stalled(stall, **options):
    return Trace(**options).steps(4, lambda trace: (stall(trace), work(trace)))


def test_a_clean_job_has_no_findings(profile):
    report = profile(Trace().steps(4, work))
    assert causes(report) == {"compute": 40_000, "launch": 5, "synchronization": 15}
    assert (ids(report), report["warnings"], report["metrics"]["step_ms"]) == ([], [], 10.005)


@pytest.mark.parametrize(
    ("stall", "cause", "found"),
    [
        (lambda t: t.host(LOADER, 5000), "data_loader", "data_loader"),
        (lambda t: t.host("[pl][profile]train_dataloader_next", 5000), "data_loader", "data_loader"),
        (lambda t: t.host("save_checkpoint", 5000), "checkpoint", "checkpoint"),
        (lambda t: t.host("torch/serialization.py(600): save", 5000, "python_function"), "checkpoint", "checkpoint"),
        (lambda t: t.host("activation_checkpoint", 5000), "host_code", "host_code"),
        (lambda t: [t.call(name, 2500) for name in ("cudaFree", "hipMalloc")], "allocator", "allocator"),
        (lambda t: t.host("aten::sort", 5000, "cpu_op"), "cpu_operator", "cpu_fallback"),
        (lambda t: t.host("gloo:all_reduce", 5000, tid=2), "communication_host", "communication"),
        (lambda t: t.host("_compile.compile_inner (dynamo_timed)", 5000), "warm_up", None),
        (lambda t: t.host("Activity Buffer Request", 5000, "overhead"), "profiler", None),
    ],
)
def test_a_gap_is_charged_to_what_the_host_did(profile, stall, cause, found):
    trace = Trace().steps(4, lambda t: (t.call("cudaGetDevice", 1), stall(t), work(t)))
    report = profile(trace)
    assert (causes(report)[cause], causes(report)["compute"]) == (20_000, 40_000)
    assert ids(report) == ([found] if found else [])
    for each in report["findings"]:
        assert each["saving_percent"] == pytest.approx({"low": 11.1, "high": 33.3}, abs=0.1)
        assert each["evidence"]
        assert each["changes"]


def test_a_loader_that_the_gpu_does_not_wait_for_costs_nothing(profile):
    report = profile(Trace().steps(4, lambda t: (work(t), t.host(LOADER, 8000))))
    assert ("data_loader" in causes(report), ids(report)) == (False, [])


def test_work_on_a_background_thread_is_not_blamed(profile):
    def stall(trace):
        trace.event("user_annotation", "save_checkpoint", trace.now, 5000, tid=9)
        trace.host(LOADER, 5000)

    assert ids(profile(stalled(stall))) == ["data_loader"]


def test_the_main_thread_answers_for_a_backward_thread_that_has_nothing_to_do(profile):
    trace = Trace().steps(4, lambda t: (t.host(LOADER, 5000), work(t, tid=2)))
    assert causes(profile(trace))["data_loader"] == 20_000


def test_small_kernels_launched_slowly(profile):
    def body(trace):
        for _ in range(100):
            trace.host("aten::view", 20, "cpu_op")
            trace.launch(3)

    report = profile(Trace().steps(2, body))
    assert (ids(report), causes(report)["compute"]) == (["launch_bound"], 600)
    assert "100 kernels a step, half of them under 3 us" in str(report["findings"][0]["evidence"])


def test_idleness_after_a_wait_is_the_waits_only_as_long_as_the_host_waited(profile):
    def body(kernel):
        def step(trace):
            for _ in range(50):
                trace.host("aten::view", 95, "cpu_op")
                trace.launch(kernel)
                trace.event("cpu_op", "aten::item", trace.now, kernel)
                trace.sync()

        return step

    long, short = profile(Trace().steps(2, body(300))), profile(Trace().steps(2, body(4)))
    assert (ids(long), causes(long)["synchronization"]) == (["synchronization"], 99 * 100)
    assert "aten::item" in long["findings"][0]["evidence"][0]["text"]
    assert (ids(short), causes(short)["synchronization"]) == (["launch_bound"], 99 * 4)


def test_exposed_copies_and_those_of_a_checkpoint(profile):
    report = profile(stalled(lambda t: t.copy(3000, "HtoD (Pageable -> Device)")))
    assert (ids(report), causes(report)["copy_host_device"]) == (["host_device_copy"], 12_000)
    assert "pin_memory=True" in report["findings"][0]["changes"][0]

    def save(trace):
        trace.event("user_annotation", "torch.save", trace.now, 3005)
        trace.copy(3000, "DtoH (Device -> Pageable)")

    assert ids(profile(stalled(save))) == ["checkpoint"]


@pytest.mark.parametrize(
    ("kernel", "gpu", "found"),
    [
        ("ampere_sgemm_128x64_tn", H100, "fp32"),
        ("sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_stage3_warpsize2x2x1_ffma_aligna4", H100, "fp32"),
        ("Cijk_Alik_Bljk_SB_MT128x128x16_MI16x16x4", {"name": "AMD Instinct MI300X"}, "fp32"),
        ("volta_dgemm_128x64_nn", V100, "fp64"),
        ("void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<double>>(int)", H100, "fp64"),
        ("maxwell_sgemm_128x64_nn", {"name": "Tesla P100", "computeMajor": 6}, None),
        ("sm80_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_nhwckrsc", H100, None),
        ("bmm_Bfloat16_MxE2m1MxE4m3_Fp32_t128x16x256u2", H100, None),
        ("void at::native::batch_norm_kernel<float, float, int>(double, float*)", H100, None),
        ("triton_poi_fused_addmm_sgemm_0", H100, None),
    ],
)
def test_precision(profile, kernel, gpu, found):
    report = profile(Trace(gpu=gpu).steps(2, lambda t: work(t, name=kernel)))
    assert [(f["id"], found in f["title"]) for f in report["findings"]] == ([("precision", True)] if found else [])


def test_an_operators_type_outweighs_an_unknown_kernel_name(profile):
    shapes = {"Input Dims": [[64, 64], [64, 64]], "Input type": ["float", "float"]}
    report = profile(Trace(gpu=V100).steps(2, lambda t: t.operator("aten::mm", 5000, "new_gemm", **shapes)))
    assert "float16" in finding(report, "precision")["changes"][0]


def test_kernels_that_leave_most_sms_empty(profile):
    report = profile(Trace().steps(2, lambda t: work(t, grid=[11, 3, 1])))
    assert (ids(report), report["findings"][0]["evidence"][0]["value"]) == (["small_batch"], pytest.approx(75))


def test_gpus_that_ran_nothing(profile):
    report = profile(Trace(gpus=4).steps(2, work), "--price", "2")
    assert (ids(report), report["findings"][0]["saving_percent"]) == (["unused_gpus"], {"low": 0, "high": 75})
    assert report["findings"][0]["saving_per_day"]["high"] == 3 * 2 * 24
    assert ids(profile(Trace(0, 2, gpus=8).steps(2, work))) == []


def ranks(delays, transfer=1000, skew=0):
    """Each rank loads for its delay, computes, and then joins a collective that ends together on all."""

    def trace_of(rank, delay):
        def body(trace):
            trace.host(LOADER, delay)
            work(trace)
            trace.launch(max(delays) - delay + transfer, ALL_REDUCE)

        return Trace(rank, len(delays), origin=1_000_000 + rank * skew).steps(4, body)

    return [trace_of(rank, delay) for rank, delay in enumerate(delays)]


@pytest.mark.parametrize("skew", [0, 7_654_321])
def test_waiting_for_a_peer_is_told_from_transfer_whatever_the_clocks_say(profile, skew):
    report = profile(*ranks([0, 0, 6000, 0], transfer=200, skew=skew))
    assert [causes(report, rank).get("communication_wait", 0) for rank in range(4)] == [24_000, 24_000, 0, 24_000]
    assert {causes(report, rank)["communication_transfer"] for rank in range(4)} == {800}
    assert ids(report) == ["straggler", "data_loader"]
    assert "rank 2" in report["findings"][0]["title"]
    assert "data loader" in report["findings"][0]["evidence"][-1]["text"]


def test_even_ranks_have_no_straggler(profile):
    report = profile(*ranks([0, 0], transfer=4000))
    assert (ids(report), report["metrics"]["overlap_percent"]) == (["communication"], 0)


def test_one_rank_alone_does_not_invent_a_split(profile):
    report = profile(Trace(0, 8).steps(1, lambda t: (work(t), t.launch(4000, "multimem_all_reduce_kernel<float>"))))
    assert causes(report)["communication_unsplit"] == 4000
    assert (report["ranks"][0]["communication"]["wait_basis"], report["metrics"]["gpus"]) == (None, 8)


def test_hidden_communication_is_no_finding(profile):
    def body(trace):
        trace.event("kernel", ALL_REDUCE, trace.now + 2005, 10_000, 20, device=0)
        work(trace, 20_000)

    report = profile(Trace(0, 2).steps(3, body))
    assert (ids(report), report["metrics"]["overlap_percent"]) == ([], 100)


def test_hundreds_of_ranks(profile):
    for rank, trace in enumerate(ranks([5000 if rank == 137 else 0 for rank in range(200)])):
        profile.write(trace, f"job/{rank * 7919 % 200}.json")
    report = profile("job")
    assert [rank["rank"] for rank in report["ranks"]] == list(range(200))
    assert "rank 137" in finding(report, "straggler")["title"]
    assert len(profile.text("job").splitlines()) < 50


def test_a_step_lasts_until_the_gpu_has_done_it(profile):
    trace = Trace()
    for number in range(3):
        trace.event("user_annotation", f"ProfilerStep#{number}", trace.now, 100)
        work(trace)
    assert [step["length_us"] for step in profile(trace)["ranks"][0]["steps"]] == [10_005, 10_000, 10_000]


def test_steps_from_the_optimizer_where_none_are_marked(profile):
    trace = Trace()
    for _ in range(4):
        work(trace)
        trace.sync()
        trace.host("Optimizer.step#Adam.step", 45)
        trace.host("Optimizer.step#SGD.step", 50)
    assert profile(trace)["metrics"]["step_ms"] == 10.1


def test_what_the_trace_does_not_show_is_not_called_a_fault(profile):
    trace = Trace()
    for start in (0, 50_000):
        trace.event("kernel", "k", start, 1000, device=0)
    report = profile(trace)
    assert (causes(report)["unknown"], ids(report), caveats(report)) == (49_000, [], {"host_not_traced"})

    trace = Trace().steps(2, work)
    for _ in range(100):
        trace.call("cudaLaunchKernel", 900)
    report = profile(trace)
    assert (report["ranks"][0]["span_us"], caveats(report)) == (20_010, {"gpu_events_stop"})

    trace = Trace()
    trace.launch(1000)
    trace.free += 50_000
    trace.launch(1000)
    report = profile(trace)
    assert (causes(report)["held_up"], ids(report), caveats(report)) == (50_000, [], {"gpu_work_unseen"})


def test_mfu_and_mbu(profile):
    shapes = {"Input Dims": [[4096], [8192, 2048], [2048, 4096]], "Input type": ["c10::BFloat16"] * 3}
    trace = Trace().steps(2, lambda t: t.operator("aten::addmm", 995, **shapes))
    metrics = profile(trace)["metrics"]
    assert metrics["mfu_percent"] == pytest.approx(100 * 2 * 8192 * 2048 * 4096 / 1e-3 / 989e12)
    assert metrics["mbu_percent"] == pytest.approx(100 * 2 * (8192 * 2048 + 2048 * 4096 + 8192 * 4096) / 1e-3 / 3350e9)

    def stated(*flags):
        metrics = profile(Trace(0, 4).steps(2, lambda t: t.launch(99_995)), *flags)["metrics"]
        return metrics["mfu_percent"], metrics["mbu_percent"]

    assert stated() == (None, None)
    assert stated("--flops-per-step", "1e14") == (pytest.approx(100 * 250 / 989), None)
    assert stated("--parameters", "1B", "--tokens-per-step", "8k", "--gpu", "a100")[0] == pytest.approx(100 * 120 / 312)
    assert stated("--parameters", "70B", "--inference", "--peak-gb-per-s", "1000") == (None, pytest.approx(35))
    assert "go together" in profile.refusal(trace, "--parameters", "7B")
    assert "over_peak" in caveats(profile(trace, "--flops-per-step", "9e15"))


def test_top_kernels(profile):
    report = profile(Trace().steps(2, lambda t: (work(t), t.launch(30_000, "big"))))
    assert [(k["name"], k["calls"], k["share_percent"]) for k in report["top_kernels"]][0] == ("big", 2, 75)


def test_a_span_left_open_by_the_profiler_ends_with_the_trace(profile):
    trace = Trace().steps(2, work)
    trace.event("Trace", "PyTorch Profiler (0)", 1_000_000, 20_010)
    trace.event("user_annotation", "Optimizer.step#SGD.step", trace.now - 10, 900_000)
    assert profile(trace)["ranks"][0]["span_us"] == 20_010


def test_a_librarys_first_cudafree_is_start_up(profile):
    trace = Trace()
    trace.call("cudaFree", 6_000_000)
    work(trace)
    assert (causes(profile(trace))["warm_up"], ids(profile(trace))) == (6_000_000, [])


@pytest.mark.parametrize(
    ("kernel", "advice"), [("SendRecv", "all-to-all"), ("AllGather", "prefetch"), ("AllReduce", "async_op")]
)
def test_the_advice_fits_the_collective(profile, kernel, advice):
    report = profile(Trace(0, 2).steps(2, lambda t: (work(t), t.launch(4000, f"ncclDevKernel_{kernel}"))))
    assert advice in finding(report, "communication")["changes"][0]
