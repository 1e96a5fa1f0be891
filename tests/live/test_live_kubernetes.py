import base64
import json
import re
import subprocess

import pytest
from kube.control_plane import ControlPlane
from servers import program

from plans import ODD_ARGUMENTS, whole
from support import buckets, checkup, k8s_node, pod

GPU = "nvidia.com/gpu"
WANT = {"unmeasured": 6, "fragmented": 2, "down": 4}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """Three nodes of 4 GPUs, one of them cordoned, and enough pods that the GPU ones are on the second page."""
    pods = [pod(f"a{i}", {"cpu": "10m"}, namespace="default") for i in range(520)]
    pods += [pod(f"z-{on}", {GPU: "3"}, on, "default") for on in ("n1", "n2")]
    pods += [pod("z-waits", {GPU: "2"}, None, "default")]
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.api.create_all([k8s_node("n1"), k8s_node("n2"), k8s_node("n3", unschedulable=True), *pods])
        yield plane


def test_a_token_and_paged_lists(audit, plane):
    report = audit("--kubernetes", env={"KUBECONFIG": f"/absent:{plane.kubeconfig({'token': 'admin-token'})}"})
    assert buckets(report) == WANT
    assert [source["records"] for source in report["sources"]] == [3, 523]


def test_a_client_certificate_and_another_server_name(audit, plane):
    key = base64.b64encode((plane.folder / "client.key").read_bytes()).decode()
    path = plane.kubeconfig(
        {"client-certificate": "client.crt", "client-key-data": key}, **{"tls-server-name": "api.test"}
    )
    assert buckets(audit("--kubeconfig", path)) == WANT


def test_an_exec_plugin(audit, plane):
    script = 'case $KUBERNETES_EXEC_INFO in *ExecCredential*) printf \'{"status":{"token":"%s-token"}}\' "$WHO";; esac'
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", script],
        "env": [{"name": "WHO", "value": "admin"}],
    }
    assert buckets(audit("--kubeconfig", plane.kubeconfig({"exec": plugin}))) == WANT


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_kubectl_exports_agree(audit, plane, form):
    command = [
        program("kubectl"),
        "--kubeconfig",
        plane.kubeconfig({"token": "admin-token"}),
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
def test_refusals_are_named(audit, plane, token, server, cause):
    assert cause in audit.refusal("--kubeconfig", plane.kubeconfig({"token": token}, **server), status=1)


def expanded(word):
    """As the kubelet reads a command, where every variable is defined."""
    return re.sub(r"\$\$|\$\(\w+\)", lambda found: "$" if found[0] == "$$" else "value", word)


def test_a_job_of_two_nodes_is_created_as_it_is_printed(submit, plane):
    plan = submit.planned("--tokens", "1B", *whole(gpus=16))
    path = plane.kubeconfig({"token": "admin-token"})
    flags = [
        "--target",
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


def test_a_pod_that_is_saved_is_replaced_and_has_time_to_save(submit, plane):
    path = plane.kubeconfig({"token": "admin-token"})
    flags = ["--target", "kubernetes", "--image", "org/img:1", "--mount", "data:/data", "--kubeconfig", path, "--apply"]
    flags += ["--name", "saved", "--criu", "--checkpoint-dir", "images", "--workdir", "/data/run"]
    submit.printed(submit.planned("--tokens", "1B", *whole()), *flags, command=["python", "train.py"])
    kubectl = [program("kubectl"), "--kubeconfig", path]
    job = json.loads(subprocess.check_output([*kubectl, "get", "job/saved", "-o", "json"]))["spec"]
    subprocess.run([*kubectl, "delete", "job/saved", "--wait=false"], check=True)
    saved, disrupted = job["podFailurePolicy"]["rules"]
    assert (saved["action"], saved["onExitCodes"]["values"], job["podReplacementPolicy"]) == ("Ignore", [75], "Failed")
    assert (disrupted["action"], disrupted["onPodConditions"][0]["type"]) == ("Ignore", "DisruptionTarget")
    pod = job["template"]["spec"]
    (container,) = pod["containers"]
    assert container["command"] == ["unidle", "run", "--criu", "--checkpoint-dir=images", "--", "python", "train.py"]
    assert (pod["terminationGracePeriodSeconds"], job["backoffLimit"]) == (330, 0)
    assert "SYS_ADMIN" in container["securityContext"]["capabilities"]["add"]


def test_doctor_tells_what_each_user_may_do(audit, plane):
    def examine(token):
        return checkup(audit, "--kubeconfig", plane.kubeconfig({"token": token}))

    admin, plain = examine("admin-token"), examine("plain-token")
    assert admin["kubernetes_gpus"] == "ok: 3 of 3 nodes offer GPUs through a device plugin"
    assert (admin["kubernetes"][:7], admin["kubernetes_acting"][:3]) == ("ok: v1.", "ok:")
    assert plain["kubernetes_reading"] == "missing: you may not list nodes, list pods, watch pods"
    assert examine("wrong")["kubernetes"].startswith("broken")
