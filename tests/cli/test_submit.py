"""What submit prints. tests/live hands it to real Slurm and Kubernetes."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from plans import LARGE, ODD_ARGUMENTS, whole
from support import ROOT, ids, node

WORK = ["--tokens", "1B"]
ECHO = [sys.executable, "-c", "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['ODD']]))"]
CATALOG = "InstanceType,AcceleratorName,AcceleratorCount,Price,SpotPrice,Region\np5,H100,8,24,6,eu-west-1\n"


def directives(script):
    return dict(
        line.removeprefix("#SBATCH --").split("=") for line in script.splitlines() if line.startswith("#SBATCH")
    )


def test_an_sbatch_script_asks_for_the_option(submit):
    plan = submit.planned(*WORK, "--cluster", node("a", "gpu:a100_80:4") + node("b", "gpu:a100_80:4"), "--gpus", 8)
    option = json.loads(plan.read_text())["options"][0]
    flags = [
        "--target",
        "slurm",
        "--name",
        "tune",
        "--account",
        "lab",
        "--image",
        "org/img:1",
        "--mount",
        "/d a:/data:ro",
    ]
    script = submit.printed(plan, *flags, command=["python3", "train.py"])
    asked = directives(script)
    days, hours, minutes, _ = map(int, asked.pop("time").replace("-", ":").split(":"))
    assert 0 <= 60 * (1440 * days + 60 * hours + minutes) - (1.1 * option["run_s"]["high"] + 900) < 60
    assert asked == {
        **{"job-name": "tune", "nodes": "2", "ntasks-per-node": "1", "gres": "gpu:a100_80:4", "cpus-per-task": "28"},
        **{"mem": f"{option['host_memory_bytes_per_node'] // 2**20:.0f}M", "account": "lab", "partition": "gpu"},
    }
    assert "apptainer exec --nv '--bind=/d a:/data:ro' docker://org/img:1" in script
    assert f"export UNIDLE_PLAN_MICRO_BATCH={option['micro_batch']}\n" in script
    assert "python3 -m torch.distributed.run --nnodes=2 --nproc-per-node=4 --no-python -- python3 train.py" in script


def test_a_torchrun_command_gets_the_options_ranks(submit):
    command = ["torchrun", "--nnodes", "3", "--nproc_per_node=2", "--max-restarts", "1", "-m", "app", "--nnodes=9"]
    script = submit.printed(submit.planned(*WORK, *whole(gpus=4)), "--target", "slurm", command=command)
    assert script.endswith("torchrun --nnodes=1 --nproc-per-node=4 --standalone --max-restarts 1 -m app --nnodes=9\n")


def test_a_skypilot_task_keeps_the_place_and_every_argument(submit):
    plan = submit.planned(*WORK, "--offers", submit.write(CATALOG, "aws.csv"), "--spot", "--region", "eu", "--gpus", 16)
    flags = ["--target", "skypilot", "--launcher", "none", "--image", "org/img", "--mount", "s3://b/x:/data"]
    task = yaml.safe_load(submit.printed(plan, *flags, "--env", "ODD=$(id) 'x'\n", command=[*ECHO, *ODD_ARGUMENTS]))
    want = {"infra": "aws/eu-west-1", "accelerators": "H100:8", "use_spot": True, "image_id": "docker:org/img"}
    assert (task["num_nodes"], task["file_mounts"]) == (2, {"/data": "s3://b/x"})
    assert {key: task["resources"][key] for key in want} == want
    assert json.loads(subprocess.check_output(["bash", "-c", task["run"]])) == [ODD_ARGUMENTS, "$(id) 'x'\n"]


def test_skypilot_is_not_let_loose_on_a_confined_plan(submit):
    plan = submit.planned(*WORK, "--offers", submit.write(CATALOG, "prices.csv"), "--region", "eu", "--gpus", 8)
    assert "cannot be held" in submit.refusal(plan, "--target", "skypilot", "--", "python", "x.py")


@pytest.mark.parametrize(("target", "program"), [("slurm", "sbatch"), ("skypilot", "sky")])
def test_nothing_is_submitted_without_apply(submit, target, program):
    submit.write('#!/bin/bash\ncp "${!#}" got; echo "7;cluster"\n', f"bin/{program}").chmod(0o755)
    env = {"PATH": f"{submit.folder / 'bin'}:{os.environ['PATH']}"}
    words = [submit.planned(*WORK, *whole()), "--target", target, "--name", "job", "--json"]
    printed = json.loads(submit.text(*words, "--", "true", env=env))
    assert (printed["applied"], (submit.folder / "got").exists()) == (False, False)
    applied = json.loads(submit.text(*words, "--apply", "--", "true", env=env))
    assert (applied["id"], (submit.folder / "got").read_text()) == (
        "7" if target == "slurm" else "job",
        printed["text"],
    )


def test_a_gang_and_its_warnings(submit):
    words = [
        submit.planned(*WORK, *whole(gpus=16)),
        "--target",
        "kubernetes",
        "--image",
        "i",
        "--name",
        "job",
        "--json",
    ]
    assert ids(json.loads(submit.text(*words, "--", "python"))["warnings"]) == {"gpu_type_guessed", "no_gang_scheduler"}
    report = json.loads(submit.text(*words, "--pod-group", "volcano", "--gpu-type", "any", "--", "python"))
    job, _, group = yaml.safe_load_all(report["text"])
    pod = job["spec"]["template"]
    assert (report["warnings"], group["spec"], pod["spec"]["schedulerName"]) == ([], {"minMember": 2}, "volcano")
    assert pod["metadata"]["annotations"] == {"scheduling.k8s.io/group-name": group["metadata"]["name"]}


@pytest.mark.parametrize(
    ("planned", "flags", "said"),
    [
        (whole(), "--target slurm -- true", "--time-limit"),
        ([*WORK, *whole(gpu="T4")], "--target slurm -- true", "run out of memory"),
        ([*WORK, *whole(gpus=2)], "--target slurm -- bash run.sh", "--launcher"),
        ([*WORK, *whole()], "--target slurm", "after --"),
        ([*WORK, *whole()], "--target slurm --option 2 -- true", "no option 2"),
        ([*WORK, *whole()], "--target slurm --account a#b -- true", "cannot be"),
        ([*WORK, *whole()], "--target slurm --queue q -- true", "is for Kubernetes"),
        ([*WORK, *whole()], "--target kubernetes -- true", "needs --image"),
        ([*WORK, *whole()], "--target kubernetes --image i --mount ./d:/d -- true", "volume claim"),
        ([*WORK, *whole()], "--target slurm --env A;B=1 -- true", "NAME=VALUE"),
    ],
)
def test_refusals(submit, planned, flags, said):
    assert said in submit.refusal(submit.planned(*planned), *flags.split())


def test_a_server_has_no_time_limit_and_no_launcher(submit):
    plan = submit.planned("--serve", *WORK, "--gpu", "H100", "--gpus", 4, model=LARGE)
    script = submit.printed(plan, "--target", "slurm", command=["vllm", "serve"])
    assert ("time" in directives(script), script.endswith("\n  vllm serve\n")) == (False, True)


def test_a_plan_of_schema_1_still_opens(submit):
    script = submit.printed(ROOT / "tests/cli/saved_plan_1.json", "--target", "slurm", command=["python", "train.py"])
    assert [directives(script)[key] for key in ("nodes", "gres")] == ["2", "gpu:h100:8"]
    later = json.loads((ROOT / "tests/cli/saved_plan_1.json").read_text()) | {"schema": 2}
    assert "later unidle" in submit.refusal(later, "--target", "slurm", "--", "true")


def test_skypilot_gets_its_own_names_for_gpuhunts(submit):
    rows = "instance_name,location,price,gpu_count,gpu_name,gpu_memory\na2,europe-west4-a,5,1,A100,80\n"
    plan = submit.planned(*WORK, "--offers", submit.write(rows, "gcp.csv"), "--gpus", 1)
    resources = yaml.safe_load(submit.printed(plan, "--target", "skypilot", command=["true"]))["resources"]
    assert (resources["infra"], resources["accelerators"]) == ("gcp/europe-west4/europe-west4-a", "A100-80GB:1")


def test_a_command_that_starts_its_own_ranks_is_not_launched_twice(submit):
    plan = submit.planned(*WORK, *whole(gpus=4))
    script = submit.printed(plan, "--target", "slurm", command=["python", "-u", "-m", "torch.distributed.run", "x.py"])
    assert script.endswith("python -u -m torch.distributed.run --nnodes=1 --nproc-per-node=4 --standalone x.py\n")
    assert "--launcher" in submit.refusal(plan, "--target", "slurm", "--", "python", "-m", "deepspeed.launcher.runner")
    spawning = json.loads(plan.read_text()) | {"assumptions": [{"id": "spawns_ranks"}]}
    assert submit.text(spawning, "--target", "slurm", "--", "python", "x.py").endswith("\n  python x.py\n")


def test_a_command_in_one_pair_of_quotes_is_refused(submit):
    assert "is no program" in submit.refusal(submit.planned(*WORK, *whole()), "--target", "slurm", "--", "python a.py")


def test_a_job_that_saves_is_requeued_and_warned_in_time(submit):
    plan = submit.planned(*WORK, *whole())
    saving = [
        "--target",
        "slurm",
        "--checkpoint-signal",
        "USR1",
        "--checkpoint-wait",
        "2m",
        "--unidle",
        "/opt/my unidle",
    ]
    for limit, warning in [("10h", "URG@150"), ("4m", "URG@120")]:
        script = submit.printed(plan, *saving, "--time-limit", limit, command=["python3", "train.py"])
        assert f"#SBATCH --requeue\n#SBATCH --open-mode=append\n#SBATCH --signal={warning}\n" in script
    wrapper = ["/opt/my unidle", "run", "--checkpoint-signal=USR1", "--checkpoint-wait=2m", "--"]
    assert shlex.split(script[script.index("srun") :].replace("\\\n", ""))[-7:] == [*wrapper, "python3", "train.py"]


def test_criu_gets_host_memory_for_the_gpus_state(submit):
    plan = submit.planned(*WORK, *whole())

    def mebibytes(*flags):
        return int(re.search(r"--mem=(\d+)M", submit.printed(plan, "--target", "slurm", *flags, command=["true"]))[1])

    criu = ["--criu", "--checkpoint-dir", "images"]
    assert (mebibytes(*criu) - mebibytes(), mebibytes(*criu, "--memory", "100G")) == (80 * 1024, 100 * 1024)


@pytest.mark.parametrize(
    ("gpus", "flags", "cause"),
    [
        (2, "--target slurm --criu --checkpoint-dir d", "cannot save ranks"),
        (1, "--target slurm --criu --checkpoint-dir d --image i", "cannot save a container"),
        (1, "--target kubernetes --image i --criu --checkpoint-dir /data2/d --mount data:/data", "lost with its pod"),
        (1, "--target kubernetes --image i --criu --checkpoint-dir /data/d --mount data:/data:ro", "lost with its pod"),
        (1, "--target skypilot --checkpoint-signal USR1", "for Slurm and Kubernetes"),
        (1, "--target slurm --unidle /opt/unidle", "goes with --checkpoint-signal"),
    ],
)
def test_checkpoints_that_could_not_work_are_refused(submit, gpus, flags, cause):
    assert cause in submit.refusal(submit.planned(*WORK, *whole(gpus)), *flags.split(), "--", "python3", "train.py")


def test_the_json_names_the_cluster_without_asking_for_credentials(submit):
    submit.write("#!/bin/sh\necho 'ClusterName   = north'\n", "bin/scontrol").chmod(0o755)
    config = {
        "current-context": "a",
        "contexts": [{"name": name, "context": {"cluster": name, "user": "u"}} for name in "ab"],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test"}} for name in "ab"],
        "users": [{"name": "u", "user": {"exec": {"command": "/no/such/plugin"}}}],
    }
    plan = json.loads(submit.planned(*WORK, *whole()).read_text()) | {"command": ["true"]}
    there = {"PATH": str(submit.folder / "bin"), "KUBECONFIG": str(submit.write(config))}

    def named(target, *flags, env=there):
        report = submit(plan, "--target", target, "--image", "i", *flags, env=env)
        return report["cluster"], report["context"]

    assert (named("slurm"), named("slurm", env=there | {"SBATCH_CLUSTERS": "south"})) == (
        ("north", None),
        ("south", None),
    )
    assert (named("kubernetes"), named("kubernetes", "--context", "b")) == (
        ("https://a.test", "a"),
        ("https://b.test", "b"),
    )
    assert named("slurm", env={"PATH": "/nowhere"}) == named("kubernetes", "--context", "c") == (None, None)


def test_a_time_limit_that_the_job_may_outlast_is_warned_of(submit):
    words = [submit.planned(*WORK, *whole()), "--target", "slurm"]
    for flags, warns in [
        ("", False),
        ("--time-limit 2:30", True),
        ("--time-limit 2:30 --checkpoint-signal USR1", False),
    ]:
        result = submit.run("submit", *words, *flags.split(), "--", "true")
        assert (result.returncode, "the job may take" in result.stderr) == (0, warns)
