"""Completions in the real shells, and the manual page through real groff."""

import os
import pty
import re
import subprocess

import pytest
from servers import program

from support import UNIDLE
from terminals import read_until


def unidle(*arguments):
    return subprocess.check_output([UNIDLE, *arguments], text=True)


def flags_of(command):
    return set(re.findall(r"^  (?:-h,)?(--[a-z0-9-]+)", unidle(command, "--help"), re.M))


@pytest.fixture(scope="module")
def commands():
    found = re.findall(r"^  ([a-z]+)  ", unidle("--help"), re.M)
    assert {"audit", "doctor", "man"} <= set(found)
    return found


@pytest.fixture
def script(tmp_path):
    def write(shell):
        (tmp_path / "_unidle").write_text(unidle("completions", shell))
        return tmp_path / "_unidle"

    return write


def bash(script, line):
    ask = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _unidle; echo "${COMPREPLY[*]}"'
    return set(subprocess.check_output(["bash", "-c", ask, "-", script, *line.split(" ")], text=True).split())


def fish(script, line):
    command = [program("fish"), "--no-config", "-c", "source $argv[1]; complete -C $argv[2]", script, line]
    env = os.environ | {"HOME": str(script.parent), "PATH": f"{UNIDLE.parent}:{os.environ['PATH']}"}
    return {row.split("\t")[0] for row in subprocess.check_output(command, text=True, env=env).splitlines()}


@pytest.mark.parametrize("shell", [bash, fish])
def test_every_command_and_flag_is_offered(script, commands, shell):
    path = script(shell.__name__)
    assert shell(path, "unidle ") >= set(commands)
    for command in commands:
        assert shell(path, f"unidle {command} --") | {"--help"} == flags_of(command)
    assert shell(path, "unidle audit --decimal ") == {"comma", "point"}
    assert shell(path, "unidle plan --method ") == {"full", "lora", "qlora"}
    assert shell(path, "unidle profile --fixed-batch ") == {"per-gpu", "global"}
    assert shell(path, "unidle audit --by ") >= {"user", "gpu_model", "kind"}
    assert shell(path, "unidle completions z") == {"zsh"}


def test_bash_leaves_a_jobs_own_flags_alone(script):
    assert bash(script("bash"), "unidle run -- python --re") == set()


@pytest.mark.parametrize("how", ["fpath=($PWD $fpath); compinit -uD", "compinit -uD; source ./_unidle"])
def test_zsh_completes_as_one_types(script, commands, how):
    folder = script("zsh").parent
    near, far = pty.openpty()
    streams = {"stdin": far, "stdout": far, "stderr": far, "env": {"TERM": "dumb", "PATH": os.environ["PATH"]}}
    with subprocess.Popen(["setsid", "--ctty", program("zsh"), "-fi"], cwd=folder, **streams) as shell:

        def typed(line):
            """What the line came to."""
            os.write(near, f"{line}\n".encode())
            found = read_until(near, rb"<<(.*)>>")
            assert b"_arguments" not in found.string
            return found[1].decode()

        try:
            typed(f"""autoload compinit; {how}; unidle() {{ echo "<""<$*>"">"; }}; unidle""")
            assert typed("unidle doc\t--pyt\t") == "doctor --python"
            assert typed("unidle audit --decimal po\t") == "audit --decimal point"
            for command in commands:
                assert typed(f"unidle {command} --help\t") == f"{command} --help"
        finally:
            shell.kill()
    os.close(near)
    os.close(far)


def test_the_manual_has_every_flag_and_example_as_typed(commands):
    groff = [program("groff"), "-man", "-ww", "-Tascii", "-rLL=300n", "-P-cbou"]
    result = subprocess.run(groff, input=unidle("man"), capture_output=True, text=True, check=True)
    assert result.stderr == ""
    sections = dict(re.findall(r"^   unidle (\w+)\n(.*?)(?=^ {0,3}\S)", result.stdout, re.M | re.S))
    assert list(sections) == commands
    for command, section in sections.items():
        examples = unidle(command, "--help").split("Examples:\n")[1].strip().splitlines()
        assert any(f"unidle {command}" in line for line in examples)
        assert all(line.strip() in section for line in examples)
        assert flags_of(command) - set(section.split()) == {"--help"}
