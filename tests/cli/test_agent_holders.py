import pytest

from agents import A100, UTIL, mig, uid_of

CPU = "unidle_agent_job_cpu_seconds_total"
STRAYS = "unidle_agent_unattributed_processes"
SCOPE = "/system.slice/slurmstepd.scope"
USER = "/user.slice/user-1000.slice/user@1000.service"


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def either(host, request):
    if request.param == 1:
        host.use_v1()
    return host


@pytest.mark.parametrize(
    ("version", "job", "below"),
    [
        (1, "/slurm/uid_1000/job_42", "/step_batch/task_0"),
        (1, "/slurm_other/uid_0/job_42", "/step_extern"),
        (2, f"{SCOPE}/job_42", "/step_0/user/task_0"),
        (2, "/system.slice/n1_slurmstepd.scope/job_42", "/step_extern/user/task_special"),
    ],
)
def test_slurms_layouts(host, version, job, below):
    if version == 1:
        host.use_v1()
    host.cgroup(job, cpu_s=12.5)
    host.process(7, job + below)
    host.gpus(A100, A100 | {"pid": 7})
    page = host.once()
    assert (page.holders(), page.by(CPU, "hpc_job"), page.by(STRAYS)) == ([(1, "42")], {"42": 12.5}, {"0": 0, "1": 0})


@pytest.mark.parametrize(("owner", "want"), [(0, [(0, "42")]), (1000, [])])
def test_a_sluid_is_resolved_through_roots_slurmstepd(host, owner, want):
    job = f"{SCOPE}/sEKNKTV3WPV500"
    host.cgroup(job)
    host.write(f"sys/fs/cgroup{job}/step_batch/slurm/cgroup.procs", "6\n")
    host.write("proc/6/cmdline", "slurmstepd: [42.batch]\0\0")
    host.write("proc/6/status", f"Name:\tslurmstepd\nUid:\t{owner}\t0\t0\t0\n")
    host.process(7, job + "/step_batch/user/task_0")
    host.gpus(A100 | {"pid": 7})
    page = host.once()
    assert (page.holders(), page.by(STRAYS)) == (want, {"0": 1 - len(want)})


@pytest.mark.parametrize(
    "layout",
    [
        "/kubepods/pod{uid}/{id}",
        "/kubepods/besteffort/pod{uid}/crio-{id}",
        "/kubepods.slice/kubepods-pod{uid_}.slice/docker-{id}.scope",
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid_}.slice/cri-containerd-{id}.scope",
        "/kubelet/kubepods/burstable/pod{uid}/{id}",
        "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{uid_}.slice/cri-containerd-{id}.scope",
    ],
)
def test_the_kubelets_layouts(either, layout):
    either.pod("train-0", 7, container="py-torch", layout=layout, cpu_s=3)
    either.gpus(A100 | {"pid": 7})
    page = either.once()
    names = ("namespace", "pod", "pod_uid", "container")
    assert page.rows(UTIL, *names) == [("team", "train-0", uid_of("train-0"), "py-torch", 0)]
    assert page.rows(CPU, *names) == [("team", "train-0", uid_of("train-0"), "", 3)]


def test_no_name_that_a_user_picks_counts(either):
    victim, own = either.job(1), either.job(2)
    victims_pod, own_pod = either.pod("victim"), either.pod("own")
    places = [own + victim, own + victims_pod, own_pod + victim, own_pod + victims_pod]
    places += [USER + victim, USER + victims_pod, "/docker/abc" + victim, victim + "0", "/.." + victim]
    for pid, path in enumerate(places, 10):
        either.process(pid, path)
        either.write(f"proc/{pid}/environ", "SLURM_JOB_ID=1\0")
    either.write("proc/30/cgroup", f"5:name=mine:{victim}\n0::{USER}\n")
    either.gpus(*(A100 | {"pid": pid} for pid in range(10, 19)), A100 | {"pid": [30, 31]})
    page = either.once()
    assert page.holders() == [(0, "2"), (1, "2"), (2, "own"), (3, "own"), (7, "10")]
    assert list(page.by(STRAYS).values()) == [0, 0, 0, 0, 1, 1, 1, 0, 1, 2]


def test_hierarchies_that_disagree_charge_nobody(host):
    host.use_v1()
    host.write("proc/7/cgroup", f"2:freezer:{host.job(1)}\n1:memory:{host.job(2)}\n")
    host.gpus(A100 | {"pid": 7})
    assert host.once().by(STRAYS) == {"0": 1}


def test_another_root_counts_once_it_is_named(either):
    either.pod("train", 7, layout="/docker/abc/kubelet/kubepods/pod{uid}/{id}")
    either.gpus(A100 | {"pid": 7})
    assert either.once().holders() == []
    assert either.once("--cgroup-prefix", "/docker/abc/").holders() == [(0, "train")]


def test_each_holder_has_a_series_and_each_kind_of_process_counts(either):
    either.job(1, 11, 12)
    either.job(2, 21)
    either.pod("render", 31, container="b")
    either.pod("render", 32, container="a")
    either.gpus(A100 | {"util": 70, "pid": [11, 12, 99], "mps": [21, 99], "graphics": [31, 32]})
    page = either.once()
    assert page.rows(UTIL, "hpc_job", "container") == [("", "a", 70), ("1", "", 70), ("2", "", 70)]
    assert page.by(STRAYS) == {"0": 1}


def test_a_pod_that_the_kubelet_does_not_name_is_not_charged(host):
    host.pod("train", 7)
    host.gpus(A100 | {"pid": 7})
    (host.root / "var/log/pods").rename(host.root / "var/log/elsewhere")
    page = host.once()
    assert (page.holders(), page.by(STRAYS), page.rows(CPU)) == ([], {"0": 1}, [])


def test_cpu_time_is_absent_without_accounting(host):
    host.use_v1()
    (host.root / f"sys/fs/cgroup/cpuacct{host.job(1)}/cpuacct.usage").unlink()
    host.job(2, cpu_s=4)
    assert host.once().by(CPU, "hpc_job") == {"2": 4}


def test_the_checkpoint_names_pods_that_have_no_process(either):
    for name in ("whole", "slice-a", "slice-b", "gke", "hami", "part"):
        either.pod(name)
    either.pod("finished", populated=False)
    either.gpus(*[A100] * 5, mig((3, "1g.10gb", {}), (4, "1g.10gb", {})))
    either.grants(
        ("whole", "init", {"0": ["GPU-n1-0"]}),
        ("whole", "main", {"0": ["GPU-n1-0"]}),
        ("slice-a", "main", {"-1": ["GPU-n1-1::0"]}),
        ("slice-b", "main", ["GPU-n1-1::3"]),
        ("gke", "main", {"0": ["nvidia2"]}),
        ("hami", "main", {"0": ["GPU-n1-3-7"]}),
        ("finished", "main", {"0": ["GPU-n1-4"]}),
        ("deleted", "main", {"0": ["GPU-n1-4"]}),
        ("part", "main", {"1": ["MIG-4-1"]}),
        folder="k",
    )
    page = either.once("--kubelet-folder", "/k")
    assert page.holders() == [(0, "whole"), (1, "slice-a"), (1, "slice-b"), (2, "gke"), (5, "part")]
    rows = page.rows("DCGM_FI_DEV_FB_USED", "pod", "container", "GPU_I_ID")
    assert {("whole", "main", "", 0), ("part", "main", "4", 0)} <= set(rows)
    assert 'container="",namespace="",pod=""' in page.text


@pytest.mark.parametrize("text", ["", '{"Data":{"PodDeviceEntries":[{"Pod', "[1]", "[" * 5000])
def test_a_damaged_checkpoint_leaves_the_processes(host, text):
    host.pod("train", 7)
    host.gpus(A100 | {"pid": 7}, A100)
    host.write("var/lib/kubelet/device-plugins/kubelet_internal_checkpoint", text)
    page = host.once()
    assert (page.holders(), 'pod=""' in page.text) == ([(0, "train")], False)


def test_a_list_of_devices_counts_only_where_it_names_gpus(host):
    host.use_v1()
    lists = {1: "c 195:255 rwm\nc 195:0 rwm\nc 1:1 rwm\n", 2: "a *:* rwm\n", 3: "c 195:* rwm\n", 4: "c 195:1 rwm\n"}
    for number, text in lists.items():
        host.write(f"sys/fs/cgroup/devices{host.job(number, populated=number != 4)}/devices.list", text)
    host.gpus(A100 | {"minor": 1}, A100 | {"minor": 0})
    assert host.once().holders() == [(1, "1")]


def test_a_job_keeps_its_gpu_between_processes_and_loses_it_at_its_end(either):
    either.job(1, 11)
    either.gpus(A100 | {"pid": 11})
    agent = either.start()
    agent.until(lambda page: page.holders())
    either.gpus(A100)
    assert agent.after(4).holders() == [(0, "1")]
    either.job(1, populated=False)
    agent.until(lambda page: page.up() and not page.holders())


def test_a_job_that_only_looked_gives_way_to_the_one_that_is_there(host):
    host.job(1, 11)
    host.job(2, 21)
    host.gpus(A100 | {"pid": 11})
    agent = host.start()
    agent.until(lambda page: page.holders())
    host.gpus(A100 | {"pid": 21})
    agent.until(lambda page: page.holders() == [(0, "2")])


def test_the_window_starts_anew_when_a_gpu_changes_hands(host):
    agent = host.start(window="10m")
    agent.after()
    first = host.job(1, 11)
    host.gpus(A100 | {"pid": 11, "util": 100})
    assert agent.until(lambda page: page.by(UTIL)["0"] > 80).holders() == [(0, "1")]
    host.gpus(A100)
    agent.after()
    host.end(first)
    assert agent.until(lambda page: not page.holders()).by(UTIL) == {"0": 0}


def test_a_driver_whose_list_of_processes_has_longer_entries(host):
    for number in (1, 2, 3):
        host.job(number, 10 + number)
    host.gpus(A100 | {"pid": [11, 12, 13]}, driver="535.54.03")
    page = host.once()
    assert (page.holders(), page.by(STRAYS)) == ([(0, "1"), (0, "2"), (0, "3")], {"0": 0})
