import base64
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from servers import certificate, free_port, program, request, running, wait_for

from plans import ODD_ARGUMENTS, whole
from support import buckets, k8s_node, pod

GPU = "nvidia.com/gpu"
WANT = {"unmeasured": 6, "fragmented": 2, "down": 4}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Three nodes of 4 GPUs, one of them cordoned, and enough pods that the GPU ones are on the second page."""
    folder = tmp_path_factory.mktemp("kubernetes")
    server_crt, server_key = certificate(folder, "server", "/CN=api")
    client_crt, _ = certificate(folder, "client", "/CN=operator/O=system:masters")
    (folder / "tokens.csv").write_text("admin-token,admin,1,system:masters\nplain-token,guest,2\n")
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    url = f"https://127.0.0.1:{port}"
    etcd_options = f"""--data-dir etcd --unsafe-no-fsync --listen-client-urls {etcd} --advertise-client-urls {etcd}
        --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"""
    api_options = f"""--etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
        --endpoint-reconciler-type none --tls-cert-file {server_crt} --tls-private-key-file {server_key} --client-ca-file {client_crt}
        --token-auth-file tokens.csv --authorization-mode RBAC --service-account-key-file {server_key}
        --service-account-signing-key-file {server_key} --service-account-issuer {url} --service-cluster-ip-range 10.96.0.0/24
        --disable-admission-plugins ServiceAccount,TaintNodesByCondition"""

    def call(path, body=None):
        headers = {"Authorization": "Bearer admin-token", "Content-Type": "application/json"}
        return request(url + path, server_crt, data=body and json.dumps(body).encode(), headers=headers)

    with (
        running(folder, program("etcd"), *etcd_options.split()),
        running(folder, program("kube-apiserver"), *api_options.split()),
    ):
        wait_for(lambda: call("/readyz") and call("/api/v1/namespaces/default"), "kube-apiserver's start")
        for node in (k8s_node("n1"), k8s_node("n2"), k8s_node("n3", unschedulable=True)):
            call("/api/v1/nodes", node)
        pods = [pod(f"a{i}", {"cpu": "10m"}, namespace="default") for i in range(520)]
        pods += [pod(f"z-{on}", {GPU: "3"}, on, "default") for on in ("n1", "n2")] + [
            pod("z-waits", {GPU: "2"}, None, "default")
        ]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda body: call("/api/v1/namespaces/default/pods", body), pods))
        yield SimpleNamespace(url=url, folder=folder)


def kubeconfig(cluster, user, **server):
    server = {"server": cluster.url, "certificate-authority": "server.crt"} | server
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": server}],
        "users": [{"name": "u", "user": user}],
    }
    path = cluster.folder / "kubeconfig"
    path.write_text(json.dumps(config))
    return path


def test_a_token_and_paged_lists(audit, cluster):
    report = audit("--kubernetes", env={"KUBECONFIG": f"/absent:{kubeconfig(cluster, {'token': 'admin-token'})}"})
    assert buckets(report) == WANT
    assert [source["records"] for source in report["sources"]] == [3, 523]


def test_a_client_certificate_and_another_server_name(audit, cluster):
    key = base64.b64encode((cluster.folder / "client.key").read_bytes()).decode()
    path = kubeconfig(
        cluster, {"client-certificate": "client.crt", "client-key-data": key}, **{"tls-server-name": "api.test"}
    )
    assert buckets(audit("--kubeconfig", path)) == WANT


def test_an_exec_plugin(audit, cluster):
    script = 'case $KUBERNETES_EXEC_INFO in *ExecCredential*) printf \'{"status":{"token":"%s-token"}}\' "$WHO";; esac'
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", script],
        "env": [{"name": "WHO", "value": "admin"}],
    }
    assert buckets(audit("--kubeconfig", kubeconfig(cluster, {"exec": plugin}))) == WANT


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_kubectl_exports_agree(audit, cluster, form):
    command = [
        program("kubectl"),
        "--kubeconfig",
        kubeconfig(cluster, {"token": "admin-token"}),
        "--cache-dir",
        audit.folder,
        "get",
        "nodes,pods",
        "-A",
        "-o",
        form,
    ]
    assert buckets(audit(subprocess.run(command, capture_output=True, check=True).stdout)) == WANT


@pytest.mark.parametrize(
    ("token", "server", "cause"),
    [
        ("wrong", {}, "answered 401"),
        ("plain-token", {}, "needs to list nodes and pods"),
        ("admin-token", {"certificate-authority": "client.crt"}, "certificate"),
    ],
)
def test_refusals_are_named(audit, cluster, token, server, cause):
    assert cause in audit.refusal("--kubeconfig", kubeconfig(cluster, {"token": token}, **server), status=1)


def expanded(word):
    """As the kubelet reads a command, where every variable is defined."""
    return re.sub(r"\$\$|\$\(\w+\)", lambda found: "$" if found[0] == "$$" else "value", word)


def test_a_job_of_two_nodes_is_created_as_it_is_printed(submit, cluster):
    plan = submit.planned("--tokens", "1B", *whole(gpus=16))
    path = kubeconfig(cluster, {"token": "admin-token"})
    flags = [
        "--to",
        "kubernetes",
        "--image",
        "org/img:1",
        "--mount",
        "data:/data:ro",
        "--mount",
        "/scratch",
        "--launcher",
        "none",
    ]
    flags += ["--account", "trainer", "--queue", "team", "--env", "ODD=$(NNODES)", "--kubeconfig", path]

    def kubectl(*words, stdin=None):
        return subprocess.check_output([program("kubectl"), "--kubeconfig", path, *words], input=stdin, text=True)

    assert "default/direct" in submit.printed(
        plan, *flags, "--name", "direct", "--apply", command=["echo", *ODD_ARGUMENTS]
    )
    kubectl(
        "create", "-f", "-", stdin=submit.printed(plan, *flags, "--name", "printed", command=["echo", *ODD_ARGUMENTS])
    )
    for name in ("printed", "direct"):
        job, service = json.loads(kubectl("get", f"job/{name}", f"service/{name}", "-o", "json"))["items"]
        template = job["spec"]["template"]
        (container,) = template["spec"]["containers"]
        variables = {variable["name"]: variable.get("value") for variable in container["env"]}
        assert [job["spec"][key] for key in ("completionMode", "completions", "parallelism")] == ["Indexed", 2, 2]
        assert list(map(expanded, container["command"])) == ["echo", *ODD_ARGUMENTS]
        assert (expanded(variables["ODD"]), container["resources"]["limits"][GPU]) == ("$(NNODES)", "8")
        assert variables["MASTER_ADDR"] == f"{name}-0.{template['spec']['subdomain']}"
        assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()
    assert service["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]

    # A name that is taken, and a kind of object that this cluster lacks.
    for more, said in [
        (["--name", "direct"], "already exists"),
        (["--name", "gang", "--pod-group", "coscheduling"], "404"),
    ]:
        assert said in submit.refusal(plan, *flags, *more, "--apply", "--", "true", status=1)
    assert kubectl("get", "jobs", "-o", "name").split() == ["job.batch/direct", "job.batch/printed"]
