"""Every finding leads to a line of unidle, and unidle takes that line."""

import json
import re
import socket
import subprocess

import pytest

from plans import LARGE, SMALL, whole
from support import ROOT, UNIDLE, Cli, epoch, ids, job, k8s_node, listing, node, pod, sacct, series, waiting
from traces import LOADER, Trace, work

GPU = "nvidia.com/gpu"
TWO = node("n1") + node("n2")
BLANKS = {"COMMAND": "true", "NAMESPACE": "team", "GPUS": "4", "FOLDER": "images", "DATA": "data", "RUN": "run"}
BLANKS |= {"BEFORE": "after.json", "DURATION": "1h", "/local/": "local/", "/shared/": "shared/", "srun ": ""}


def gpu(kernel, index=0, memory=60_000, power=350):
    labels = {"gpu": index, "modelName": "NVIDIA A100-SXM4-80GB", "hpc_job": 1}
    readings = {"GPU_UTIL": kernel, "FB_USED": memory, "FB_FREE": 80_000 - memory, "POWER_USAGE": power}
    return "".join(series(value, 0, 4, f"DCGM_FI_DEV_{name}", **labels) for name, value in readings.items())


def alone(samples, **fields):
    return [sacct(job(1, 0, 4, **fields)), node(), samples]


def failures(*hours):
    rows = (f"n2|{epoch(hour)}|{epoch(hour + 1)}|DOWN|Not responding\n" for hour in hours)
    return "NodeName|TimeStart|TimeEnd|State|Reason\n" + "".join(rows)


ON_SLURM = {
    "idle_interactive": alone(gpu(0), JobName="jupyter"),
    "unused_gpus": alone(gpu(95) + gpu(0, 1), gpus=2),
    "idle_jobs": alone(gpu(lambda minute: 95 * (minute < 120))),
    "low_utilization": alone(gpu(20, memory=4000)),
    "data_loading": alone(gpu(lambda minute: 10 if minute % 2 < 1 else 90)),
    "periodic_stalls": alone(gpu(lambda minute: 0 if 20 < minute % 30 < 23 else 100)),
    "cold_starts": alone(gpu(lambda minute: 90 * (minute > 18)), JobName="vllm"),
    "oversized_gpu": alone(gpu(90, memory=4000)),
    "suspected_hangs": alone(gpu(100, power=85)),
    "failed_runs": alone(gpu(95), State="FAILED"),
    "timeouts": alone(gpu(95), State="TIMEOUT"),
    "long_interactive": [sacct(job(1, 0, 40, JobName="bash")), node()],
    "no_gpu_use_recorded": [sacct(job(1, 0, 4, TRESUsageInMax="gres/gpuutil=0")), node()],
    "time_limits": [sacct(*(job(i, i, i + 0.5, TimelimitRaw=2880) for i in range(10))), node()],
    "stranded_gpus": [sacct(job(1, 0, 2, gpus=0, cpus=24), job(2, 2, 4, gpus=4, cpus=16, submit=0)), node()],
    "fragmentation": [sacct(job(1, 0, 1, gpus=3), job(2, 0, 1, "n2", 3), waiting(3, 0, gpus=2)), TWO],
    "partition_imbalance": [
        sacct(job(1, 0, 1, gpus=4, Partition="a"), waiting(2, 0, Partition="a")),
        node("n1", partitions="a") + node("n2", partitions="b"),
    ],
    "quota_limits": [sacct(job(1, 0, 1), waiting(2, 0, Reason="AssocGrpGRES")), TWO],
    "idle_reservations": [
        sacct(job(1, 0, 1, gpus=4), waiting(2, 0)),
        TWO,
        f"ReservationName=class StartTime={epoch(0)} EndTime={epoch(1)} Nodes=n2\n",
    ],
    "queue_order": [sacct(job(1, 0, 1), waiting(2, 0, Reason="Priority")), TWO],
    "failing_nodes": [sacct(job(1, 0, 24)), TWO, failures(2, 10, 20)],
}
ON_KUBERNETES = {
    "fragmentation": listing(k8s_node(), pod("a", {GPU: "3"}), pod("b", {GPU: "2"}, on=None)),
    "stranded_gpus": listing(k8s_node(), pod("a", {"cpu": "32"}), pod("b", {GPU: "2", "cpu": "4"}, on=None)),
    "queue_order": listing(k8s_node(), pod("a", {GPU: "1"}), pod("b", {GPU: "2"}, on=None)),
}


def ids_in(page, heading):
    """Of the tables from the first such heading to the next of another name."""
    sections = re.findall(rf"^## {heading}.*?(?=^## )", (ROOT / "docs" / page).read_text(), re.M | re.S)
    return re.findall(r"^\| `(\w+)` \|", "".join(sections), re.MULTILINE)


def commands_in(text):
    return re.findall(r"^ +((?:srun |\w+=\S+ )?unidle .*)", text, re.MULTILINE)


class Shell(Cli):
    """Its clusters refuse every connection, its Python does nothing, and it has no CRIU."""

    def __init__(self, folder, port):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{port}"
        self.write("#!/bin/sh\n", "bin/python").chmod(0o755)
        self.write("1", "data/file")
        (folder / "bin/unidle").symlink_to(UNIDLE)
        cluster = {"name": "c", "cluster": {"server": self.url}}
        config = {"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}]}
        self.env = {
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "KUBECONFIG": str(self.write(config | {"clusters": [cluster]}, "kubeconfig")),
            "UNIDLE_CRIU": "/nowhere/criu",
        }

    def paste(self, line):
        for blank, words in (BLANKS | {"URL": self.url}).items():
            line = line.replace(blank, words)
        options = {"cwd": self.folder, "env": self.env, "capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(["bash", "-c", line], check=False, **options)

    def takes(self, line):
        """A line that needs what is not here must get as far as missing that."""
        result = self.paste(line)
        needs = {
            "unidle (reclaim|schedule)": "cannot run|onnect",
            "unidle agent": "driver",
            "unidle doctor": "something is broken",
            "--criu|unidle checkpoint": "criu|CRIU|the check failed",
            "unidle plan .*-- ": "PyTorch",
        }
        lack = next((lack for words, lack in needs.items() if re.search(words, line)), None)
        assert result.returncode == 0 or (lack and re.search(lack, result.stderr)), f"{line}\n{result.stderr}"


@pytest.fixture
def shell(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield Shell(tmp_path, closed.getsockname()[1])


def test_each_finding_of_an_audit_has_a_case_here():
    assert sorted(ON_SLURM) == sorted(ids_in("findings.md", "From"))


@pytest.mark.parametrize("name", ON_SLURM)
def test_a_finding_on_slurm(shell, name):
    fixes = {each["id"]: each["fix"] for each in shell(*ON_SLURM[name], "--no-replay")["findings"]}
    assert commands_in("".join(f" {line}\n" for line in fixes[name]))
    lines = set(commands_in(shell.text(*ON_SLURM[name], "--details")))
    assert lines
    for line in lines:
        shell.takes(line)


@pytest.mark.parametrize("name", ON_KUBERNETES)
def test_a_finding_between_pods_leads_to_the_scheduler(shell, name):
    assert ids(shell(ON_KUBERNETES[name])["findings"]) == {name}
    lines = commands_in(shell.text(ON_KUBERNETES[name], "--details"))
    assert lines[0].startswith("unidle schedule --shadow")
    for line in lines:
        shell.takes(line)


def test_a_node_that_is_named_by_a_number_is_not_a_count(shell):
    inputs = [text.replace("n2", "17") for text in ON_SLURM["failing_nodes"]]
    (line,) = set(commands_in(shell.text(*inputs, "--details")))
    assert "--remove-nodes '[17]'" in line
    shell.takes(line)


def test_sources_are_filled_in_only_where_they_can_and_may_be(shell):
    jobs, nodes = ON_SLURM["time_limits"]
    shell.write(jobs, "it's here")

    def line(*words, **options):
        return commands_in(shell.text(*words, "--details", **options))[0].removesuffix(
            " --tight-limits 2 --policy backfill  # tries it"
        )

    assert line("it's here", "--nodes", "1x4", "--price=2") == r"unidle simulate 'it'\''s here' --nodes 1x4 --price 2"
    left = [line(jobs), line(jobs, nodes, "--anonymize"), line("-", nodes, stdin=jobs)]
    assert left == ["unidle simulate SOURCES"] * 3


def test_each_finding_inside_a_job(shell, profile):
    """A saved report can hold any of them, and is shown by the code that shows a run."""
    saved = profile(Trace().steps(2, work))
    names = ids_in("diagnoses.md", "Rules")
    saved["findings"] = [{"id": name, "title": name, "evidence": [], "changes": ["Change it"]} for name in names]
    commands = {each["id"]: each["command"] for each in profile(saved)["findings"]}
    assert (list(commands), len(names) > 10) == (names, True)
    assert set(commands_in(profile.text(saved))) == set(commands.values())
    for line in set(commands.values()):
        shell.takes(line)


def test_want_of_host_memory_does_not_lead_to_a_plan_of_gpus(profile):
    saved = profile(Trace().steps(2, work))
    change = "Ask for more (--mem), or lower the loader's num_workers and prefetch_factor"
    saved["findings"] = [{"id": "memory", "title": "Killed", "evidence": [], "changes": [change]}]
    assert "unidle plan" not in profile.text(saved)


def test_a_change_has_its_file_and_line_as_keys_and_keeps_them_when_saved(profile):
    def step(trace):
        trace.event("python_function", "a:1: b.py(41): main", trace.now, 5000)
        trace.host(LOADER, 5000)
        work(trace)

    report = profile(Trace().steps(4, step))
    (finding,) = report["findings"]
    (place,) = finding["places"]
    assert (place["file"], place["line"]) == ("a:1: b.py", 41)
    assert finding["changes"][place["change"]] == "a:1: b.py:41 (main): " + place["advice"]
    assert profile(report)["findings"][0]["places"] == [place]


@pytest.mark.parametrize(
    "question",
    [
        [SMALL, *whole(gpu="A100 40GB"), "--attention", "eager", "--tokens", "1B"],
        [SMALL, "--gpu", "L4", "--gpus", 1, "--tokens", "1B", "--deadline", "1h"],
        [SMALL, "--gpu", "L4", "--gpus", 1, "--tokens", "1B", "--deadline", "1h", "--budget", 1],
        [LARGE, "--gpu", "H100,B200", "--max-gpus", 64, "--tokens", "10B", "--deadline", "1h"],
        [LARGE, "--serve", "--gpu", "H100", "--gpus", 1, "--batch", 8, "--tpot", "1ms"],
    ],
)
def test_each_remedy_of_a_plan_gives_what_it_promises(shell, question):
    plan = Cli(shell.folder, "plan")
    words = [plan.write(question[0], "my model.json"), *question[1:]]
    remedies = plan(*words)["remedies"]
    assert commands_in(plan.text(*words)) == [remedy["command"] for remedy in remedies] != []
    for remedy in remedies:
        best = json.loads(shell.paste(remedy["command"] + " --json").stdout)["options"][0]
        assert (best["fits"], best["gpu"], best["gpus"]) == (True, remedy["gpu"], remedy["gpus"])


@pytest.mark.parametrize("amount", [[], ["--tokens", "1B"]])
def test_a_plan_that_fits_leads_to_submit(shell, amount):
    (line,) = commands_in(Cli(shell.folder, "plan").text(SMALL, *whole(), *amount, "--report", "my plan.json"))
    assert "#SBATCH" in shell.paste(line).stdout


def test_a_plan_for_a_rented_instance_leads_to_skypilot(shell):
    offers = "InstanceType,AcceleratorName,AcceleratorCount,Price,Region\np5.x,H100,1,3,eu-west-1\n"
    plan = Cli(shell.folder, "plan")
    words = ["--offers", plan.write(offers, "aws.csv"), "--tokens", "1B", "--report", "plan.json"]
    (line,) = commands_in(plan.text(SMALL, *words))
    assert "instance_type" in shell.paste(line).stdout


def test_a_trial_is_of_the_fix_alone(shell):
    jobs = sacct(job(1, 0, 1, gpus=4, Partition="a"), job(2, 1, 2, gpus=4, submit=0, Partition="a"))
    (line,) = commands_in(shell.text(jobs, ON_SLURM["partition_imbalance"][1], "--details"))
    said = " ".join(shell.paste(line).stdout.split())
    assert ("the change makes it" in said, "unidle makes it" in said) == (True, False)


def test_the_demo_gives_the_audit_that_repeats_it(shell):
    demo = shell.run("demo", "--gpus", 8, "--days", 1, "--json")
    (line,) = commands_in(demo.stderr)
    assert json.loads(shell.paste(line + " --json").stdout)["gpu_hours"] == json.loads(demo.stdout)["gpu_hours"]


@pytest.mark.heavy
def test_a_fix_that_loses_hours_says_so(shell):
    """Keeping CPUs for the GPUs delays CPU jobs, which then meet more of the others."""
    shell.run("demo", "--gpus", 32, "--days", 10)
    gains = [each["gain"]["gpu_hours"] for each in shell("unidle-demo")["findings"] if each["gain"]]
    text = " ".join(shell.text("unidle-demo", "--details").split())
    assert text.count("no GPU-hours, and loses") == sum(hours <= -0.005 for hours in gains) > 0


@pytest.mark.heavy
def test_the_summary_offers_no_setting_that_loses_hours_and_drops_none_for_its_note(shell):
    shell.run("demo")
    exports = [path.read_text().replace("gpu00", "hpc-gpunode00") for path in shell.folder.glob("unidle-demo/*.txt")]
    report, text = shell(*exports), shell.text(*exports)
    (loss,) = (each["gain"] for each in report["findings"] if each["id"] == "stranded_gpus")
    assert (loss["gpu_hours"] < -1000, "stranded_gpus" in report["replay"]["fixes"]) == (True, False)
    assert text.partition("its fix loses")[2].splitlines()[1].startswith("   unidle simulate")
    assert "   PartitionName=general Nodes=hpc-gpunode[001-008]  # in slurm.conf\n" in text


def test_what_the_doctor_misses_has_a_command(shell):
    env = shell.env | {"PATH": "/nowhere", "SSL_CERT_FILE": "/nowhere"}
    doctor = Cli(shell.folder, "doctor")
    for flags in ([], ["--slurm", "--kubernetes", "--prometheus", shell.url]):
        checks = json.loads(doctor.run("doctor", "--json", *flags, env=env).stdout)["checks"]
        lines = {check["fix"].rpartition(": ")[2] for check in checks if check["fix"]}
        assert {line.split()[0] for line in lines} <= {"unidle", "srun", "apt", "pip", "kubectl"}
        assert lines <= set(map(str.strip, doctor.run("doctor", *flags, env=env).stdout.splitlines()))
        for line in lines:
            if "unidle" in line:
                shell.takes(line.replace("srun --gpus 1 ", "").replace("--prometheus URL", "--prometheus URL --slurm"))
