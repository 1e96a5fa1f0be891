"""The agent, Prometheus, the dashboard and reclaim together, on real Slurm and on a real API server. NVML is fake."""

import json

from browsers import Tab, chromium
from kube.objects import foreign, node, pod
from reclaiming import RECLAIMED, WARNED, Reclaimer, local, prometheus
from servers import wait_for

from agents import H100, uid_of
from serving import Server
from support import near

QUICK = ["--every", "1s", "--step", "1s", "--from", "1m"]


def rows(server):
    reply = server.ask("jobs")
    return {row["id"]: row for row in reply.json["jobs"]} if reply.status == 200 else {}


def see_the_waste(server, profile, busy, idle):
    """The idle job is in the table with no kernel time, and the overview has its time as not working."""

    def is_measured():
        found = rows(server)
        return [found.get(job, {}).get("kernel_percent") for job in (busy, idle)] == [near(90, 15), 0]

    wait_for(is_measured, "the collection of both jobs' use", every=0.5)
    with chromium(profile) as browser:
        tab = Tab(browser).open(server.url)
        assert float(tab.tiles()["Held by jobs, not working"].rstrip("%")) > 0
        tab.click("Jobs")
        assert {busy, idle} <= set(tab.jobs())
        tiles = tab.click(idle, ".jobs").tiles()
        assert tiles["Doing work"] == "0%"


def stays_while_the_agent_is_away(reclaimer, job):
    """It has been warned, and its grace is long over, when the telemetry is found stale."""
    reclaimer.rules["max_gap"] = "2s"
    reclaimer.until({job: "no_telemetry"})
    for _ in range(3):
        reclaimer.apply()
    assert reclaimer.steps(job) == [*WARNED, "withdrawn"]
    reclaimer.rules["max_gap"] = "15s"


def test_on_slurm(slurm_with_cgroups, tmp_path):
    site = slurm_with_cgroups

    def states():
        return dict(line.split() for line in site("squeue -h -o '%i %T'").splitlines())

    with site.network(), site.agent("gpu2", port=9410) as agent, site.prometheus(agent) as url:
        busy, idle, waiting = (site.submit(f"use-gpu {use}", "-w gpu2 --gres=gpu:2 -t 60") for use in (90, 0, 90))
        before = {busy: "RUNNING", idle: "RUNNING", waiting: "PENDING"}
        wait_for(lambda: states() == before, "the start of two jobs")
        reclaimer = Reclaimer(site, site.folder, "--slurm", "--prometheus", url)
        reclaimer.rules["only_when_waiting"] = True
        with site.daemon("unidle", "serve", "--slurm", "--prometheus", url, "--listen", 0, *QUICK) as process:
            server = Server(process, process.log, None)
            see_the_waste(server, tmp_path, busy, idle)
            assert reclaimer.until({idle: "warn"})[busy]["reason"] == "busy"
            assert not reclaimer.journal.exists()

            reclaimer.until({idle: "warn"}, "--apply")
            assert "unidle" in site(f"squeue -h -j {idle} -o %k")
            agent.process.stop()
            stays_while_the_agent_is_away(reclaimer, idle)
            assert states() == before

            with site.agent("gpu2", port=9410):
                reclaimer.reclaim(idle)
                wait_for(lambda: states() == {busy: "RUNNING", waiting: "RUNNING"}, "the waiting job's start")
                wait_for(lambda: rows(server).get(waiting, {}).get("kernel_percent"), "its work", every=0.5)
            assert (reclaimer.touched(), reclaimer.steps(idle)) == ({idle}, [*WARNED, "withdrawn", *RECLAIMED])
            assert reclaimer.history()["won_back"]["estimated_gpu_hours"] > 0
            assert (rows(server)[idle]["outcome"], rows(server)[idle]["gpu_hours"]["working"]) == ("cancelled", 0)


def start_on_the_node(host, cluster, name, pid):
    """As a kubelet would: a cgroup and log folders under the pod's own uid."""
    uid = cluster.pod(name)["metadata"]["uid"]
    host.pod(name, pid, layout=f"/kubepods/burstable/pod{uid}/{{id}}")
    logs = host.root / "var/log/pods"
    (logs / f"team_{name}_{uid_of(name)}").rename(logs / f"default_{name}_{uid}")
    for log in (host.root / "var/log/containers").glob(f"{name}_team_*"):
        log.rename(log.with_name(log.name.replace("_team_", "_default_")))
    cluster.kubelet.run(name)


def test_on_kubernetes(cluster, host, serve, tmp_path):
    """The kubelet is played, and unidle's own scheduler places the pod that waits."""
    busy, idle = "default/busy", "default/idle"
    cluster.add(node("n1", 2), foreign("busy", on="n1"), foreign("idle", on="n1"), pod("waiting"))
    for name, pid in (("busy", 100), ("idle", 200)):
        start_on_the_node(host, cluster, name, pid)
    host.gpus(H100 | {"util": 90, "gpm1": 90, "pid": 100}, H100 | {"util": 0, "pid": 200})
    cluster.start()
    cluster.waits("waiting")
    agent = host.start(window="1s")
    port = int(agent.address.split(":")[1])
    with prometheus(local, tmp_path, port) as url:
        sources = ["--kubeconfig", cluster.plane.kubeconfig(), "--prometheus", url]
        server = serve.start(*sources, *QUICK)
        see_the_waste(server, tmp_path / "profile", busy, idle)
        reclaimer = Reclaimer(local, tmp_path, "--kubernetes", *sources)
        reclaimer.rules["only_when_waiting"] = True
        assert reclaimer.until({idle: "warn"})[busy]["reason"] == "busy"

        reclaimer.until({idle: "warn"}, "--apply")
        assert [event for event in cluster.api.list("Event") if "idle" in json.dumps(event["involvedObject"])]
        agent.stop()
        stays_while_the_agent_is_away(reclaimer, idle)
        assert cluster.terminating() == set()

        host.start(window="1s", listen=port)
        reclaimer.reclaim(idle)
        assert cluster.victims_of("waiting") == {"idle"}
        assert (reclaimer.touched(), reclaimer.steps(idle)) == ({idle}, [*WARNED, "withdrawn", *RECLAIMED])
        wait_for(lambda: rows(server)[idle]["outcome"] == "interrupted", "the record of the deleted pod", every=0.5)
        assert (rows(server)[busy]["outcome"], rows(server)[idle]["gpu_hours"]["working"]) == ("running", 0)
