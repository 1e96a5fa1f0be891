import re
import signal
import time
import urllib.error

import pytest

from agents import A100, H100, UTIL, Metrics, mig
from jobs import GIB
from support import Cli, buckets, near

ENGINE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
# The fake's reading, and the metric and value that it must give.
READINGS = [
    ("util", 83, "DEV_GPU_UTIL", 83),
    ("copying", 21, "DEV_MEM_COPY_UTIL", 21),
    ("encoder", 3, "DEV_ENC_UTIL", 3),
    ("decoder", 4, "DEV_DEC_UTIL", 4),
    ("used", 9 * GIB, "DEV_FB_USED", 9216),
    ("reserved", GIB, "DEV_FB_RESERVED", 1024),
    ("total", 80 * GIB, "DEV_FB_TOTAL", 81920),
    ("total", 80 * GIB, "DEV_FB_FREE", 71680),
    ("milliwatts", 312_500, "DEV_POWER_USAGE", 312.5),
    ("limit", 700_000, "DEV_POWER_MGMT_LIMIT", 700),
    ("millijoules", 123_456_789_012, "DEV_TOTAL_ENERGY_CONSUMPTION", 123_456_789_012),
    ("celsius", 61, "DEV_GPU_TEMP", 61),
    ("sm_clock", 1980, "DEV_SM_CLOCK", 1980),
    ("memory_clock", 2619, "DEV_MEM_CLOCK", 2619),
    ("reasons", 4, "DEV_CLOCK_THROTTLE_REASONS", 4),
    ("replays", 5, "DEV_PCIE_REPLAY_COUNTER", 5),
    ("corrected", 6, "DEV_ECC_SBE_VOL_TOTAL", 6),
    ("uncorrected", 7, "DEV_ECC_DBE_VOL_TOTAL", 7),
    ("rows_corrected", 8, "DEV_CORRECTABLE_REMAPPED_ROWS", 8),
    ("rows_uncorrected", 9, "DEV_UNCORRECTABLE_REMAPPED_ROWS", 9),
    ("remap_failed", 1, "DEV_ROW_REMAP_FAILURE", 1),
    ("xid", None, "DEV_XID_ERRORS", 0),
    ("gpm1", 80, "PROF_GR_ENGINE_ACTIVE", 0.8),
    ("gpm2", 60, "PROF_SM_ACTIVE", 0.6),
    ("gpm3", 25, "PROF_SM_OCCUPANCY", 0.25),
    ("gpm5", 40, "PROF_PIPE_TENSOR_ACTIVE", 0.4),
    ("gpm10", 30, "PROF_DRAM_ACTIVE", 0.3),
    ("gpm11", 1, "PROF_PIPE_FP64_ACTIVE", 0.01),
    ("gpm12", 2, "PROF_PIPE_FP32_ACTIVE", 0.02),
    ("gpm13", 3, "PROF_PIPE_FP16_ACTIVE", 0.03),
    ("gpm20", 2, "PROF_PCIE_TX_BYTES", 2 << 20),
    ("gpm21", 3, "PROF_PCIE_RX_BYTES", 3 << 20),
]
FULL = H100 | {key: value for key, value, _, _ in READINGS}


def test_every_reading_has_dcgms_name_and_unit(host):
    host.gpus(FULL | {"minor": 5})
    page = host.once()
    got = {name: value for name, _, value in page.series if name.startswith("DCGM")}
    assert got == near({f"DCGM_FI_{name}": value for _, _, name, value in READINGS})
    assert page.series[0][1] == {
        "gpu": "0",
        "UUID": "GPU-n1-0",
        "pci_bus_id": "00000000:10:00.0",
        "device": "nvidia0",
        "modelName": "NVIDIA H100 80GB HBM3",
        "Hostname": "n1",
        "DCGM_FI_DRIVER_VERSION": "580.65.06",
        "collector": "unidle",
    }
    assert page.rows("unidle_agent_gpu_info", "Hostname", "gpu", "UUID", "minor") == [("n1", "0", "GPU-n1-0", "5", 1)]
    assert page.one("last_sample_timestamp_seconds") == near(time.time(), 120)


def test_labels_and_types_are_those_of_a_real_exporter(host, data):
    host.gpus(FULL | {"pid": 9}, mig((1, "1g.10gb", {})))
    host.pod("train", 9)
    page = host.once()
    real = "".join(path.read_text() for path in (data / "formats").glob("dcgm-*.prom"))
    ours = {label for name, labels, _ in page.series if name.startswith("DCGM") for label in labels}
    assert ours - set(re.findall(r'(\w+)="', real)) == {"collector"}
    types, real_types = (dict(re.findall(r"# TYPE (\S+) (\S+)", text)) for text in (page.text, real))
    shared = types.keys() & real_types.keys()
    assert (len(shared) > 15, {name: types[name] for name in shared}) == (True, {n: real_types[n] for n in shared})


def test_what_nvml_cannot_give_is_absent(host):
    host.gpus(
        A100 | {"milliwatts": None, "events": "!3"},
        H100 | {"gpm5": "!999", "gpm11": 1e9, "util": 250, "pid": "!4"},
        A100 | {"pid": list(range(1, 600))},
    )
    page = host.once()
    assert list(page.by("DCGM_FI_PROF_SM_ACTIVE")) == ["1"]
    assert page.by("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE") == page.by("DCGM_FI_PROF_PIPE_FP64_ACTIVE") == {}
    assert list(page.by("DCGM_FI_DEV_POWER_USAGE")) == list(page.by("DCGM_FI_DEV_XID_ERRORS")) == ["1", "2"]
    assert list(page.by(UTIL)) == ["0", "2"]
    assert (page.up(), page.by("unidle_agent_unattributed_processes")) == ("012", {"0": 0})


def test_a_reading_that_stops_is_not_filled_in_from_the_window(host):
    agent = host.start(window="5m")
    agent.until(lambda page: page.by(UTIL))
    host.gpus(A100 | {"util": None})
    assert agent.after().by(UTIL) == {}


def test_a_burst_between_samples_shows_for_a_whole_window(host):
    host.gpus(A100 | {"sample": ["1 100"]})
    agent = host.start(window="10m")
    assert agent.after().by(UTIL) == {"0": 0}
    host.gpus(A100 | {"sample": ["1 100", "2 100", "3 60", "4 0"]})
    first = agent.until(lambda page: page.by(UTIL)["0"] > 0).by(UTIL)["0"]
    assert 0 < agent.after(3).by(UTIL)["0"] < first < 54


def test_bursts_are_still_seen_after_the_clock_is_set_back(host):
    host.gpus(A100 | {"sample": ["9000 0"]})
    agent = host.start(window="10m")
    agent.after()
    host.gpus(A100 | {"sample": ["10 0"]})
    assert agent.after().by(UTIL) == {"0": 0}
    host.gpus(A100 | {"sample": ["10 0", "11 100", "12 0"]})
    assert agent.after().by(UTIL)["0"] > 0


def test_zeros_in_the_buffer_do_not_make_a_busy_gpu_idle(host):
    host.gpus(A100 | {"util": 90})
    agent = host.start(window="10m")
    agent.after()
    host.gpus(A100 | {"util": 90, "sample": ["1 0", "2 0"]})
    assert agent.after().by(UTIL) == {"0": 90}


def test_a_card_that_may_be_split_is_not_read_as_whole(host):
    host.gpus(mig((1, "1g.10gb", {"gpm1": 28})) | {"mig": "!999", "gpm1": 4}, H100 | {"mig": "!999"})
    page = host.once()
    assert (page.up(), list(page.by(ENGINE))) == ("1", ["1"])


def test_a_burst_leaves_the_window(host):
    host.gpus(A100 | {"util": 100})
    agent = host.start(window="1s")
    agent.until(lambda page: page.by(UTIL) == {"0": 100})
    host.gpus(A100)
    agent.until(lambda page: page.by(UTIL) == {"0": 0})


def test_mig_instances(host, audit):
    host.gpus(
        mig(
            (1, "1c.3g.40gb", {"gpm1": 90, "gpm2": 45, "used": GIB, "pid": 11}),
            (1, "2c.3g.40gb", {"pid": 12}),
            (9, "1g.10gb+me", {"gpm1": 0, "gpm2": 0, "pid": 13}),
        ),
        mig((2, "", {"name": "A100", "slices": 2, "total": 9728 << 20, "pid": 14}), card=A100),
    )
    for number, pids in ((1, [11, 12]), (2, [13]), (3, [14])):
        host.job(number, *pids)
    page = host.once()
    labels = ("gpu", "UUID", "GPU_I_ID", "GPU_I_PROFILE", "hpc_job")
    assert page.rows("DCGM_FI_DEV_FB_USED", *labels) == [
        ("0", "GPU-n1-0", "1", "3g.40gb", "1", 1024),
        ("0", "GPU-n1-0", "9", "1g.10gb+me", "2", 0),
        ("1", "GPU-n1-1", "2", "2g.10gb", "3", 0),
    ]
    assert (page.by(ENGINE, "GPU_I_ID"), page.by(UTIL), page.up()) == ({"1": 0.9, "9": 0}, {}, "01")
    assert page.by("DCGM_FI_DEV_POWER_USAGE", "GPU_I_ID") == {"1": 60, "9": 60, "2": 60}
    want = {"working": 1.35, "underfilled": 1.35, "stalled": 0.3, "idle": 1, "unmeasured": 2}
    got = buckets(audit(page.text))
    assert {name: got[name] * 7 for name in want} == near(want, 1e-3)


def test_mig_is_followed_as_it_is_reconfigured(host):
    host.gpus(H100)
    agent = host.start(window="5m")
    for gpu, want in (
        (H100, {"": 0}),
        (mig(), {}),
        (mig((1, "3g.40gb", {"gpm1": 80}), (2, "3g.40gb", {"gpm1": 10})), {"3g.40gb": 0.8}),
        (mig((1, "7g.80gb", {"gpm1": 20})), {"7g.80gb": 0.2}),
        (H100, {"": 0}),
    ):
        host.gpus(gpu)
        agent.until(lambda page, want=want: page.up() and dict(page.rows(ENGINE, "GPU_I_PROFILE")) == want)


def test_names_stay_text(host):
    host.gpus(A100 | {"name": 'A"} 1 \\ \x1b[0m é'})
    assert host.once().by(UTIL, "modelName") == {'A"} 1 \\ ?[0m é': 0}


def test_it_serves_on_loopback_and_stops_cleanly(host):
    agent = host.start()
    assert (agent.address.startswith("127.0.0.1:"), agent.get("/healthz")) == (True, "ok\n")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        agent.get("/proc/1/cgroup")
    second = host.start(listen=agent.address)
    assert (second.process.wait(60), "cannot listen" in second.log.read_text()) == (1, True)
    agent.stop()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--interval 5", "from 0.2s to 10s"),
        ("--interval 1m", "from 0.2s to 10s"),
        ("--window 1s", "from the interval"),
        ("--timeout 0s", "--timeout"),
        ("--retention 1d", "need --output"),
        ("--once --listen 0", "--once"),
        ("--hostname ../x", "--hostname"),
        ("--root missing", "no such folder"),
        ("--cgroup-prefix docker", "starts with /"),
        ("--listen nowhere", "not an address"),
    ],
)
def test_bad_flags(tmp_path, flags, cause):
    assert cause in Cli(tmp_path, "agent").refusal(*flags.split())


def test_one_sample_with_no_driver_fails(host):
    host.gpus(init=9)
    assert "NVML did not start" in Cli(host.folder, "agent").refusal("--once", status=1, env=host.env)


def test_the_sample_after_a_late_one_lacks_no_reading(host):
    host.gpus(H100 | {"gpm2": 60})
    agent = host.start()
    agent.until(lambda page: page.rows("DCGM_FI_PROF_SM_ACTIVE"))
    for pause in (0.21, 0.25, 0.29, 0.33, 0.37, 0.23):
        agent.process.send_signal(signal.SIGSTOP)
        time.sleep(pause)
        agent.process.send_signal(signal.SIGCONT)
        for _ in range(10):
            assert Metrics(agent.get("/metrics")).rows("DCGM_FI_PROF_SM_ACTIVE")
            time.sleep(0.04)
