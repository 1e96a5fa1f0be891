"""Real PyTorch: findings point to --stage and --drain only where storage is the cause, and a drain keeps its saves."""

import shutil

import pytest
from training import LOOP

from traces import finding

# Until its child has opened the pipe, posix_spawn waits in the uninterruptible sleep of a slow read.
BLOCKING = """
import subprocess
os.mkfifo("pipe")
def block(seconds):
    opener = subprocess.Popen(["sh", "-c", f"sleep {seconds}; : >pipe"])
    os.waitpid(os.posix_spawnp("true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "pipe", os.O_RDONLY, 0)]), 0)
    opener.wait()
"""


def advice(report, name):
    return " ".join(finding(report, name)["changes"])


@pytest.mark.alone
@pytest.mark.parametrize(("wait", "is_storage"), [("block", True), ("time.sleep", False)])
def test_a_loader_that_waits(script, wait, is_storage):
    loop = LOOP.replace("Samples()", "Samples(16)")
    report = script(BLOCKING + f"Samples.__getitem__ = lambda *_: {wait}(0.06) or torch.ones(8)\n" + loop)
    assert ("--stage" in advice(report, "data_loader")) == is_storage
    assert (
        "storage_wait_percent" in [fact["key"] for fact in finding(report, "data_loader")["evidence"]]
    ) == is_storage


@pytest.mark.alone
@pytest.mark.parametrize(("mebibytes", "is_storage"), [(17, True), (1, False)])
def test_a_slow_save(script, mebibytes, is_storage):
    slow = "class Slow:\n    def __reduce__(self): time.sleep(0.2); return list, ()\n"
    save = f"    torch.save([Slow(), torch.zeros({mebibytes} << 18)], 'model.pt')"
    report = script(slow + LOOP.replace("Samples()", "Samples(6)") + save)
    assert ("--drain" in advice(report, "checkpoint")) == is_storage


def test_a_job_that_dies_while_saving_resumes_elsewhere_from_the_save_before(script, run):
    body = """
        from pathlib import Path
        path = Path("local/last.pt")
        step = torch.load(path)["step"] + 1 if path.exists() else 1
        print(step, flush=True)
        if step == 2 and not Path("died").exists():
            Path("died").touch()
            import resource, signal
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        torch.save({"step": step, "weights": torch.rand(100_000)}, path)
    """
    steps = []
    for status in (0, -25, 0):
        script(body, "--drain", "local:remote", status=status)
        steps.append(int(run.out))
        shutil.rmtree(run.folder / "local")
    assert steps == [1, 2, 2]
    assert (run.folder / "remote/.unidle-unfinished/last.pt").stat().st_size == 200_000
