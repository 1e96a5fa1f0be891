import os
import signal
from pathlib import Path

import pytest

from agents import Node
from jobs import Jobs
from plans import Submitter
from serving import Serving
from support import ROOT, Cli


def pytest_configure():
    """Keeps from the tests' jobs what they would inherit from the way that pytest was started."""
    # Unbuffered, a line is printed in several writes, and an image or a kill can fall between them.
    os.environ.pop("PYTHONUNBUFFERED", None)
    # Under nohup or in the background these are ignored. A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def audit(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def pack(tmp_path):
    return Cli(tmp_path / "pack", "pack")


@pytest.fixture
def simulate(tmp_path):
    return Cli(tmp_path / "simulate", "simulate")


@pytest.fixture
def profile(tmp_path):
    return Cli(tmp_path / "profile", "profile")


@pytest.fixture
def run(tmp_path):
    jobs = Jobs(tmp_path)
    yield jobs
    jobs.close()


@pytest.fixture
def host(tmp_path):
    with Node(tmp_path / "host") as made_up:
        yield made_up


@pytest.fixture
def data():
    """Captured output of real tools, which is not part of the project."""
    folder = Path(os.environ.get("UNIDLE_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "formats").is_dir():
        pytest.skip(f"no sample data in {folder}; set UNIDLE_DATA")
    return folder.resolve()


@pytest.fixture
def plan(tmp_path):
    return Cli(tmp_path / "plan", "plan")


@pytest.fixture
def submit(tmp_path):
    return Submitter(tmp_path / "submit")


@pytest.fixture
def serve(tmp_path):
    serving = Serving(tmp_path / "serve")
    yield serving
    serving.close()
