"""Plans for a real Slurm cluster, and runs the job there."""

import json
import shlex

from servers import TOOLS

from plans import ODD_ARGUMENTS, SMALL
from support import unavailable

PYTHON = TOOLS / "torch/bin/python"
RANK = """
import json, os, sys
names = "RANK WORLD_SIZE SLURMD_NODENAME CUDA_VISIBLE_DEVICES UNIDLE_PLAN_SEQ_LEN".split()
json.dump([sys.argv[1:], *map(os.environ.get, names)], open(f"{os.environ['SLURM_JOB_ID']}-{os.getpid()}.rank", "w"))
"""


def ranks_of(slurm, planned, submitted):
    if not PYTHON.exists():
        unavailable("PyTorch is not installed; scripts/test takes it from conda-forge")
    slurm(f"echo {shlex.quote(json.dumps(SMALL))} > config.json; echo {shlex.quote(RANK)} > rank.py")
    command = shlex.join([str(PYTHON), "rank.py", *ODD_ARGUMENTS])
    line = f"scontrol show nodes | unidle plan config.json --tokens 1M {planned} --json"
    report = json.loads(
        slurm(
            f"{line} | SBATCH_JOB_NAME=other SBATCH_TIMELIMIT=1 unidle submit - --target slurm {submitted} --apply --json -- {command}"
        )
    )
    assert (report["cluster"], report["context"]) == ("test", None)
    job = report["id"]
    slurm(f'while [ -n "$(squeue -hj {job} -o %i)" ] && [ $SECONDS -lt 200 ]; do sleep 0.2; done')
    record = slurm(f"scontrol show job {job}; cat slurm-{job}.out")
    assert "JobState=COMPLETED" in record, record
    return record, [json.loads(line) for line in slurm(f"for f in {job}-*.rank; do cat $f; echo; done").splitlines()]


def test_a_job_gets_the_planned_gpu(slurm):
    record, ranks = ranks_of(slurm, "--cluster - --gpu h100 --gpus 1", "--name one")
    assert ranks == [[ODD_ARGUMENTS, None, None, "gpu2", "0", "4096"]]
    assert all(part in record for part in ("JobName=one", "gres/gpu:h100=1", "TimeLimit=00:16:00", "NumCPUs=3"))


def test_two_nodes_run_a_rank_for_each_gpu(slurm):
    _, ranks = ranks_of(slurm, "--gpu a100 --gpus 4 --gpus-per-node 2", "--gpu-type any --cpus 2 --memory 8G")
    want = [[ODD_ARGUMENTS, str(rank), "4", f"gpu{1 + rank // 2}", "0,1", "4096"] for rank in range(4)]
    assert sorted(ranks) == want
