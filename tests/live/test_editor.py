"""Packages the VS Code extension, and runs its own tests on what is in the package."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

from support import ROOT, UNIDLE, unavailable

SOURCE = ROOT / "editors/vscode"


def succeed(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if not shutil.which("npm"):
        unavailable("npm is not installed; scripts/test sets it up where it can")
    path = tmp_path_factory.mktemp("vsix") / "unidle.vsix"
    succeed(ROOT / "scripts/vsix", path)
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_the_package_holds_the_extension_and_nothing_else(package):
    code = {f"extension/out/src/{source.stem}.js" for source in (SOURCE / "src").glob("*.ts")}
    rest = {"extension/package.json", "extension/README.md", "extension/LICENSE.txt"}
    assert set(package.namelist()) == {"[Content_Types].xml", "extension.vsixmanifest", *rest, *code}
    assert package.read("extension/LICENSE.txt") == (ROOT / "LICENSE").read_bytes()
    version = json.loads(package.read("extension/package.json"))["version"]
    assert succeed(UNIDLE, "--version") == f"unidle {version}\n"


def test_the_packaged_extension_works_with_the_real_program(package, tmp_path):
    package.extractall(tmp_path)
    environment = os.environ | {"UNIDLE": str(UNIDLE), "UNIDLE_EXTENSION": str(tmp_path / "extension")}
    assert "\n# fail 0\n" in succeed("npm", "test", cwd=SOURCE, env=environment)


def test_the_manual_lists_every_command_and_setting():
    manual = (ROOT / "docs/editor.md").read_text()
    offered = json.loads((SOURCE / "package.json").read_text())["contributes"]
    rows = [command["title"] for command in offered["commands"]]
    rows += [f"`{name}`" for name in offered["configuration"]["properties"]]
    assert [row for row in rows if f"| {row} |" not in manual] == []


def test_the_lock_file_has_no_download_addresses():
    packages = json.loads((SOURCE / "package-lock.json").read_text())["packages"]
    assert [
        name for name, entry in packages.items() if name and ("resolved" in entry or "integrity" not in entry)
    ] == []
