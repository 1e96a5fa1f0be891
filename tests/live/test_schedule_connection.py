import json
import os
import signal
import subprocess

import pytest
from kube import chart
from kube.objects import HOME, foreign, members, node, pod, queues, thing
from kube.scheduler import Scheduler, until

from support import unavailable


@pytest.fixture
def proxy(cluster):
    return cluster.proxy()


def lease(cluster):
    return cluster.api.get("Lease", f"{HOME}/unidle")


def usage(cluster):
    note = lease(cluster)["metadata"].get("annotations", {}).get("unidle/usage", "{}")
    return json.loads(note).get("mean_gpus", {})


def pod_watch(proxy):
    return until(lambda: proxy.open_watches("Pod"), "a watch of the pods")[-1]


def test_only_the_leader_writes(cluster, proxy):
    cluster.add(node("n1"))
    leader = cluster.start()
    standby = cluster.launch(kubeconfig=proxy.kubeconfig)
    standby.wait_until_ready()
    cluster.add([pod(name) for name in members("p", 8)], pod("extra"))
    assert cluster.outcomes([*members("p", 8), "extra"]) == {"bound": 8, "Unschedulable": 1}
    leader.shows(8, "bindings_total")
    assert (standby.metric("leader"), {each.method for each in proxy.requests}) == (0, {"GET"})


# After SIGTERM the Lease outlasts the test's patience, unless it is given up.
@pytest.mark.parametrize(("how", "duration"), [(signal.SIGTERM, "60s"), (signal.SIGKILL, "2s")], ids=["TERM", "KILL"])
def test_a_standby_takes_over_and_knows_what_the_leader_bound(cluster, how, duration):
    cluster.add(node("n1"), node("n2"))
    leader = cluster.start("--lease-duration", duration)
    standby = cluster.launch("--lease-duration", "3s")
    standby.wait_until_ready()
    cluster.add(pod("before", 8))
    cluster.bound("before")
    first = lease(cluster)["spec"]
    leader.stop(how)
    cluster.add(pod("after", 8))
    assert cluster.bound("after") != cluster.bound("before")
    second = lease(cluster)["spec"]
    assert second["holderIdentity"] != first["holderIdentity"]
    assert second["leaseTransitions"] == first["leaseTransitions"] + 1


def test_a_leader_that_cannot_renew_stops_binding_until_it_can(cluster, proxy):
    cluster.add(node("n1"))
    scheduler = cluster.start("--lease-duration", "6s", kubeconfig=proxy.kubeconfig)
    proxy.fault = lambda request: request.is_for_the_lease() and request.drop()
    scheduler.shows(0, "leader")
    cluster.add(pod("a"))
    asked = len(proxy.requests)
    until(lambda: len(proxy.requests) > asked + 2, "further attempts at the Lease")
    assert proxy.writes() == []
    proxy.mend()
    cluster.bound("a")


def test_the_queues_past_usage_survives_a_change_of_leader(cluster):
    flags = ["--half-life", "1m", "--lease-duration", "3s", "--preempt", "no"]
    cluster.add(node("n1"), queues(speech="weight=1", vision="weight=1"), pod("speech/past", 8, on="n1"))
    leader = cluster.start(*flags)
    until(lambda: usage(cluster).get("speech", 0) > 0.1, "a note of the usage")
    assert leader.stop() == 0
    left = usage(cluster)["speech"]
    cluster.kubelet.remove("speech/past")
    # With equal pasts, the first by name and by age would win.
    cluster.add(pod("speech/a", 8), pod("vision/b", 8))
    cluster.start(*flags)
    cluster.bound("vision/b")
    until(lambda: usage(cluster).get("speech") != left, "the new leader's note")
    assert left / 2 < usage(cluster)["speech"] < left


def test_long_lists_are_read_in_pages_and_begun_again_if_one_expires(cluster, proxy):
    def expire_a_page(request):
        if request.lists("Pod") and "continue" in request.query:
            proxy.mend()
            request.refuse(410, "The provided continue parameter is too old")

    # Lists are in order of name, so the one free node, and the pod that is to take it, are on the last pages.
    nodes = members("n", 510)
    cluster.api.create_all([*(node(name, 1) for name in nodes), *(foreign(f"on-{name}", on=name) for name in nodes)])
    cluster.add(node("vacant", 1), pod("waiting"))
    proxy.fault = expire_a_page
    scheduler = cluster.start(kubeconfig=proxy.kubeconfig)
    assert cluster.bound("waiting") == "vacant"
    scheduler.shows(511, "gpus", state="allocated")
    for kind, statuses in {"Node": [200], "Pod": [410, 200]}.items():
        assert [each.status for each in proxy.requests if each.lists(kind) and "continue" in each.query] == statuses


def test_a_watch_that_is_cut_resumes_where_it_was(cluster, proxy):
    cluster.add(node("n1"), pod("old", 8, on="n1"))
    scheduler = cluster.start(kubeconfig=proxy.kubeconfig)
    watch = pod_watch(proxy)
    watch.is_muted = True
    cluster.kubelet.remove("old")
    cluster.add(pod("new", 8))
    watch.cut()
    assert cluster.bound("new") == "n1"
    assert (scheduler.metric("relists_total"), sum(each.lists("Pod") for each in proxy.requests)) == (0, 1)


def test_a_quiet_watch_resumes_from_its_last_bookmark(cluster, proxy):
    def versions():
        return [int(each.query["resourceVersion"]) for each in proxy.requests if each.watches("ConfigMap", HOME)]

    # The API server sends a bookmark two seconds before a watch runs out.
    proxy.fault = lambda request: request.watches("ConfigMap", HOME) and request.query.update(timeoutSeconds=3)
    scheduler = cluster.start(kubeconfig=proxy.kubeconfig)
    unseen = int(cluster.add(thing("ConfigMap", f"{HOME}/other"))["metadata"]["resourceVersion"])
    until(lambda: versions()[-1] >= unseen, "a watch from the bookmark")
    assert scheduler.metric("relists_total") == 0


@pytest.mark.parametrize("told", ["in the watch", "on resuming"])
def test_after_a_410_a_new_list_shows_what_was_deleted_meanwhile(cluster, proxy, told):
    def refuse_to_resume(request):
        if request.query.get("resourceVersion") and request.path in stale:
            stale.remove(request.path)
            request.refuse(410, "too old resource version")

    cluster.add(node("n1"), node("gone", 4), pod("old", 8, on="n1"))
    scheduler = cluster.start(kubeconfig=proxy.kubeconfig)
    watches = proxy.open_watches("Pod") + proxy.open_watches("Node")
    stale = {watch.path for watch in watches}
    for watch in watches:
        watch.is_muted = True
    cluster.kubelet.remove("old")
    cluster.api.delete("Node", "gone")
    cluster.add(pod("new", 8))
    if told == "on resuming":
        proxy.fault = refuse_to_resume
    for watch in watches:
        watch.cut() if told == "on resuming" else watch.expire()
    assert cluster.bound("new") == "n1"
    scheduler.shows(2, "relists_total")
    scheduler.shows(0, "gpus", state="free")


def test_nothing_is_bound_while_a_watch_is_down(cluster, proxy):
    cluster.add(node("n1"))
    scheduler = cluster.start(kubeconfig=proxy.kubeconfig)
    proxy.fault = lambda request: request.watches("Node") and request.refuse(503, "not now")
    proxy.open_watches("Node")[0].cut()
    until(lambda: scheduler.get("/readyz")[0] != 200, "the loss of readiness")
    cluster.api.delete("Node", "n1")
    cluster.add(node("n2"), pod("a"))
    refused = scheduler.metric("api_errors_total", code=503)
    until(lambda: scheduler.metric("api_errors_total", code=503) > refused + 1, "further attempts at the watch")
    assert proxy.writes() == []
    proxy.mend()
    cluster.bound("a")


def test_a_429_pauses_writes_for_the_time_that_the_server_asks(cluster, proxy):
    def throttle(request):
        if request.binds():
            proxy.mend()
            request.refuse(429, "Too many requests, please try again later.", retry_after=2)

    cluster.add(node("n1"), pod("a"))
    proxy.fault = throttle
    scheduler = cluster.start(kubeconfig=proxy.kubeconfig)
    scheduler.shows(1, "api_errors_total", code=429)
    cluster.add(pod("b"))
    cluster.all_bound(["a", "b"])
    refused, following = proxy.writes()[:2]
    assert refused.status == 429
    assert following.time - refused.time >= 2


@pytest.mark.parametrize("lands", [True, False], ids=["answer lost", "request lost"])
def test_a_binding_with_no_answer_keeps_its_room_and_is_sent_again(cluster, proxy, lands):
    def lose(request):
        if request.binds() == "a":
            watch.is_muted = True
            if lands:
                request.forward()[0].read()
            request.drop()

    cluster.add(node("n1"), pod("rival", 8, priorityClassName="polite", nodeSelector={"open": "yes"}))
    scheduler = cluster.start(kubeconfig=proxy.kubeconfig)
    proxy.fault = lose
    watch = pod_watch(proxy)
    cluster.waits("rival")
    cluster.add(pod("a", 8))
    until(proxy.bindings, "a binding")
    # The scheduler hears of this, and of no change to a pod.
    cluster.api.patch("Node", "n1", {"metadata": {"labels": {"open": "yes"}}})
    sent = scheduler.metric("api_errors_total", code=0)
    until(lambda: scheduler.metric("api_errors_total", code=0) > sent + 1, "further attempts")
    proxy.mend()
    watch.cut()
    assert cluster.bound("a") == "n1"
    scheduler.shows(1, "bindings_total")
    assert {each.binds() for each in proxy.bindings()} == {"a"}


def test_a_token_file_is_read_again_when_its_token_is_refused(cluster, proxy, tmp_path):
    old, new = chart.new_token(cluster.api), chart.new_token(cluster.api)
    file = tmp_path / "token"
    file.write_text(old)
    cluster.add(node("n1"))
    cluster.start(kubeconfig=cluster.plane.kubeconfig({"tokenFile": str(file)}, server=proxy.url))
    file.write_text(new + "\n")
    proxy.fault = lambda request: request.token == old and request.refuse(401, "Unauthorized")
    cluster.add(pod("a"))
    cluster.bound("a")
    assert proxy.bindings()[-1].token == new != old


def test_in_a_pod_it_uses_the_service_account(cluster, tmp_path):
    isolate = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*isolate, "mount", "-t", "tmpfs", "none", "/var/run"], check=False).returncode != 0:
        unavailable("this machine does not allow private namespaces")
    account = tmp_path / "secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True)
    (account / "token").write_text(cluster.token())
    (account / "ca.crt").write_text(cluster.plane.ca.read_text())
    (account / "namespace").write_text(HOME)
    mount = 'mount -t tmpfs none /var/run && cp -r "$HOME/secrets" /var/run && exec "$@"'
    service = ["KUBERNETES_SERVICE_HOST=127.0.0.1", f"KUBERNETES_SERVICE_PORT={cluster.plane.port}"]
    wrapper = ["env", "-u", "KUBECONFIG", f"HOME={tmp_path}", *service, *isolate, "sh", "-c", mount, "sh"]
    cluster.schedulers.append(Scheduler(tmp_path / "in-pod", "--home-namespace", HOME, wrapper=wrapper))
    cluster.add(node("n1"), pod("a"))
    assert cluster.bound("a") == "n1"


def test_wrong_credentials_end_it_with_an_error_that_says_what_is_wrong(cluster):
    plane = cluster.plane
    kubeconfigs = {
        "answered 401: Unauthorized": plane.kubeconfig({"token": "wrong-token"}),
        "the Helm chart's roles list the rights": plane.kubeconfig({"token": "plain-token"}),
        "certificate": plane.kubeconfig(**{"certificate-authority": "client.crt"}),
    }
    # Each tries for a while before it gives up, so they run side by side.
    schedulers = {words: cluster.launch(kubeconfig=kubeconfig) for words, kubeconfig in kubeconfigs.items()}
    for words, scheduler in schedulers.items():
        assert scheduler.wait() == 1
        log = scheduler.log.read_text()
        assert words in log.splitlines()[-1]
        assert plane.url in log.splitlines()[-1]
        assert "-token" not in log
