"""`unidle doctor` on a made-up machine. tests/live has it examine real servers and real PyTorch."""

import json

import pytest

from jobs import A100, H100
from outputs import checked
from stopping import PYTHON
from support import Cli

TORCH = """
import types
print("a banner")
__version__ = "{version}"
version = types.SimpleNamespace(cuda={cuda!r}, hip=None)
cuda = types.SimpleNamespace(is_available=lambda: {works})
_C = types.SimpleNamespace(_cuda_getArchFlags=lambda: {targets!r})
"""


@pytest.fixture
def doctor(run):
    def examine(*gpus, driver="550.54.15", init=0, torch=None, flags=(), env=None):
        run.gpus(*gpus, init=init)
        with (run.folder / "nvml").open("a") as nvml:
            nvml.write(f"driver {driver}\n")
        if torch is not None:
            usual = {"version": "2.6.0", "cuda": "12.4", "works": True, "targets": "sm_80 sm_90"}
            run.write("site/torch.py", torch if isinstance(torch, str) else TORCH.format(**usual | torch))
        python = run.folder / run.write("bin/python", f'#!/bin/sh\nexec {PYTHON} -SB "$@"\n')
        python.chmod(0o755)
        env = run.env | {"PYTHONPATH": str(run.folder / "site"), "PATH": str(python.parent)} | (env or {})
        result = Cli(run.folder).run("doctor", "--json", *flags, env=env)
        report = checked("doctor", json.loads(result.stdout))
        assert result.returncode == (not report["ok"]), result.stderr
        assert all((check["fix"] is None) == (check["status"] == "ok") for check in report["checks"])
        assert report["ok"] == all(check["status"] != "broken" for check in report["checks"])
        return {check["id"]: "{status}: {found}. {fix}".format(**check) for check in report["checks"]}

    return examine


def test_a_laptop_lacks_much_and_nothing_is_broken(doctor, run):
    run.write("torch.py", "raise SystemExit('a file in the current folder is not PyTorch')")
    said = doctor()
    assert all(said[name].startswith("missing") for name in ("gpu", "pytorch", "rclone", "cluster"))
    assert ("pip install torch" in said["pytorch"], "cuda" in said) == (True, False)


def test_a_sound_node(doctor):
    said = doctor(H100, H100, torch={})
    assert said["gpu"].startswith("ok: 2 x NVIDIA H100 80GB HBM3, driver 550.54.15")
    assert (said["pytorch"][:24], said["cuda"][:2], "sm_activity" in said) == ("ok: 2.6.0 for CUDA 12.4,", "ok", False)
    assert "DCGM_FI_PROF_SM_ACTIVE" in doctor(A100, torch={})["sm_activity"]


@pytest.mark.parametrize(
    ("torch", "verdict"),
    [
        (
            {"cuda": None, "works": False},
            "built without CUDA, and cannot use the GPUs. Install a build of PyTorch for CUDA up to 12.x",
        ),
        ({"cuda": "13.0", "works": False}, "broken: CUDA 13.0 needs driver 580 or later, and this is 550.54.15"),
        ({"cuda": "13.0"}, "ok"),
        ({"works": False}, "finds no GPU that it can use. Check CUDA_VISIBLE_DEVICES"),
        ({"targets": "sm_70 sm_86"}, "no kernels for the NVIDIA H100 80GB HBM3 (sm_90)"),
        ({"targets": "sm_100 compute_100"}, "no kernels"),
        ({"targets": "sm_86 compute_86"}, "ok"),
        ({"targets": "sm_90a"}, "ok"),
    ],
)
def test_whether_driver_cuda_and_pytorch_match(doctor, torch, verdict):
    said = doctor(H100, torch=torch)["cuda"]
    assert verdict in said if verdict != "ok" else said.startswith("ok")


def test_what_is_there_and_fails_is_broken(doctor):
    said = doctor(H100, init=18, torch="raise ImportError('libcudnn.so.9: cannot open')", flags=["--slurm"])
    assert ("broken" in said["gpu"], "libcudnn.so.9" in said["pytorch"]) == (True, True)
    assert said["slurm"].startswith("broken: cannot run scontrol")
    assert doctor(flags=["--python", "/no/such"])["pytorch"].startswith("broken: cannot run /no/such")


def test_whose_jobs_are_seen_is_unknown_while_accounting_does_not_answer(doctor, run):
    scontrol = run.write("bin/scontrol", "#!/bin/sh\necho 'AccountingStorageType = accounting_storage/slurmdbd'\n")
    (run.folder / scontrol).chmod(0o755)
    said = doctor(flags=["--slurm"])
    assert (said["slurm_accounting"].split(":")[0], "slurm_visibility" in said) == ("broken", False)


def test_the_text_says_what_to_do(run):
    text = Cli(run.folder, "doctor").text(env=run.env | {"PATH": "/nowhere", "SSL_CERT_FILE": "/nowhere"})
    assert "missing certificates no bundle of authorities was found > https addresses need one" in " ".join(
        text.split()
    )
    assert max(map(len, text.splitlines())) <= 80
