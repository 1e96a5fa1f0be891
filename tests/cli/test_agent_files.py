import ctypes
import errno
import gzip
import os
import platform
import resource
import struct

from agents import H100, Metrics
from jobs import until
from support import buckets, by, ids, job, ledger, near, node, sacct, series


def shares(report):
    """Of what was allocated."""
    total = ledger(report)["allocated"]
    return {name: hours / total for name, hours in buckets(report).items() if name != "unexplained"}


def test_the_audit_of_rotated_files(host, audit):
    host.job(1, 11)
    host.job(2, 21)
    host.gpus(H100 | {"pid": 11, "util": 80, "gpm2": 60}, H100 | {"pid": 21}, H100)
    folder = host.folder / "files"
    agent = host.start(output=folder, rotate="1s", listen=None)
    until(lambda: len(list(folder.glob("n1_*.prom.gz"))) >= 3)
    agent.stop()
    assert (len(list(folder.glob("*.prom"))), "serving" in agent.log.read_text()) == (1, False)
    report = audit(folder)
    assert shares(report) == near({"working": 0.3, "underfilled": 0.1, "stalled": 0.1, "idle": 0.5}, 0.01)
    assert (report["runs"], "unowned_kernels" in ids(report["warnings"])) == (2, False)


def test_only_our_old_files_go_and_what_a_crash_left_is_mended(host):
    folder = host.folder / "files"
    folder.mkdir()
    ours = ["n1_20200101T000000Z.prom.gz", "n1_20200102T000000Z.prom"]
    others = ["n10_20200101T000000Z.prom", "n1_b_20200101T000000Z.prom.gz", "n1_20200101T000000Z.prom.txt", "notes"]
    for name in ours + others:
        (folder / name).write_text("old\n")
        os.utime(folder / name, (0, 0))
    (folder / "n1_20200103T000000Z.prom").write_text("whole\n" * 30_000 + "cut sho")
    (folder / "n1_20200103T000000Z.prom.gz.77.part").write_text("half")
    agent = host.start(output=folder)
    agent.after(3)
    second = host.start(output=folder)
    assert (second.process.wait(60), "another agent" in second.log.read_text()) == (1, True)
    assert {path.name for path in folder.glob("n[!1]*")} | {path.name for path in folder.glob("*_2020*")} == {
        *others,
        "n1_20200103T000000Z.prom.gz",
    }
    assert gzip.decompress((folder / "n1_20200103T000000Z.prom.gz").read_bytes()) == b"whole\n" * 30_000


def test_a_full_disk_leaves_whole_records_and_writing_resumes(host, audit):
    folder = host.folder / "files"
    unlimited = resource.RLIM_INFINITY
    agent = host.start(output=folder, before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, unlimited)))
    agent.until(lambda page: page.one("write_errors_total") > 1)
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    until(lambda: sum(path.stat().st_size for path in folder.glob("*.prom")) > 8000)
    agent.stop()
    text = "".join(path.read_text() for path in folder.glob("*.prom"))
    names = [name for name, _, _ in Metrics(text).series]
    assert (len(names), len({names.count(name) for name in names})) == (text.count("DCGM_FI_DEV"), 1)
    assert agent.log.read_text().count("cannot write") == 1
    assert [(source["records"], source["skipped"]) for source in audit(folder)["sources"]] == [(len(names), 0)]


def fail_when_flushed():
    """As NFS does when a quota is used up, by a seccomp filter on fdatasync."""
    call = {"x86_64": 75, "aarch64": 83}[platform.machine()]
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, call), (6, 0, 0, 0x50000 | errno.EDQUOT), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    no_new_privileges, seccomp, prctl = 38, 22, ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(seccomp, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def test_a_write_that_fails_only_when_it_is_sent_is_counted(host):
    agent = host.start(output=host.folder / "files", before=fail_when_flushed)
    assert agent.after(4).one("write_errors_total") > 0
    agent.stop()
    assert ("quota" in agent.log.read_text(), list(host.folder.glob("files/*.prom"))) == (True, [])


def test_a_clock_that_leaps_ahead_does_not_remove_every_file(host):
    folder = host.folder / "files"
    folder.mkdir()
    days = {"n1_19700101T000000Z.prom.gz": 0, "n1_19700411T000000Z.prom.gz": 100, "n1_19700412T000000Z.prom.gz": 101}
    for name, day in days.items():
        (folder / name).write_text("old\n")
        os.utime(folder / name, (day * 86400, day * 86400))
    host.start(output=folder).after(3)
    assert sorted(path.name for path in folder.glob("*_1970*")) == list(days)[1:]


def test_links_and_pipes_in_a_shared_folder_are_left_alone(host):
    folder = host.folder / "files"
    folder.mkdir()
    private = host.folder / "private"
    private.write_text("private\n")
    (folder / "n1_20200101T000000Z.prom").symlink_to(private)
    (folder / "n1_20200102T000000Z.prom").write_text("ours\n")
    (folder / "n1_20200102T000000Z.prom.gz").symlink_to(private)
    os.mkfifo(folder / "n1_20200103T000000Z.prom")
    before = set(folder.glob("*_2020*"))
    host.start(output=folder).after(3)
    assert (set(folder.glob("*_2020*")), private.read_bytes()) == (before, b"private\n")


def test_a_folder_that_cannot_be_made(host):
    agent = host.start(output=host.folder / "nvml/files")
    assert (agent.process.wait(60), "cannot write in" in agent.log.read_text()) == (1, True)


def test_the_pod_that_prometheus_adds_is_not_a_holder(audit):
    target = {"collector": "unidle", "namespace": "monitoring", "pod": "unidle-agent-x7", "container": "agent"}
    held = {"exported_namespace": "team", "exported_pod": "train", "pod_uid": "a"}
    text = series(90, 0, 1, **target, **held) + series(0, 0, 1, gpu=1, **target)
    # With honor_labels, and with only the namespace added.
    text += series(90, 0, 1, gpu=2, collector="unidle", namespace="team", pod="dcgm-test", pod_uid="b")
    text += series(90, 0, 1, gpu=3, **target | {"exported_namespace": "team", "pod": "other", "pod_uid": "c"})
    assert by(audit(text), "account") == near({"team": 3})


def test_scrapes_of_an_exporter_that_names_no_job_count_once_beside_ours(audit):
    text = ""
    for gpu, value in enumerate((100, 0)):
        text += series(value, 0, 1, gpu=gpu, collector="unidle", hpc_job=gpu + 1) + series(
            value, 0, 1, gpu=gpu, every=15
        )
    report = audit(sacct(job(1, 0, 1), job(2, 0, 1, User="u2")), node(gres="gpu:2"), text)
    # Only the half minute before our first sample, and after our last, has no owner.
    assert buckets(report) == near({"working": 1, "idle": 1, "unmeasured": 0.02}, 0.02)
    assert by(report, "user", "working") == near({"u1": 1, "u2": 0}, 0.02)
