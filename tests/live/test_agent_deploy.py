"""The agent's Helm chart against kube-apiserver, and its systemd unit."""

import shutil
import subprocess

import yaml
from servers import program

from agents import A100, Agent
from support import ROOT, UNIDLE

VALUES = """
gpuOperator: false
nodeSelector: {pool: 7}
kubeletFolder: /var/snap/kubelet
port: 9500
extraArgs: [--interval=0.2s]
podMonitor: {enabled: true, labels: {release: metrics}}
"""


def render(values=""):
    command = [program("helm"), "template", "agent", ROOT / "deploy/helm/unidle-agent", "--namespace", "kube-system"]
    options = ["--set", "image.repository=example/unidle", "--values", "-", "--kubeconfig", "/dev/null"]
    result = subprocess.run([*command, *options], input=values, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return {item["kind"]: item for item in yaml.safe_load_all(result.stdout) if item}


def test_the_api_server_takes_the_daemonset(cluster):
    path = "/apis/apps/v1/namespaces/kube-system/daemonsets?dryRun=All&fieldValidation=Strict"
    usual, changed = (cluster.api.call("POST", path, render(values)["DaemonSet"]) for values in ("", VALUES))
    assert usual["spec"]["template"]["spec"]["nodeSelector"]["nvidia.com/gpu.deploy.device-plugin"] == "true"
    assert changed["spec"]["template"]["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "7"}
    monitor = render(VALUES)["PodMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"] == changed["spec"]["template"]["metadata"]["labels"]


def test_the_daemonsets_flags_and_mounts_are_enough_to_name_a_pod(host):
    host.pod("train", 7)
    host.pod("notebook")
    host.gpus(A100 | {"pid": 7}, A100)
    host.grants(("notebook", "main", ["GPU-n1-1"]), folder="var/snap/kubelet")
    spec = render(VALUES)["DaemonSet"]["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    volumes = {volume["name"]: volume["hostPath"]["path"] for volume in spec["volumes"]}
    for mount in container["volumeMounts"]:
        place = host.folder / mount["mountPath"].lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(host.root / volumes[mount["name"]].lstrip("/"))
    here = {"--hostname=$(NODE_NAME)": "--hostname=n1", "--root=/host": "--root=host"}
    words = ["--listen=0" if word.startswith("--listen") else here.get(word, word) for word in container["args"]]
    with (host.folder / "log").open("w") as log:
        process = subprocess.Popen([UNIDLE, *words], cwd=host.folder, env=host.env, stderr=log)
    host.callback(process.wait)
    host.callback(process.kill)
    assert Agent(process, host.folder / "log").after().holders() == [(0, "train"), (1, "notebook")]


def test_systemd_takes_the_unit(tmp_path):
    text = (ROOT / "deploy/systemd/unidle-agent.service").read_text()
    (tmp_path / "unidle-agent.service").write_text(text.replace("/usr/local/bin/unidle", shutil.which("true")))
    command = [program("systemd-analyze"), "verify", tmp_path / "unidle-agent.service"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "unidle-agent" in result.stderr) == (0, False), result.stderr
