"""Runs each fuzzing target for a time, and lists the inputs that broke it. docs/development.md describes the targets."""

import argparse
import os
import re
import resource
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "fuzz" / "cases"
WORK = ROOT / "build" / "fuzz" / "work"


@dataclass(frozen=True)
class Target:
    sources: str  # Patterns below src/. The words that these files quote are the dictionary.
    tests: str = ""  # In tests/cli. What they run are further seeds.
    most_bytes: int = 6000


TARGETS = {
    "slurm": Target("formats/slurm/* controller/reclaim/slurm*", "slurm free_gpus"),
    "kubernetes": Target("formats/kubernetes/*.cc", "kubernetes"),
    "tables": Target("formats/table/* formats/packing.cc formats/faults.cc", "tables pack"),
    "telemetry": Target("formats/telemetry/* model/telemetry.cc", "telemetry"),
    "traces": Target("formats/trace/* profile/vocabulary.cc", "profile_input profile_causes", 12000),
    "databases": Target("formats/trace/nsight.cc store/*", most_bytes=12000),
    "plans": Target("formats/plan/* cli/plan*", "plan plan_choice plan_serving"),
    "scheduler": Target("formats/kubernetes/api/* live/*", most_bytes=12000),
    "replies": Target("controller/reclaim/kube* controller/reclaim/readings.cc node/stage/rclone_listing.cc"),
    "records": Target("formats/job/* formats/plan/recording.cc node/agent/cgroups.cc node/stage/file_roles.cc"),
    "settings": Target("replay/lever* controller/reclaim/rules_file.cc clients/kubeconfig.cc", "scenarios levers"),
    "values": Target("base/time* live/cel* replay/lever* predict/allocator.cc", most_bytes=600),
    "wire": Target("base/http_parser.cc server/access.cc", most_bytes=2000),
}


def write_dictionary(target: Target, path: Path) -> None:
    sources = [source for pattern in target.sources.split() for source in (ROOT / "src").glob(pattern)]
    quoted = re.compile(r'(?<!#include )"([\w./:=-]{2,60})"', re.ASCII)
    words = {word for source in sources for word in quoted.findall(source.read_text())}
    path.write_text("".join(f'"{word}"\n' for word in sorted(words)))


def gather_seeds(target: Target, corpus: Path) -> None:
    corpus.mkdir(parents=True)
    files = [f"tests/cli/test_{name}.py" for name in target.tests.split()]
    if files:
        environment = os.environ | {"UNIDLE_FUZZ_SEEDS": str(corpus), "UNIDLE_DATA": os.devnull}
        command = [sys.executable, "-m", "pytest", "-m", "not heavy", *files]
        subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL, check=True)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(name: str, seconds: int) -> bool:
    target, folder = TARGETS[name], WORK / name
    if not (folder / "corpus").exists():
        gather_seeds(target, folder / "corpus")
    write_dictionary(target, folder / "words")
    command = [
        *(WORK.parent / "fuzzer", folder / "corpus", CASES / name, f"-dict={folder}/words"),
        *(f"-max_total_time={seconds}", f"-max_len={target.most_bytes}", "-timeout=60", "-rss_limit_mb=4096"),
        *(f"-artifact_prefix={folder}/", "-entropic_scale_per_exec_time=1", "-print_final_stats=1"),
    ]
    # Each case writes its files anew, which is fastest in memory.
    environment = os.environ | {"TMPDIR": "/dev/shm", "UBSAN_OPTIONS": "print_stacktrace=1"}
    before = cpu_seconds()
    with (folder / "log").open("w") as log:
        status = subprocess.run(list(map(str, command)), env=environment, stderr=log, check=False).returncode
    said = (folder / "log").read_text(errors="replace")
    runs, edges = (["?", *re.findall(pattern, said)][-1] for pattern in (r"executed_units: (\d+)", r" cov: (\d+)"))
    outcome = "no fault" if status == 0 else f"FAULT, see {folder / 'log'}"
    print(f"{name}: {runs} runs, {edges} edges, {cpu_seconds() - before:.0f} s of CPU: {outcome}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"all of these by default: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (600)")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}")
    faults = sum(not fuzz(name, arguments.seconds) for name in arguments.targets or TARGETS)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
