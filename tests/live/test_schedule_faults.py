"""Two replicas under churn, through one fault after another. UNIDLE_FAULT_SEEDS="2 3 4" tries other seeds."""

import os
import signal
import threading

import pytest
from kube.churn import Churn
from kube.history import History
from kube.objects import GPU, members, pod

SEEDS = os.environ.get("UNIDLE_FAULT_SEEDS", "1").split()


class Replicas:
    def __init__(self, cluster):
        self.cluster = cluster
        self.proxies = {}
        self.add()
        self.add()

    def add(self):
        proxy = self.cluster.proxy()
        scheduler = self.cluster.launch("--lease-duration", "3s", "--gang-timeout", "2s", kubeconfig=proxy.kubeconfig)
        self.proxies[scheduler] = proxy
        scheduler.wait_until_ready()

    def leader(self):
        return next((each for each in self.proxies if each.metric("leader") and each.get("/readyz")[0] == 200), None)

    def catch_binding_a_gang(self, churn):
        """Lets one binding of a new gang through and loses the rest. Returns the gang and the replica that sent them."""
        gang = churn.submit(size=4, gpus=2, cpu=1, priority="high")
        first, senders = threading.Lock(), []

        def spoil(request, sender):
            if not request.binds().startswith(f"{gang}-"):
                return
            if first.acquire(blocking=False):
                request.forward()[0].read()
            senders.append(sender)
            request.drop()

        for scheduler, proxy in self.proxies.items():
            proxy.fault = lambda request, sender=scheduler: spoil(request, sender)
        churn.until(lambda: len(senders) > 1 and churn.placed(gang), "the binding of a gang", calm=True)
        return gang, senders[-1]

    def mend(self):
        for proxy in self.proxies.values():
            proxy.mend()


def kill_the_leader_inside_a_gang(replicas, churn):
    gang, leader = replicas.catch_binding_a_gang(churn)
    leader.kill()
    churn.look()
    assert churn.placed(gang) == 1
    del replicas.proxies[leader]
    replicas.mend()
    replicas.add()
    churn.until(lambda: churn.placed(gang) == 4, "the mending of the gang", calm=True)


def freeze_the_leader_past_its_lease(replicas, churn):
    _, leader = replicas.catch_binding_a_gang(churn)
    leader.process.send_signal(signal.SIGSTOP)
    stale = replicas.proxies[leader]
    [successor] = [proxy for proxy in replicas.proxies.values() if proxy is not stale]
    try:
        successor.mend()
        before = len(successor.bindings())
        churn.until(lambda: len(successor.bindings()) > before + 5, "the other replica's taking over")
        stale.mend()
        written = len(stale.writes())
    finally:
        leader.process.send_signal(signal.SIGCONT)
    leader.shows(0, "leader")
    churn.run(20)
    assert stale.writes()[written:] == []


def restart_the_api_server(replicas, churn):
    for _ in range(4):
        churn.change_workloads()
    churn.tend()
    replicas.cluster.plane.stop_api_server()
    replicas.cluster.plane.start_api_server()


def expire_the_watches(replicas, churn):
    """Each has missed some changes by then."""
    leader = churn.until(replicas.leader, "a replica's leading")
    relists = leader.metric("relists_total")
    watches = [watch for proxy in replicas.proxies.values() for watch in proxy.open_watches()]
    for watch in watches:
        watch.is_muted = True
    churn.run(15)
    for watch in watches:
        watch.expire()
    churn.until(lambda: leader.metric("relists_total") > relists, "a new list")


FAULTS = (kill_the_leader_inside_a_gang, freeze_the_leader_past_its_lease, restart_the_api_server, expire_the_watches)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_fault_overfills_a_node_or_leaves_a_gang_short_or_a_pod_behind(cluster, seed):
    with History(cluster.api) as history:
        churn, replicas = Churn(cluster, seed), Replicas(cluster)
        faults = churn.random.sample(FAULTS, len(FAULTS))
        churn.run(40)
        for fault in faults:
            print(fault.__name__)
            fault(replicas, churn)
            churn.until(replicas.leader, "a replica's leading")
            churn.run(20)
        churn.settle()

        # With nothing left that room could be kept for, all that fits has to start.
        while any(waiting := churn.waiting()):
            for name in waiting[1]:
                churn.end(name)
            churn.settle()

        # Room that the scheduler has lost track of would show only when it is asked for.
        fillers = members("filler", int(sum(room[GPU] for room in churn.rooms(churn.pods))))
        cluster.add([pod(name, priorityClassName="low") for name in fillers])
        cluster.all_bound(fillers)

        # An API server that is starting denies rights for a moment, so only writes are held to the chart's.
        assert [each for proxy in replicas.proxies.values() for each in proxy.writes() if each.status == 403] == []
        assert [scheduler.stop() for scheduler in replicas.proxies] == [0, 0]

    assert history.overfillings(churn.every_node) == []
    assert len(history.bound()) > 50
    assert any(each.path.endswith("/eviction") for proxy in replicas.proxies.values() for each in proxy.writes())
