"""The calls that save a GPU's state, with real CRIU and a stand-in for the driver that refuses any out of order."""

from pathlib import Path

import pytest
from imaging import manifest

from jobs import until
from stopping import COUNTER, PYTHON, ended, grows, is_unbroken, words
from support import UNIDLE

STAND_IN = Path(__file__).with_name("cuda_stand_in")
JOB = "import fake_cuda" + COUNTER.replace("    count +=", "    fake_cuda.launch()\n    count +=")
SAVE, RESUME = ["lock", "checkpoint"], ["restore", "unlock"]


@pytest.fixture
def cuda(imaging):
    """The driver's folder: `calls` lists its actions, and a file `fail-ACTION` makes one fail into the state that it holds."""
    folder = imaging.folder / "cuda"
    imaging.run.write("cuda/libcuda.so.1", "driver")
    imaging.run.write("job.py", JOB)
    imaging.run.env |= {"PATH": f"{STAND_IN}:{imaging.run.env['PATH']}", "PYTHONPATH": str(STAND_IN)}
    imaging.run.env |= {"FAKE_CUDA": str(folder), "FAKE_GPUS": "GPU-a", "PYTHONDONTWRITEBYTECODE": "1"}
    yield folder
    assert words(folder / "violations") == []


def failure_of(process):
    process.terminate()
    return next(line for line in process.stderr if "could not be saved" in line)


def test_the_gpu_is_let_go_before_the_dump_and_taken_back_after_the_restore(imaging, cuda):
    imaging.saved()
    assert words(cuda / "calls") == SAVE
    machine = manifest(imaging.images()[0])["machine"]
    assert (machine["driver"], machine["gpus"]) == ("580.65.06", [{"uuid": "GPU-a", "name": "NVIDIA H100"}])
    process = imaging.running("--checkpoint-every", "1s")
    until(lambda: len(imaging.images()) == 2)
    grows(imaging.out)
    imaging.finish(process)
    assert (words(cuda / "calls")[:8], is_unbroken(imaging.out)) == (2 * (SAVE + RESUME), True)


def test_all_processes_are_locked_before_any_is_checkpointed(imaging, cuda):
    other = imaging.run.write("other.py", "import fake_cuda, time; open('second', 'w').write('up'); time.sleep(600)")
    imaging.job = ["sh", "-c", f"{PYTHON} {other} & until [ -s second ]; do sleep 0.1; done; {PYTHON} job.py"]
    imaging.saved()
    imaging.finish(imaging.running())
    assert words(cuda / "calls") == [action for action in SAVE + RESUME for _ in range(2)]


@pytest.mark.parametrize(
    ("fault", "calls"),
    [("lock", ["lock"]), ("checkpoint", [*SAVE, "unlock"]), ("dump", SAVE + RESUME)],
)
def test_a_failed_save_gives_the_job_its_gpu_back(imaging, cuda, fault, calls):
    (cuda / f"fail-{fault}").touch()
    process = imaging.running(env=imaging.wrap_criu('[ "$1" = dump ] && exit 1; real "$@"'))
    assert "and goes on" in failure_of(process)
    grows(imaging.out)
    imaging.finish(process)
    assert (words(cuda / "calls"), is_unbroken(imaging.out)) == (calls, True)


def test_a_job_that_the_driver_has_broken_is_ended_and_resumes_from_its_last_image(imaging, cuda):
    imaging.saved()
    (cuda / "fail-checkpoint").write_text("failed")
    assert "cannot use its GPU any more: the GPU state of process" in imaging.saved()
    assert len(imaging.images()) == 1
    imaging.finish(imaging.running())


def test_a_gpu_that_cannot_be_taken_back_ends_the_restore_and_keeps_the_image(imaging, cuda):
    imaging.saved()
    (cuda / "fail-restore").touch()
    assert "cannot restore the GPU state" in imaging.refused(status=1)
    (cuda / "fail-restore").unlink()
    imaging.finish(imaging.running())


def test_a_job_moves_only_to_gpus_that_can_take_it(imaging, cuda):
    imaging.saved()
    for reason, env in {
        "saved with driver 580.65.06, and this is 590.1": {"FAKE_DRIVER": "590.1"},
        "saved with 1 x NVIDIA H100, and there are 1 x NVIDIA A100 here": {"FAKE_GPU_NAME": "NVIDIA A100"},
        "and there are 2 x NVIDIA H100 here": {"FAKE_GPUS": "GPU-a GPU-b"},
        "cannot move a job to another GPU": {"FAKE_GPUS": "GPU-b"},
    }.items():
        assert reason in imaging.refused(env=env)
    assert "shows no GPU" in imaging.refused(env={"FAKE_GPUS": ""}, status=1)
    elsewhere = {"FAKE_GPUS": "GPU-b GPU-c", "CUDA_VISIBLE_DEVICES": "1", "FAKE_CUDA_OPTIONS": "--device-map"}
    imaging.saved(env=elsewhere)
    assert [gpu["uuid"] for gpu in manifest(imaging.images()[-1])["machine"]["gpus"]] == ["GPU-c"]
    imaging.finish(imaging.running(env=elsewhere))
    assert is_unbroken(imaging.out)


@pytest.mark.parametrize(
    ("env", "reason"),
    [({"FAKE_DRIVER": "550.54"}, "needs driver 570"), ({"FAKE_USED_MIB": str(2**30)}, "must pass through host memory")],
)
def test_a_save_that_would_harm_the_job_is_not_begun(imaging, cuda, env, reason):
    assert (reason in failure_of(imaging.running(env=env)), words(cuda / "calls")) == (True, [])


def test_by_hand_too(imaging, cuda):
    job = imaging.launch(*imaging.job)
    imaging.await_output(job)
    assert imaging.checkpoint(job.pid, "--check")["gpu_bytes"] == 2**20
    imaging.checkpoint(job.pid, "--stop")
    ended(job)
    resumed = imaging.launch(UNIDLE, "restore", imaging.shelf)
    imaging.await_output(resumed)
    imaging.finish(resumed)
    assert (words(cuda / "calls"), is_unbroken(imaging.out)) == (SAVE + RESUME, True)
