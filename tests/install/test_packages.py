"""Each package in a clean Debian tree."""

import re

import pytest
from trees import NOBODY, Tree, host, package
from uses import check_uses

from support import UNIDLE

VERSION = host(UNIDLE, "--version").split()[1]


def files(tree, *folders):
    return {path for folder in folders for path in (tree / folder).rglob("*") if not path.is_dir()}


@pytest.mark.parametrize("release", ["bullseye", "bookworm"])
def test_wheel(folder, hub, release):
    tree = Tree.debian(folder, release, "python3-venv", "tzdata")
    assert not list(folder.glob("usr/lib/*/libcurl*"))
    wheel = package("*.whl")
    assert wheel.name == f"unidle-{VERSION}-py3-none-linux_{host('uname', '-m')}.whl"
    tree("python3 -m venv 'my env'", user=NOBODY)
    tree.env["PATH"] += ":/tmp/my env/bin"
    before = files(tree, "tmp/my env")
    tree(f"'my env/bin/pip' install --no-index {tree.copy(wheel, f'/opt/{wheel.name}')}", user=NOBODY)
    check_uses(tree, hub)
    assert (tree / "tmp/my env/share/doc/unidle/licenses/curl").exists()
    tree("'my env/bin/pip' uninstall -y unidle", user=NOBODY)
    assert {path for path in files(tree, "tmp/my env") - before if path.suffix != ".pyc"} == set()


@pytest.mark.parametrize("release", ["bullseye", "bookworm", "trixie"])
def test_tarball(folder, hub, release):
    tree = Tree.debian(folder, release, "libjemalloc2", "tzdata")
    tree.copy(package("*-linux-*.tar.gz"), "/opt/unidle.tar.gz")
    tree("mkdir 'my tools' bin; tar -C 'my tools' -xf /opt/unidle.tar.gz; ln -s /tmp/my*/*/bin/unidle bin", user=NOBODY)
    tree.env["PATH"] += ":/tmp/bin"
    tree.read_only.append("/tmp/my tools")
    check_uses(tree, hub)
    # What is preloaded for a job is loaded into unidle too, and was built for this release's glibc.
    assert "libjemalloc" in tree(
        "unidle run -- sh -c 'cat /proc/$PPID/maps'", user=NOBODY, LD_PRELOAD="libjemalloc.so.2"
    )


def test_deb(folder, hub):
    tree = Tree.debian(folder, "bookworm")
    tree.copy(package("*.deb"), "/opt/unidle.deb")
    tree("apt-get update -qq; apt-get install -y /opt/unidle.deb")
    assert tree("dpkg-query -W -f '${Version}' unidle; dpkg --verify unidle") == VERSION
    check_uses(tree, hub)
    assert ".TH UNIDLE 1" in tree("zcat /usr/share/man/man1/unidle.1.gz")
    assert "unidle" in tree("bash -c '. /usr/share/bash-completion/completions/unidle; complete -p unidle'")
    units = [path.read_text() for path in folder.glob("lib/systemd/system/unidle-*.service")]
    assert [re.search(r"^ExecStart=(\S+)", unit, re.MULTILINE)[1] for unit in units] == ["/usr/bin/unidle"] * 3
    assert not list(folder.glob("etc/systemd/**/unidle*"))
    tree("apt-get purge -y unidle")
    assert tree("find /etc /usr /var/lib -name '*unidle*'") == ""
