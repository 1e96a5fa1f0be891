import contextlib
import ctypes
import os
import signal
from pathlib import Path

import pytest

from agents import A100, UTIL, children
from jobs import until

UP = "unidle_agent_gpu_up"
PTRACE_SEIZE = 0x4206
WAIT_FOR_ALL = 0x40000000


def eight(**changes):
    return [A100 | changes.get(f"g{index}", {}) for index in range(8)]


@pytest.mark.parametrize("fault", [{"lost": 1}, {"util": "hang"}, {"util": "crash"}, {"util": "!16"}], ids=str)
def test_one_sick_gpu_goes_absent_alone_and_comes_back(host, fault):
    host.gpus(*eight())
    agent = host.start(timeout="1s")
    agent.until(lambda page: page.up() == "01234567")
    host.gpus(*eight(g2=fault))
    agent.until(lambda page: page.up() == "0134567")
    host.gpus(*eight(g2=fault, g7={"util": 55}))
    page = agent.until(lambda page: page.up() == "0134567" and page.by(UTIL)["7"] == 55)
    assert [name for name, labels, _ in page.series if labels.get("gpu") == "2" and name.startswith("DCGM")] == []
    assert (page.by(UP, "UUID")["GPU-n1-2"], "2" in page.by("unidle_agent_unattributed_processes")) == (0, False)
    host.gpus(*eight())
    agent.until(lambda page: page.up() == "01234567")
    assert "GPU 2 cannot be read" in agent.log.read_text()
    until(lambda: len(children(agent.process.pid)) == 1)


def test_a_gpu_that_is_lost_from_the_start_is_counted(host):
    host.gpus(A100 | {"lost": 1}, A100)
    assert host.once().rows(UP, "gpu", "UUID") == [("0", "", 0), ("1", "GPU-n1-1", 1)]


@pytest.mark.parametrize("fault", [9, "hang", "crash"])
def test_no_driver_at_the_start(host, fault):
    host.gpus(A100, init=fault)
    agent = host.start(timeout="0.3s")
    page = agent.until(lambda page: page.one("reader_starts_total") > 1)
    assert (page.one("driver_up"), "DCGM" in page.text, "last_sample" in page.text) == (0, False, False)
    assert agent.get("/healthz") == "ok\n"
    host.gpus(A100)
    agent.until(lambda page: page.up() == "0")


def test_the_library_can_be_installed_later(host):
    library = Path(host.env["LD_LIBRARY_PATH"]) / "libnvidia-ml.so.1"
    with contextlib.suppress(OSError):
        ctypes.CDLL(library.name)
        pytest.skip("this machine has NVIDIA's library")
    host.env["LD_LIBRARY_PATH"] = str(host.folder)
    agent = host.start(timeout="1s")
    until(lambda: "is not installed" in agent.log.read_text())
    (host.folder / library.name).symlink_to(library)
    agent.until(lambda page: page.up() == "0")


def test_a_driver_restart_that_renumbers_the_gpus(host):
    host.gpus(A100, A100)
    agent = host.start(timeout="1s")
    agent.until(lambda page: page.up() == "01")
    (reader,) = children(agent.process.pid)
    host.gpus(A100, A100, boot=1, init=9)
    agent.until(lambda page: "DCGM" not in page.text and page.by(UP) == {"0": 0, "1": 0})
    until(lambda: reader not in children(agent.process.pid))
    host.gpus(A100 | {"uuid": "GPU-n1-1"}, boot=2, driver="590.1")
    page = agent.until(lambda page: page.up())
    assert page.rows(UTIL, "gpu", "UUID", "DCGM_FI_DRIVER_VERSION") == [("0", "GPU-n1-1", "590.1", 0)]
    assert page.by(UP, "UUID") == {"GPU-n1-0": 0, "GPU-n1-1": 1}


def test_a_gpu_that_returns_to_the_bus_is_found(host):
    agent = host.start()
    agent.until(lambda page: page.up() == "0")
    host.gpus(A100, A100)
    host.write("proc/driver/nvidia/gpus/0000:11:00.0/information", "")
    agent.until(lambda page: page.up() == "01")


def test_readings_go_absent_while_the_agent_waits_and_it_can_still_be_stopped(host):
    host.gpus(A100, A100)
    agent = host.start(timeout="1s")
    agent.until(lambda page: page.up() == "01")
    (reader,) = children(agent.process.pid)
    host.gpus(A100 | {"util": "hang"}, A100, init="hang")
    # A finished sample would have the GPUs as down.
    page = agent.until(lambda page: not page.by(UP))
    assert ("DCGM" in page.text, "last_sample" in page.text) == (False, True)
    agent.stop()
    assert not Path(f"/proc/{reader}").exists()


@contextlib.contextmanager
def unkillable(agent, besides=None):
    """Until its tracer has seen it die, the reader stays for its parent as if it were stuck in the kernel."""
    (reader,) = until(lambda: set(children(agent.process.pid)) - {besides})
    if ctypes.CDLL(None).ptrace(PTRACE_SEIZE, reader, 0, 0) != 0:
        pytest.skip("this machine does not allow tracing")
    try:
        yield
    finally:
        os.kill(reader, signal.SIGKILL)
        os.waitpid(reader, WAIT_FOR_ALL)


def test_a_reader_that_cannot_be_killed_is_not_joined_by_others(host):
    host.gpus(A100, A100)
    agent = host.start(timeout="2s")
    agent.until(lambda page: page.up() == "01")
    with unkillable(agent):
        host.gpus(A100 | {"util": "hang"}, A100)
        before = agent.until(lambda page: page.one("stuck_readers") == 1 and page.up() == "1")
        host.gpus(A100, A100)
        after = agent.after(10)
        assert (after.up(), after.one("reader_starts_total")) == ("1", before.one("reader_starts_total"))
    agent.until(lambda page: page.one("stuck_readers") == 0 and page.up() == "01")


def test_a_resting_reader_that_cannot_be_killed_blinds_no_gpu(host):
    agent = host.start()
    agent.until(lambda page: page.up())
    with unkillable(agent):
        host.write("proc/driver/nvidia/gpus/0000:11:00.0/information", "")
        agent.until(lambda page: page.one("stuck_readers") == 1 and page.up())


def test_a_gpu_comes_back_though_the_reader_that_tried_it_is_slow_to_end(host):
    host.gpus(A100, A100)
    agent = host.start(interval="2s", window="2s", timeout="4s")
    agent.until(lambda page: page.up() == "01")
    (first,) = children(agent.process.pid)
    host.gpus(A100, A100 | {"lost": 1})
    agent.until(lambda page: page.up() == "0")
    host.gpus(A100, A100)
    with unkillable(agent, besides=first):
        agent.until(lambda page: page.one("stuck_readers") == 1 and page.up() == "01")


def test_a_reading_from_before_a_hang_is_not_dated_after_it(host):
    host.gpus(A100, A100 | {"util": "hang"})
    folder = host.folder / "files"
    host.start(output=folder, timeout="2s")
    path = until(lambda: next((path for path in folder.glob("*.prom") if path.stat().st_size), None))
    dated = int(path.read_text().partition("\n")[0].split()[-1]) / 1000
    assert path.stat().st_mtime - dated > 3


def test_readers_end_with_the_agent_and_are_replaced_when_killed(host):
    agent = host.start()
    agent.until(lambda page: page.up())
    os.kill(children(agent.process.pid)[0], signal.SIGKILL)
    agent.until(lambda page: page.up() and page.one("reader_starts_total") > 1)
    host.gpus(A100 | {"util": "hang"})
    reader = Path(f"/proc/{children(agent.process.pid)[0]}/cmdline")
    agent.process.kill()

    def is_gone():
        with contextlib.suppress(OSError):
            return not reader.read_text()
        return True

    until(is_gone)


def test_the_pause_file_frees_the_driver(host):
    agent = host.start()
    agent.until(lambda page: page.up())
    host.write("run/unidle-agent.pause", "")
    page = agent.until(lambda page: page.one("paused"))
    assert ("DCGM" in page.text, page.by(UP)) == (False, {})
    until(lambda: children(agent.process.pid) == [])
    assert "libnvidia-ml" not in Path(f"/proc/{agent.process.pid}/maps").read_text()
    (host.root / "run/unidle-agent.pause").unlink()
    agent.until(lambda page: page.up() and not page.one("paused"))


def test_xids_are_counted_and_outlast_the_gpu(host):
    host.gpus(A100, A100)
    agent = host.start(timeout="1s")
    agent.until(lambda page: page.up() == "01")
    host.gpus(A100, A100 | {"xid": [13, 31]})
    agent.until(lambda page: page.by("DCGM_FI_DEV_XID_ERRORS") == {"0": 0, "1": 31})
    host.gpus(A100, A100 | {"xid": [13, 31, 79], "lost": 1})
    page = agent.until(lambda page: page.up() == "0")
    assert (page.by("unidle_agent_last_xid"), page.by("unidle_agent_xid_errors_total")) == ({"1": 79}, {"0": 0, "1": 3})
    host.gpus(A100, A100)
    assert agent.until(lambda page: page.up() == "01").by("DCGM_FI_DEV_XID_ERRORS") == {"0": 0, "1": 79}
