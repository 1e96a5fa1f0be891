"""The last commit, built in clean Debian trees. They share this machine's ccache, and fetch packages as it does."""

import os
import re

import pytest
from trees import Tree, host, package
from uses import check_uses

from support import ROOT, UNIDLE


@pytest.fixture
def tree(folder):
    tree = Tree.debian(folder, "bookworm", "ca-certificates", "ccache", "git", "python3-venv", "tzdata")
    host("git", "clone", "--quiet", "--no-hardlinks", ROOT, tree / "tmp/unidle")
    tree.shared["/ccache"] = host("ccache", "--get-config", "cache_dir")
    # ccache serves only a build with the same flags, in a folder that is as deep.
    werror = re.search("^UNIDLE_WERROR:BOOL=(.*)", (UNIDLE.parent / "CMakeCache.txt").read_text(), re.MULTILINE)[1]
    tree.write("/opt/same.cmake", f'set(UNIDLE_WERROR {werror} CACHE BOOL "" FORCE)\n')
    tree.env |= {"CCACHE_DIR": "/ccache", "CMAKE_TOOLCHAIN_FILE": "/opt/same.cmake", "SKBUILD_BUILD_DIR": "build"}
    tree.env |= {name: os.environ[name] for name in ("PIP_INDEX_URL", "DEBIAN_MIRROR") if name in os.environ}
    authorities = tree.copy("/etc/ssl/certs/ca-certificates.crt", "/opt/authorities.crt")
    tree.env |= {"PIP_CERT": authorities, "NODE_EXTRA_CA_CERTS": authorities}
    tree.write("/etc/apt/apt.conf.d/90unattended", 'APT::Get::Assume-Yes "true";\nAPT::Install-Recommends "false";\n')
    return tree


def test_pip(tree, hub):
    tree("python3 -m venv /opt/env")
    tree.env["PATH"] += ":/opt/env/bin"
    refusal = tree.attempt("cd unidle; pip install .")
    (command,) = re.findall("apt-get update && .*", refusal.stdout + refusal.stderr)
    assert (refusal.returncode, " g++ " in command) == (1, True)
    tree(command)
    version = host(UNIDLE, "--version") + "\n"
    sdist = tree.copy(package("unidle-*[0-9].tar.gz"), "/opt/unidle.tar.gz")
    for source in (sdist, "git+file:///tmp/unidle"):
        assert tree(f"pip install -q {source}; unidle --version; pip uninstall -q -y unidle") == version
    tree("cd unidle; pip install .")
    check_uses(tree, hub)


def test_the_readmes_two_commands(tree):
    assert "46,080 GPU-hours" in tree("cd unidle; scripts/demo")
    assert re.search(
        r"PASSED  \] \d+ tests.*\n\d+ passed in", tree("cd unidle; scripts/test tests/cli/test_slurm.py"), re.DOTALL
    )
