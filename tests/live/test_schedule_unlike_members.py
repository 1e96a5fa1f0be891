"""Gangs whose pods differ, or share something."""

import pytest
from kube.objects import HOST, foreign, gang, members, node, pod, pods_of, thing
from kube.scheduler import until
from kube.storage import add_available, mounts, storage_class, volume, volume_claim


@pytest.mark.parametrize("tied", ["n1", "n2"])
def test_the_member_with_fewest_choices_gets_its_node(cluster, tied):
    cluster.add(node("n1"), node("n2"), gang("g", 2, 8)[0], gang("g", 2, 4, nodeSelector={HOST: tied})[1])
    cluster.start()
    assert cluster.bound("g-1") == tied


def test_members_can_share_a_volume_that_is_not_bound_yet(cluster):
    cluster.add(node("n1"), storage_class("local", "kubernetes.io/no-provisioner"))
    add_available(cluster.api, volume("disk", of="local", mode="ReadWriteMany"))
    cluster.add(volume_claim("data", of="local", mode="ReadWriteMany"), gang("g", 2, volumes=mounts("data")))
    cluster.start()
    until(lambda: cluster.api.get("PersistentVolume", "disk")["spec"].get("claimRef"), "the volume's choice")
    cluster.api.patch("PersistentVolumeClaim", "data", {"spec": {"volumeName": "disk"}})
    cluster.all_bound(members("g", 2))


def test_a_launcher_does_not_stand_in_for_a_worker(cluster):
    roles = {"Launcher": {"replicas": 1}, "Worker": {"replicas": 2}}
    owner = cluster.add(node("n1"), thing("MPIJob", "m", spec={"mpiReplicaSpecs": roles}))
    cluster.add(pod("m-launcher", 0, owner=owner), pods_of(owner, 1))
    cluster.start()
    cluster.waits("m-0", "GangIncomplete")


def test_a_role_of_another_scheduler_is_not_waited_for(cluster):
    roles = {"Master": {"replicas": 1}, "Worker": {"replicas": 2, "template": {"spec": {"schedulerName": "unidle"}}}}
    owner = cluster.add(node("n1", 16), thing("PyTorchJob", "t", spec={"pytorchReplicaSpecs": roles}))
    cluster.add(foreign("master", 0, on="n1", owner=owner), pods_of(owner, 2))
    cluster.start()
    cluster.all_bound(members("t", 2))


def test_an_elastic_job_starts_on_its_least_replicas(cluster):
    spec = {"elasticPolicy": {"minReplicas": 2}, "pytorchReplicaSpecs": {"Worker": {"replicas": 3}}}
    cluster.add(pods_of(cluster.add(node("n1", 16), thing("PyTorchJob", "t", spec=spec)), 3))
    cluster.start()
    cluster.all_bound(members("t", 2))
