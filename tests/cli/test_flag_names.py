"""An idea has one flag. Former names work and are not shown, and a slip leads to the name that was meant."""

import functools
import re
import subprocess

import pytest

from pins import former_names, pinned
from plans import SMALL, whole
from staging import plant
from support import ROOT, UNIDLE, Cli, job, node, sacct

COMMANDS = sorted(pinned("flags.txt").keys() - {"unidle"})
JOBS = [sacct(job(1, 0, 4)), node()]
EVERY = ["--checkpoint-cost", "1m", "--policy", "backfill"]
SUBMIT = ["plan.json", "--name", "a", "--image", "i"]
CRIU = ["--criu", "--checkpoint-dir", "/d/images"]
# For each name: words that go with it, a value, and what then shows.
USES = {
    ("agent", "--retention"): (["--output", "files"], "0s", "--retention '0s': write a duration"),
    ("checkpoint", "--checkpoint-dir"): ([2**31 - 1], "images", "there is no process"),
    ("checkpoint", "--checkpoint-keep"): ([], "0", "--checkpoint-keep '0': write a whole number"),
    ("demo", "--output"): (["--gpus", 1, "--days", 1], "there", "there/report.html"),
    ("plan", "--report"): ([SMALL, *whole()], "there.json", "unidle submit there.json"),
    ("profile", "--fixed-batch"): (["--compare", "a", "b"], "both", "--fixed-batch 'both': choose"),
    ("run", "--node-mttf"): ([*CRIU, "--checkpoint-every", "auto"], "0s", "--node-mttf '0s'"),
    ("simulate", "--checkpoint-every"): ([*JOBS, *EVERY], "7m", "checkpoint every 7m"),
    ("stage", "--stage-exclude"): (["data", "--cache", "cache"], "b", "staged 1 file"),
    ("stage", "--stage-parallel"): (["data", "--cache", "cache"], "0", "--stage-parallel '0'"),
    ("submit", "--node-mttf"): (
        [*SUBMIT, "--target", "kubernetes", "--mount", "d:/d", *CRIU, "--checkpoint-every", "auto"],
        "9h",
        "--node-mttf=9h",
    ),
    ("submit", "--scheduler-name"): ([*SUBMIT, "--target", "kubernetes"], "ours", 'schedulerName: "ours"'),
    ("submit", "--target"): (SUBMIT, "slurm", "#SBATCH"),
}


@functools.cache
def printed(*words):
    return subprocess.run([UNIDLE, *words], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("command", "former", "name"), former_names())
def test_a_former_name_does_what_the_name_does(tmp_path, command, former, name):
    cli = Cli(tmp_path)
    plant(tmp_path / "data", {"a": 1, "b": 1})
    if command == "submit":
        cli.run("plan", SMALL, "--tokens", "1B", *whole(), "--report", "plan.json")
    words, value, shows = USES[command, name]
    rest = ["--", "true"] if command in ("run", "submit") else []
    for flag in ([name, value], [former, value], [f"{former}={value}"]):
        result = cli.run(command, *words, *flag, *rest)
        assert shows in " ".join((result.stdout + result.stderr).split()), flag


def test_both_names_of_a_flag_that_repeats_add_up(tmp_path):
    plant(tmp_path / "data", {"a": 1, "b": 1, "c": 1})
    assert Cli(tmp_path, "stage")("data", "--cache", "cache", "--exclude", "a", "--stage-exclude", "b")["files"] == 1


def test_a_former_key_works_in_files_and_requests(simulate, serve):
    server = serve.start(*JOBS)
    wanted = simulate(*JOBS, *EVERY, "--checkpoint-every", "7m")["scenarios"][-1]
    assert (wanted["settings"]["checkpoint_every"], wanted["settings"]["checkpoint_interval"]) == ("7m", "7m")
    assert wanted["whole_replay_gpu_hours"]["checkpoints"] > 0
    for report in (
        simulate(*JOBS, *EVERY, "--scenario", "checkpoint_interval: 7m\n"),
        simulate(*JOBS, *EVERY, "--vary", "checkpoint-interval=7m"),
        server("simulate", {"checkpoint_cost": "1m", "policy": "backfill", "checkpoint_interval": "7m"}),
    ):
        assert report["scenarios"][-1] | {"name": wanted["name"]} == wanted
    assert "given twice" in simulate.refusal(*JOBS, "--scenario", "checkpoint_interval: 7m\ncheckpoint_every: 1h\n")


def test_former_names_are_shown_nowhere_else():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/**/*.*"), *ROOT.glob("src/**/*.cc")]
    texts = [path.read_text() for path in files if path.name != "compatibility.md"]
    lines = [line for text in texts for line in text.splitlines() if "unidle " in line]
    still_names = {name for command in COMMANDS for name in re.findall(r"--[\w-]+", printed(command, "--help"))}
    generated = printed("man").replace("\\-", "-") + "".join(printed("completions", each) for each in ("bash", "zsh"))
    for command, former, _ in former_names():
        shown = re.compile(rf"{former}(?![\w-])")
        assert not shown.search(printed(command, "--help"))
        assert former in still_names or not shown.search(generated)
        assert [line for line in lines if shown.search(line.partition(f"unidle {command} ")[2].split(" -- ")[0])] == []


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    kinds = {}
    for command in COMMANDS:
        for flag, value in re.findall(r"^  (--[\w-]+)( [^ \n]+)?", printed(command, "--help"), re.MULTILINE):
            kinds.setdefault(flag, set()).add(value.strip().removesuffix(",..."))
    differing = {flag for flag, values in kinds.items() if len(values) > 1}
    assert differing == {"--gpu", "--preempt", "--queue", "--spot-notice"}
    assert {"DIR", "LENGTH"}.isdisjoint(set().union(*kinds.values()))


def test_help_says_who_a_command_is_for_and_fits_a_terminal():
    groups = dict(re.findall(r"^For (\w+).*:\n((?:  .*\n)+)", printed("--help"), re.MULTILINE))
    assert ("  audit " in groups["operators"], "  run " in groups["researchers"]) == (True, True)
    assert sorted(line.split()[0] for line in "".join(groups.values()).splitlines()) == COMMANDS
    assert "Start here:\n  unidle demo" in printed("--help")
    for text in (printed("--help"), *(printed(command, "--help").partition("Examples:")[0] for command in COMMANDS)):
        assert [line for line in text.splitlines() if len(line) > 80] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("audti", "'audti' is not a command; did you mean audit?"),
        ("sim", "did you mean simulate?"),
        ("frobnicate", "'frobnicate' is not a command; see unidle --help"),
        ("audit --promethues=URL", "'--promethues' is not a flag of audit; did you mean --prometheus?"),
        ("audit file --anonymise", "did you mean --anonymize?"),
        ("audit -json", "did you mean --json?"),
        ("run --reprot r.json -- true", "did you mean --report?"),
        ("plan c.json --seq_len 8", "did you mean --seq-len?"),
        ("pack a b --placement fgd", "'--placement' is not a flag of pack, only of simulate, schedule; see"),
        ("audit --frobnicate", "'--frobnicate' is not a flag of audit; see unidle audit --help"),
        ("restore a b", "'b' is one argument too many; see unidle restore --help"),
        ("audit --" + "\x1b" * 50_000, "is not a flag of audit"),
    ],
    ids=lambda value: value[:20].strip("\x1b"),
)
def test_a_slip_leads_to_the_name_that_was_meant(tmp_path, words, message):
    said = Cli(tmp_path, words.split()[0]).refusal(*words.split()[1:])
    assert (message in said, "\x1b" in said, said.count("\n")) == (True, False, 1), said


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "submit p.json --target slurm python train.py",
            "'python' is one argument too many, and a command goes after --",
        ),
        ("doctor --prometheus", "--prometheus needs a value: URL"),
        ("audit file --html --json", "--html needs a value"),
        ("audit file --price --from=7d", "--price needs a value"),
        ("run --html -- true", "--html needs a value"),
        ("run --report --html r.html -- true", "--report needs a value"),
        ("profile a --batch global --fixed-batch=global", "--fixed-batch is given twice"),
    ],
)
def test_a_misplaced_word_is_named(tmp_path, line, cause):
    result = Cli(tmp_path).run(*line.split())
    assert (result.returncode, cause in result.stderr) == (2, True)


def test_help_is_also_a_word(tmp_path):
    run = Cli(tmp_path).run
    assert run("help", "audit").stdout == run("audit", "--help").stdout != ""
    assert run("help").stdout == run("--help").stdout != ""
