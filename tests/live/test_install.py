"""The install rules, the bundle's launcher, and the message for what a build lacks. tests/install has the packages."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from jobs import A100, until
from support import ROOT, UNIDLE

LIBRARIES = dict(line.split() for line in (ROOT / "cmake/libraries.txt").read_text().splitlines()[1:])


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module", params=["the host's glibc", "its own glibc"])
def bundle(request, tmp_path_factory):
    """A link to the command of a bundle that has been moved."""
    folder = tmp_path_factory.mktemp("bundle")
    output("cmake", "--install", UNIDLE.parent, "--prefix", folder / "first", "--component", "bundle")
    tree = (folder / "first").rename(folder / "my tools: new")
    if request.param == "its own glibc":
        loader = tree / "lib/unidle/unidle"
        loader.write_bytes(re.sub(rb"(release version 2\.)\d\d", rb"\g<1>99", loader.read_bytes()))
    (folder / "unidle").symlink_to(tree / "bin/unidle")
    return folder / "unidle", tree, request.param


def test_a_bundle_uses_its_own_libraries_and_the_hosts_driver(bundle, run):
    command, tree, glibc = bundle
    run.gpus(A100)
    (run.folder / "module").mkdir()
    for name in ("libstdc++.so.6", "libcrypto.so.3", "libz.so.1"):
        (run.folder / "module" / name).write_text("another version")
    env = run.env | {"LD_LIBRARY_PATH": f"{run.folder / 'module'}:{run.env['LD_LIBRARY_PATH']}"}
    maps = output(
        command,
        "run",
        "--report",
        "report.json",
        "--",
        "sh",
        "-c",
        "cat /proc/$PPID/maps; sleep 1",
        env=env,
        cwd=run.folder,
    )
    assert [gpu["name"] for gpu in run.report()["gpus"]] == [A100["name"]]
    outside = {Path(path).name.split(".")[0] for path in re.findall(r" (/.*\.so.*)", maps) if str(tree) not in path}
    assert str(tree / "lib/unidle/libcurl.so.4") in maps
    if glibc == "its own glibc":
        assert outside == set()
    else:
        assert {name for name in outside if not name.startswith("ld-")} == {"libc", "libm", "libresolv"}


def test_a_job_sees_nothing_of_the_bundle(bundle, run):
    env = run.env | {"BASH_FUNC_module%%": "() { :; }", "odd.name": "1"}
    job = ["run", "--quiet", "--no-hook", "--report", "report.json", "--", "env"]
    plain, bundled = (output(each, *job, env=env, cwd=run.folder).splitlines() for each in (UNIDLE, bundle[0]))
    assert (bundled, "odd.name=1" in bundled) == (plain, True)


def test_the_names_in_ps(bundle, run):
    """`pkill -f train.py` is not meant for the helpers."""
    run.gpus(A100)
    words = [bundle[0], "run", "--report", "report.json", "--", "cat"]
    with subprocess.Popen(
        words, env=run.env, cwd=run.folder, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")

        def lines():
            return {Path(f"/proc/{pid}/cmdline").read_text().strip("\0") for pid in children.read_text().split()}

        until(lambda: {"cat", "job-monitor", "job-witness"} <= lines(), 20)
        (monitor,) = (
            pid for pid in children.read_text().split() if Path(f"/proc/{pid}/comm").read_text() == "job-monitor\n"
        )
        readers = Path(f"/proc/{monitor}/task/{monitor}/children")
        until(
            lambda: [
                pid
                for pid in readers.read_text().split()
                if "job-gpu-reader" in Path(f"/proc/{pid}/cmdline").read_text()
            ],
            20,
        )
        reader = readers.read_text().split()[0]
        assert Path(f"/proc/{reader}/environ").read_bytes() == Path(f"/proc/{process.pid}/environ").read_bytes()
        assert Path(f"/proc/{process.pid}/comm").read_text() == "unidle\n"


def test_every_library_has_its_licence(bundle):
    tree = bundle[1]
    sources = dict(re.findall(r"^(\S+): (\S+)=", (tree / "share/doc/unidle/libraries.txt").read_text(), re.MULTILINE))
    assert {path.name for path in (tree / "lib").rglob("*.so*")} == {name for name in sources if name[:3] == "lib"}
    assert sources["libc.so.6"] == "glibc"
    assert all((tree / "share/doc/unidle/licenses" / source).stat().st_size > 100 for source in sources.values())


def test_a_launcher_that_was_copied_says_so(bundle, tmp_path):
    result = subprocess.run([shutil.copy(bundle[0], tmp_path)], capture_output=True, text=True, check=False)
    assert (result.returncode, "link to bin/unidle rather than copy it" in result.stderr) == (127, True)


def test_the_plain_install(tmp_path):
    output("cmake", "--install", UNIDLE.parent, "--prefix", "/opt/here", env=os.environ | {"DESTDIR": str(tmp_path)})
    tree = tmp_path / "opt/here"
    assert (tree / "share/man/man1/unidle.1").read_text() == output(tree / "bin/unidle", "man")
    assert (tree / "share/bash-completion/completions/unidle").read_text() == output(UNIDLE, "completions", "bash")
    assert "\nExecStart=/opt/here/bin/unidle agent" in (tree / "lib/systemd/system/unidle-agent.service").read_text()
    assert (tree / "share/unidle/schemas/audit.schema.json").exists()
    assert not (tree / "lib/unidle").exists()
    listed = (UNIDLE.parent / "install_manifest.txt").read_text().splitlines()
    assert set(listed) == {f"/{path.relative_to(tmp_path)}" for path in tree.rglob("*") if path.is_file()}


def test_one_message_names_all_that_is_missing(tmp_path):
    missing = ["libcli11-dev", "libisal-dev", "zlib1g-dev"]
    for header in (tmp_path / "usr/include" / LIBRARIES[package] for package in LIBRARIES if package not in missing):
        header.parent.mkdir(parents=True, exist_ok=True)
        header.touch()
    only_there = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    # The library gives std::expected only to a compiler with all of C++20's concepts.
    env = os.environ | {"CXX": "g++ -U__cpp_concepts"}
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", *only_there]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.count("CMake Error"), "g++ 12 or later" in result.stderr) == (1, 1, True)
    assert re.search("apt-get install g\\+\\+(-12)? (.*)", result.stderr)[2].split() == missing


def test_the_charts_and_the_extension_have_the_programs_version():
    """Helm and VS Code read it only from files of their own."""
    charts = [re.search(r'appVersion: "(.*)"', path.read_text())[1] for path in ROOT.glob("deploy/helm/*/Chart.yaml")]
    extension = json.loads((ROOT / "editors/vscode/package.json").read_text())["version"]
    assert {*charts, extension} == {output(UNIDLE, "--version").split()[1]}
