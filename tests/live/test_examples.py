"""Runs every command that the manual or a --help shows, against real Slurm, Kubernetes, Prometheus, CRIU and PyTorch."""

import re
import shlex
import signal

import pytest
from example_site import example_site
from imaging import require_criu
from servers import wait_for

from examples import shown
from support import ROOT

pytestmark = pytest.mark.heavy
SHOWN = shown()

# What is not run, and why. None of these is a command of unidle.
NOT_RUN = {
    r"^(scripts|bench|\.ci)/": "builds or measures the checkout; it only has to be there",
    r"^pip install ": "builds the program again",
    r"^code ": "needs VS Code",
    r"^podman ": "needs a registry",
    r"^kubectl logs ": "needs a kubelet",
    r"^nvidia-smi ": "needs a GPU",
}
# These keep running. Each is stopped once it has said this, and must then end well.
UP = {
    r"unidle serve (?!--once)": "Serving on",
    r"unidle agent --(listen|output)": "reading 1 of 1",
    r"unidle reclaim .*--every": "reclaiming idle GPUs",
    r"unidle schedule --shadow": "Watching",
    r"unidle schedule($| --queue)": "Scheduling the pods",
    r"--warm-start": "saved",
}
SERVER = "unidle serve --token-file tokens 2>log & until grep -q 'Serving on' log; do sleep 0.05; done"
JOB = "setsid sleep 3 </dev/null &>/dev/null & job=$!; sleep 0.2"
IMAGES = (
    JOB
    + "; for _ in 1 2 3; do unidle checkpoint $job --checkpoint-dir /scratch/images; done; kill $job; wait $job || true"
)
# What a command takes to be there already.
BEFORE = {
    r"curl ": 'curl() { command curl --fail-with-body "$@"; }; ' + SERVER,
    r"checkpoint 4242": JOB,
    r"^unidle restore": IMAGES,
    r"^rm /run/": "touch /run/unidle-agent.pause",
    r"^helm upgrade reclaim": "helm install reclaim deploy/helm/unidle-reclaim --set image.repository=i,prometheus.url=URL",
    r"^helm \w+ reclaim": "trap 'helm uninstall reclaim' EXIT",
    r"--defragment.*--apply": "unidle schedule 2>log & until grep -q Scheduling log; do sleep 0.05; done",
    r"unidle doctor": "unset LD_LIBRARY_PATH",  # It would rightly find that this PyTorch cannot use the fake GPU.
    r"--slurm --scenario": "sed -i 's/quota: [0-9]/quota: /' plans.yaml",  # This cluster has 8 GPUs.
    r"--kubernetes .*rules.yaml": "sed -i -E '/partitions|action|accounts|users|exempt/d' rules.yaml",
    r"^unidle plan .*-- python": "export LOOKS_INSIDE=cuda",
    r"^unidle run (--probe .*)?-- ": "export LOOKS_INSIDE=cpu",
}
SUBSTITUTES = {
    r"(?<=[ :])/(?=(shared|scratch|local|cache|run)/)": "$HOME/",
    r"http://prometheus:|\bURL\b": lambda found: "http://localhost:" + "9090" * (found[0] == "URL"),
    r"\b4242\b": "$job",
    r"\bsleep 10\b": "sleep 0",
}


def matching(table, line):
    return [value for pattern, value in table.items() if re.search(pattern, line)]


def script_for(line):
    """A command that keeps running takes the shell's place, to be signalled. Otherwise the shell ends what it began."""
    lines = ["cd", *matching(BEFORE, line), "exec " + line if matching(UP, line) else line + " || exit 1"]
    script = "\n".join([*lines, "kill $(jobs -p) 2>/dev/null || true; wait"])
    for pattern, substitute in SUBSTITUTES.items():
        script = re.sub(pattern, substitute, script)
    return script


@pytest.fixture(scope="module")
def site(slurm):
    require_criu()
    with example_site(slurm) as started:
        yield started


@pytest.mark.parametrize("line", [line for line in SHOWN if not matching(NOT_RUN, line)])
def test_it_runs(site, line):
    home = site.folder / f"home{list(SHOWN).index(line)}"
    with site.daemon("bash", "-eo", "pipefail", "-c", script_for(line), env=site.fill(home)) as process:
        try:
            for words in matching(UP, line):
                wait_for(lambda w=words: w in process.log.read_text() or process.poll() is not None, "its start")
                assert process.poll() is None
                process.stop()
            assert process.wait(180) == (-signal.SIGTERM if "--warm-start" in line else 0)  # `run` ends as its job did.
        finally:
            print(f"{SHOWN[line]} shows it. It said:\n{process.log.read_text()[-3000:]}")


def test_little_is_left_out_and_no_rule_is_unused():
    left_out = [line for line in SHOWN if matching(NOT_RUN, line)]
    assert [line for line in left_out if re.search(r"(^|[ (|])unidle [a-z]", line)] == []
    assert len(SHOWN) > 100
    for program in (shlex.split(line)[0] for line in left_out):
        assert "/" not in program or (ROOT / program).exists()
    assert [each for each in (*UP, *BEFORE) if not any(re.search(each, line) for line in SHOWN)] == []
