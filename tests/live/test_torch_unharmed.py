"""Whatever a PyTorch job does, the hook and its trace must leave it as it is."""

import pytest
from training import LOOP

from traces import caveats


@pytest.mark.parametrize("at", [0, 13])
def test_the_scripts_own_profiler_wins(script, run, at):
    body = f"""
        optimizer = sgd()
        for _ in range({at}): train(torch.ones(8), optimizer)
        with torch.profiler.profile(schedule=torch.profiler.schedule(wait=0, warmup=12, active=3, repeat=1)) as own:
            for _ in range(15): train(torch.ones(8), optimizer); own.step()
        print(sum(event.name == "aten::linear" for event in own.events()))
    """
    report = script(body, "--trace")
    assert (run.out, "no_trace" in caveats(report), report["trace"] is None) == ("3\n", at == 0, at == 0)


def test_compiled_and_scripted_code_is_left_as_it_is(script, run):
    body = """
        optimizer, linear, graphs = sgd(), torch.nn.Linear(8, 8), []
        def backend(graph, inputs): graphs.append(len(graph.graph.nodes)); return graph
        @torch.compile(backend=backend, fullgraph=True)
        def forward(batch):
            with torch.autocast("cpu"): return linear(batch).sum()
        @torch.compile(backend=backend)
        def step(batches):
            (forward(next(batches)) + model.weight.sum()).backward()
            optimizer.step()
        @torch.jit.script
        def scripted(x):
            with torch.autocast("cpu"): return x @ x
        batches = iter(DataLoader(Samples(), batch_size=4))
        for _ in range(25): step(batches)
        print(graphs, scripted(torch.ones(2, 2)).sum().item())
    """
    report = script(body, "--trace")
    hooked = run.out
    assert (report["processes"][0]["steps"], report["processes"][0]["settings"]["compiled"]["value"]) == (25, True)
    assert len(report["trace"]["ranks"][0]["steps"]) == 5
    script(body, "--no-hook")
    assert run.out == hooked


def test_a_job_that_treats_warnings_as_errors(script):
    assert script("sgd()\nimport warnings; warnings.simplefilter('error')\n" + LOOP, "--trace")["trace"]


def test_a_fault_in_the_hook_does_not_reach_the_job(script, run):
    body = "import unidle_hook.clock\nunidle_hook.clock.Clock.end_step = lambda self: 1 / 0\n" + LOOP + "print('done')"
    report = run(script.python, script.write(body))
    assert (run.out, "hook_fault" in caveats(report), "Traceback" in run.err) == ("done\n", True, False)


def test_what_a_signal_handler_raises_inside_the_hook_is_the_jobs(script):
    body = """
        import signal, unidle_hook.clock
        def stop(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, stop)
        unidle_hook.clock.Clock.end_step = lambda self: signal.raise_signal(signal.SIGALRM)
        try: train(torch.ones(8), sgd())
        except TimeoutError: sys.exit(5)
    """
    script(body, status=5)


UNCHANGED = {
    "a custom optimizer compiled whole": """
        class Lion(torch.optim.Optimizer):
            @torch.no_grad()
            def step(self):
                for parameter in self.param_groups[0]["params"]: parameter.add_(1)
        optimizer, graphs = Lion(model.parameters(), {}), []
        step = torch.compile(lambda: optimizer.step(), fullgraph=True, backend=lambda graph, _: graphs.append(1) or graph)
        for _ in range(20): step()
        print(graphs)
    """,
    "warnings, signatures and TorchScript": """
        import inspect, warnings
        class Short(torch.utils.data.IterableDataset):
            def __len__(self): return 1
            def __iter__(self): return iter(range(2))
        loader = DataLoader(Short(), num_workers=0)
        len(loader)
        with warnings.catch_warnings(record=True) as caught: list(loader)
        print([(w.filename, w.lineno) for w in caught], inspect.getfullargspec(DataLoader.__init__).args)
        @torch.jit.script
        def save(x): torch.save(x, "x.pt")
        save(torch.ones(1))
    """,
    "steps inside backward": """
        optimizers = {parameter: torch.optim.SGD([parameter], lr=0) for parameter in model.parameters()}
        for parameter in optimizers: parameter.register_post_accumulate_grad_hook(lambda p: optimizers[p].step())
        for batch in DataLoader(Samples(), batch_size=4): model(batch).sum().backward()
        print("done")
    """,
    "steps that move between threads": """
        import threading
        optimizer = sgd()
        def steps():
            for _ in range(13): train(torch.ones(8), optimizer)
        steps()
        for thread in [threading.Thread(target=steps) for _ in range(2)]: thread.start(); thread.join()
        print("done")
    """,
    "a thread that ends during the traced steps": """
        import threading
        threading.Thread(target=lambda optimizer: [train(torch.ones(8), optimizer) for _ in range(13)], args=[sgd()]).start()
        print("done")
    """,
    "forks during and after the trace": """
        optimizer = sgd()
        for step in range(30):
            train(torch.ones(8), optimizer)
            if step in (10, 15, 28):
                if os.fork() == 0: sys.exit(0)
                print(os.wait()[1], flush=True)
    """,
}


@pytest.mark.parametrize("name", UNCHANGED)
def test_the_output_is_as_without_the_hook(script, run, name):
    script(UNCHANGED[name], "--trace")
    hooked = run.out
    script(UNCHANGED[name], "--no-hook")
    assert (hooked, bool(hooked)) == (run.out, True)


def test_the_profiler_stops_when_steps_do(script, run):
    body = """
        optimizer = sgd()
        for _ in range(13): train(torch.ones(8), optimizer)
        print(torch.autograd._profiler_enabled())
        while torch.autograd._profiler_enabled(): model(torch.ones(8))
        for _ in range(12): train(torch.ones(8), optimizer)
    """
    assert (len(script(body, "--trace")["trace"]["ranks"][0]["steps"]), run.out) == (5, "True\n")


def test_an_exit_from_a_signal_handler_during_a_timed_trace(script):
    body = """
        import signal
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(43))
        torch.profiler.profile.export_chrome_trace = lambda *_: signal.raise_signal(signal.SIGUSR1)
        while True: model(torch.ones(8))
    """
    script(body, "--trace", status=43)


def test_a_trace_that_does_not_fit_is_not_left_half_written(script, run):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))\n"
    report = script(limit + LOOP, "--trace")
    warning = next(warning for warning in report["warnings"] if warning["id"] == "no_trace")
    assert "File too large" in warning["examples"][0]
    assert [path.name for path in run.folder.glob("*/*")] == []
