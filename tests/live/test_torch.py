"""`unidle run` around real PyTorch, on the CPU. Sleeps stand for work, so that a slow machine changes no answer."""

import json
import os
import signal
import subprocess

import pytest
from servers import free_port
from training import FAKE_CUDA, LOOP

from jobs import A100, GIB, H100, until
from support import ROOT, Cli
from traces import causes, finding, ids

pytestmark = pytest.mark.alone


def test_a_clean_job_has_no_findings_and_the_same_result(script, run):
    body = (
        "torch.manual_seed(0); model.reset_parameters()\n"
        + LOOP
        + "torch.save(model, 'last.pt')\nprint(model.weight.sum().item(), torch.rand(1))"
    )
    report = script(body)
    hooked = run.out
    assert (ids(report), report["processes"][0]["steps"], report["processes"][0]["timed_steps"]) == ([], 30, 28)
    assert report["metrics"]["step_ms"] >= 30
    assert (script(body, "--no-hook")["processes"], run.out) == ([], hooked)


def test_a_slow_loader_is_named_by_line_and_value(script):
    report = script("""
        optimizer = sgd()
        loader = DataLoader(
            Samples(delay=0.005), batch_size=4,
            num_workers=0)
        for batch in loader:
            with torch.autocast("cpu"):
                train(batch, optimizer)
    """)
    assert ids(report) == ["data_loader"]
    assert report["findings"][0]["changes"][0].startswith(script.site("num_workers") + ": num_workers=0; try ")
    assert report["metrics"]["data_loader_percent"] == pytest.approx(40, abs=12)
    process = report["processes"][0]
    assert process["settings"]["autocast"] == {"value": True, "site": script.site("autocast")}
    assert process["loaders"][0]["settings"]["batch_size"] == {"value": 4, "site": script.site("batch_size")}


def test_workers_cure_it_and_are_not_taken_for_ranks(script):
    report = script(LOOP.replace("Samples(), ", "Samples(delay=0.005), num_workers=2, "))
    assert (ids(report), len(report["processes"])) == ([], 1)


def test_workers_that_restart_each_epoch(script):
    report = script("""
        optimizer = sgd()
        loader = DataLoader(Samples(3), batch_size=4, num_workers=1, worker_init_fn=lambda _: time.sleep(0.15))
        for epoch in range(6):
            for batch in loader: train(batch, optimizer)
    """)
    assert "persistent_workers=False; try True" in finding(report, "data_loader")["changes"][0]


def test_checkpoints_are_found_with_and_without_a_trace(script, run):
    report = script(
        "class Slow:\n    def __reduce__(self): time.sleep(0.03); return list, ()\n"
        + LOOP
        + "    torch.save(Slow(), 'model.pt')",
        "--trace",
    )
    assert ids(report) == ids(report["trace"]) == ["checkpoint"]
    assert report["findings"][0]["changes"][0].startswith(script.site("torch.save") + ": torch.save takes")
    assert [step["step"] for step in report["trace"]["ranks"][0]["steps"]] == [12, 13, 14, 15, 16]
    assert report["processes"][0]["timed_steps"] == 30 - 2 - 7
    assert causes(Cli(run.folder, "profile")("report.traces"))["checkpoint"] >= 5 * 30_000


def test_waits_on_other_threads_and_pickled_tensors_are_not_stalls(script):
    report = script("""
        import pickle, threading
        def background():
            for batch in DataLoader(Samples(delay=0.005), batch_size=4): torch.save(batch, "b.pt")
        threading.Thread(target=background).start()
        optimizer = sgd()
        for _ in range(30):
            train(pickle.loads(pickle.dumps(torch.ones(8))), optimizer)
        assert pickle.loads(pickle.dumps(torch.save)) is torch.save
        for thread in threading.enumerate()[1:]: thread.join()
    """)
    assert (ids(report), report["processes"][0]["saves"]) == ([], [])


def test_several_optimizers_and_accumulation_make_one_step(script):
    report = script("""
        first, second = sgd(), sgd()
        for index, batch in enumerate(DataLoader(Samples(40), batch_size=4)):
            model(batch).sum().backward()
            if index % 4 == 3: first.step(); second.step()
    """)
    assert (report["processes"][0]["steps"], report["processes"][0]["loaders"][0]["batches"]) == (10, 32)


def test_steps_are_counted_once_across_folds_subclasses_and_scalers(script):
    report = script("""
        class Clipped(torch.optim.SGD):
            def step(self): super().step()
        plain, scaler = sgd(), torch.amp.GradScaler("cpu")
        for fold in range(8):
            optimizers = [Clipped(model.parameters(), lr=0), Clipped(model.parameters(), lr=0)]
            plain = [plain, optimizers]
            for _ in range(8):
                scaler.scale(model(torch.ones(8)).sum()).backward()
                for optimizer in optimizers: scaler.step(optimizer); scaler.update()
    """)
    assert (report["processes"][0]["steps"], ids(report), report["metrics"]["step_ms"] >= 30) == (64, [], True)


def test_overflows_in_fp16(script):
    report = script("""
        optimizer, scaler = sgd(), torch.amp.GradScaler("cpu", growth_interval=1)
        for step in range(90):
            optimizer.zero_grad()
            scaler.scale(model.weight.sum() * (float("inf") if step % 2 else 1)).backward()
            scaler.step(optimizer); scaler.update()
    """)
    assert finding(report, "precision")["saving_percent"]["high"] == pytest.approx(50, abs=2)


def test_validation_is_not_training_and_saves_keep_their_interval(script):
    report = script(
        """
        import safetensors.torch
        optimizer = sgd()
        for step, batch in enumerate(DataLoader(Samples(40), batch_size=4)):
            train(batch, optimizer)
            if step % 15 == 4:
                for _ in DataLoader(range(6400), batch_size=64): pass
                safetensors.torch.save_file({}, "model.safetensors")
    """,
        env={"PYTHONPATH": script.library("safetensors/torch.py", "import time\ndef save_file(*_): time.sleep(0.2)")},
    )
    assert report["metrics"]["samples_per_s"] == pytest.approx(4000 / report["metrics"]["step_ms"])
    assert "every 15 steps" in finding(report, "checkpoint")["changes"][0]
    assert finding(report, "checkpoint")["changes"][0].startswith(script.site("save_file"))
    assert "sharded" not in report["processes"][0]["settings"]


def test_steps_that_vanish_into_a_graph_leave_the_loader_to_mark_them(script):
    report = script("""
        optimizer = sgd()
        for step, batch in enumerate(DataLoader(Samples(100, 0.002), batch_size=4)):
            if step < 4: train(batch, optimizer)
    """)
    assert (report["processes"][0]["step_source"], ids(report)) == ("loader", ["data_loader"])


def test_a_loader_made_for_each_epoch(script):
    report = script("""
        optimizer = sgd()
        for epoch in range(6):
            for batch in DataLoader(Samples(3), batch_size=4, num_workers=1, worker_init_fn=lambda _: time.sleep(0.15)):
                train(batch, optimizer)
    """)
    assert "make one outside the loop" in finding(report, "data_loader")["changes"][0]


def test_with_no_optimizer_batches_are_steps(script):
    report = script("for batch in DataLoader(Samples(delay=0.005), batch_size=4): model(batch)", "--trace")
    assert (report["processes"][0]["step_source"], ids(report), ids(report["trace"])) == (
        "loader",
        *[["data_loader"]] * 2,
    )


def test_a_probe_of_a_loop_with_no_steps_at_all(script):
    report = script("while True: model(torch.ones(8))", "--probe")
    assert (report["status"], report["metrics"]["step_ms"]) == ("probed", None)
    assert report["trace"]["ranks"][0]["span_us"] > 1e6


def test_a_killed_job_has_its_diagnosis(script, run):
    process = run.start(script.python, script.write(LOOP.replace("Samples()", "Samples(9999, 0.01)")))
    os.kill(until(lambda: run.report().get("findings") and run.report())["processes"][0]["pid"], signal.SIGKILL)
    assert process.wait(30) == -signal.SIGKILL
    assert (run.report()["status"], ids(run.report())) == ("killed", ["data_loader"])


DDP = """
    def main(rank, late):
        global model
        torch.distributed.init_process_group("gloo", init_method=f"file://{os.getcwd()}/group", rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(model)
        optimizer = sgd()
        for batch in DataLoader(Samples(70), batch_size=4):
            time.sleep(late * rank)
            train(batch, optimizer)
        torch.distributed.destroy_process_group()
"""
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


@pytest.mark.parametrize("flags", [[], ["--probe"]])
def test_a_straggler_under_torchrun(script, flags):
    launcher = [*TORCHRUN, f"--master-port={free_port()}"]
    report = script(DDP + "    main(int(os.environ['RANK']), 0.06)", *flags, launcher=launcher)
    assert ([process["rank"] for process in report["processes"]], ids(report)[0]) == ([0, 1], "straggler")
    assert "rank 1" in report["findings"][0]["title"]
    if not flags:
        assert report["findings"][0]["changes"][0].startswith(script.site("time.sleep(late"))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_even_ranks_under_multiprocessing(script, method):
    report = script(
        DDP
        + f"    if __name__ == '__main__': torch.multiprocessing.start_processes(main, (0,), 2, start_method='{method}')"
    )
    assert ([(p["rank"], p["steps"]) for p in report["processes"]], ids(report)) == ([(0, 70), (1, 70)], [])


def test_a_wait_costs_no_more_than_the_gpu_idles(script, run):
    body = FAKE_CUDA + LOOP.replace("Samples()", "Samples(70, 0.01)")
    run.gpus(A100 | {"util": 99})
    assert ids(script(body)) == []
    run.gpus(A100 | {"util": 75})
    report = script(body, "--flops-per-step", "1e12")
    assert finding(report, "data_loader")["saving_percent"]["high"] == 25
    assert report["metrics"]["mfu_percent"] == pytest.approx(100 * 1e12 / (report["metrics"]["step_ms"] / 1e3) / 312e12)


def test_an_idle_gpu_names_the_hosts_line(script, run):
    run.gpus(A100 | {"util": 30})
    report = script(FAKE_CUDA + LOOP.replace("Samples()", "Samples(70)") + "    time.sleep(0.07)  # an upload")
    assert ids(report) == ["host_code"]
    assert report["findings"][0]["changes"][0].startswith(script.site("an upload"))


@pytest.mark.parametrize(
    ("line", "found", "advice"),
    [
        ("model(batch); model(batch)", "launch_bound", "torch.compile"),
        ("time.sleep(0.06); batch.sum().item()", "synchronization", ".item()"),
        ("time.sleep(0.06); batch.to(device='cpu')", "host_device_copy", "pin_memory=False; try True"),
    ],
)
def test_without_a_trace_the_hosts_place_explains_an_idle_gpu(script, run, line, found, advice):
    run.gpus(A100 | {"util": 30})
    # A sleep stands for launching, which takes CPU time.
    busy = "\ntime.thread_time = time.perf_counter\n"
    report = script(FAKE_CUDA + busy + LOOP.replace("Samples()", "Samples(70)") + "    " + line)
    assert advice in finding(report, found)["changes"][0]


def test_busy_fp32_units_beside_idle_tensor_cores(script, run):
    run.gpus(H100 | {"util": 95, "gpm2": 90, "gpm12": 60})
    report = script(FAKE_CUDA + LOOP.replace("Samples()", "Samples(170)"))
    assert ids(report) == ["precision"]
    assert report["findings"][0]["changes"][0].startswith(script.site("model(batch)") + ": run the forward pass under")


def test_waits_in_bursts_ask_for_more_prefetching(script):
    report = script("""
        class Bursts(Samples):
            def __getitem__(self, index):
                time.sleep(0.25 * (index % 40 == 39))
                return torch.ones(8)
        optimizer = sgd()
        for batch in DataLoader(Bursts(50), batch_size=4, num_workers=2): train(batch, optimizer)
    """)
    assert "prefetch_factor=2; try 4" in str(finding(report, "data_loader")["changes"])


def test_a_job_that_runs_out_of_gpu_memory(script):
    crash = f"stats.update({{'num_ooms': 1, 'reserved_bytes.all.peak': {79 * GIB}}})\nraise torch.OutOfMemoryError"
    report = script(FAKE_CUDA + LOOP + crash, status=1)
    assert ids(report) == ["memory", "allocator"]
    assert "batch_size=4; try 2" in report["findings"][0]["changes"][0]
    assert report["processes"][0]["peak_reserved_bytes"] == 79 * GIB


def test_running_out_of_memory_and_going_on_is_no_finding(script):
    assert (
        ids(
            script(
                FAKE_CUDA + "stats['num_ooms'] = 1\n" + LOOP.replace("Samples()", "Samples(150)") + "sys.exit(1)",
                status=1,
            )
        )
        == []
    )


def test_the_traces_own_stall_is_not_the_jobs(script, run):
    run.gpus(A100 | {"util": 90})
    slow_export = """
def export(self, path, export=torch.profiler.profile.export_chrome_trace):
    for util, pause in ((0, 3), (90, 0)):
        with open(os.environ["FAKE_NVML"], "a") as file: print("0.util", util, file=file)
        time.sleep(pause)
    export(self, path)
torch.profiler.profile.export_chrome_trace = export
"""
    report = script(FAKE_CUDA + slow_export + LOOP.replace("Samples()", "Samples(100)"), "--trace")
    assert report["metrics"]["busy_percent"] == 90


def test_a_model_left_on_the_cpu(script, run):
    run.gpus(A100)
    report = script(LOOP.replace("Samples()", "Samples(110)"), env={"CUDA_VISIBLE_DEVICES": "0"})
    assert ids(report) == ["cpu_fallback"]
    assert "the parameters are on the CPU" in report["findings"][0]["changes"][0]


def test_flops_from_shapes_match_pytorchs_own_count(script, run):
    script("""
        from torch.utils.flop_counter import FlopCounterMode
        layers = [torch.nn.Conv2d(4, 8, 3, stride=2, padding=1), torch.nn.Conv2d(8, 8, 3, dilation=2),
                  torch.nn.ConvTranspose2d(8, 6, 4, stride=2), torch.nn.Linear(26, 5)]
        def step():
            x = torch.nn.Sequential(*layers)(torch.ones(2, 4, 32, 32))
            (x @ x.transpose(2, 3)).sum().backward()
        with FlopCounterMode(display=False) as counter: step()
        print(counter.get_total_flops())
        with torch.profiler.profile(record_shapes=True) as profiler: step()
        profiler.export_chrome_trace("cpu.json")
    """)
    # Each operator is given a kernel, as it would have on a GPU.
    trace = json.loads((run.folder / "cpu.json").read_text())
    for number, op in enumerate([event for event in trace["traceEvents"] if event.get("cat") == "cpu_op"]):
        launch = op | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "dur": 0, "args": {"correlation": number}}
        is_matrix = op["name"].endswith(("mm", "::convolution", "convolution_backward"))
        trace["traceEvents"] += [launch, launch | {"cat": "kernel", "name": "gemm", "dur": 0.1}] * is_matrix
    report = Cli(run.folder, "profile")(trace)
    assert report["efficiency"]["tflops_per_gpu"] * 1e6 * report["ranks"][0]["span_us"] == pytest.approx(
        int(run.out), rel=1e-3
    )


def test_under_srun_and_around_it(script, slurm):
    script.write(LOOP.replace("Samples()", "Samples(delay=0.01)"))
    job = f"{script.python} {script.run.folder / 'train.py'}"
    slurm(
        f"srun -N2 -n2 unidle run --report inside.json -- {job}; unidle run --report around.json -- srun -N2 -n2 {job}"
    )
    reports = [json.loads(slurm(f"cat {name}.json")) for name in ("inside", "inside.task1", "around")]
    assert [(len(report["processes"]), ids(report)) for report in reports] == [(n, ["data_loader"]) for n in (1, 1, 2)]


def test_gpu_check_rehearses_with_a_self_contained_build(script, run):
    run.gpus(A100)
    answer = (
        'case "$1" in *temperature*) echo "GPU-0abc, 0, 60, $LIMIT, 81920, 0, [N/A]";; '
        '*power*) echo "GPU-0abc, 0, 60, $LIMIT, 81920, 0";; *name*) echo A100;; *) echo GPU-0abc;; esac'
    )
    (run.folder / run.write("bin/nvidia-smi", f"#!/bin/sh\n{answer}\n")).chmod(0o755)
    subprocess.run([ROOT / "scripts/bundle", run.folder / "bundle"], check=True, capture_output=True)
    env = run.env | {"PYTHON": str(script.python), "PATH": f"{run.folder / 'bin'}:{os.environ['PATH']}"}

    def check(limit, *names):
        command = [ROOT / "scripts/gpu-check", "--rehearse", "--unidle", run.folder / "bundle/unidle", *names]
        return subprocess.run(command, env=env | {"LIMIT": limit}, capture_output=True, text=True, check=False)

    result = check("400")
    assert (result.returncode, result.stdout.count("ok   ")) == (0, 8), result.stdout + result.stderr
    result = check("300", "nvml", "agent")
    assert (result.returncode, "power_limit_w 400 against 300" in result.stdout) == (1, True)
    assert ("power.limit 400 against 300" in result.stdout, "Failed: nvml, agent" in result.stdout) == (True, True)
