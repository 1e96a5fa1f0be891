"""`unidle doctor` on real PyTorch."""

from jobs import H100
from support import checkup


def test_doctor_knows_a_real_pytorch_without_cuda(run, script, audit):
    run.gpus(H100)
    said = checkup(audit, "--python", script.python, env=run.env)
    assert (said["pytorch"][:6], "for the CPU" in said["pytorch"]) == ("ok: 2.", True)
    assert said["cuda"].startswith("broken: this PyTorch was built without CUDA")
