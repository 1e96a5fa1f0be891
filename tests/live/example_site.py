"""A place where the manual's commands can run as they are written.

Slurm, Prometheus and Kubernetes share a network of their own that has only loopback, so `localhost:9090` and
`0.0.0.0:9410` need no change. Each command gets a new copy of a folder that has the files which the examples name.
"""

import contextlib
import json
import shutil
import time

from gpu_cluster import GpuCluster
from imaging import CRIU
from kube import objects
from kube.control_plane import ControlPlane
from servers import TOOLS, certificate, program

from agents import H100, nvml_text
from examples import blocks_of
from plans import SMALL
from support import ROOT, T0, UNIDLE, job, node, sacct, series
from traces import LOADER, Trace, work

TOKEN = "examples-0123456789"
# Only a command that looks inside PyTorch pays for its import.
TRAIN = """\
import os, sys
if "--data" in sys.argv:
    assert os.listdir(sys.argv[-1]) == ["image"]
if "LOOKS_INSIDE" in os.environ:
    import torch
    torch.set_num_threads(1)
    device = os.environ["LOOKS_INSIDE"]
    model = torch.nn.Linear(8, 8).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for batch in torch.utils.data.DataLoader(torch.ones(120, 8), batch_size=4):
        optimizer.zero_grad()
        model(batch.to(device)).sum().backward()
        optimizer.step()
"""
SERVE = """\
from http.server import HTTPServer, SimpleHTTPRequestHandler
HTTPServer(("127.0.0.1", 8000), SimpleHTTPRequestHandler).serve_forever()
"""


def exports():
    """Of yesterday, since examples ask for the last days."""
    day = int((time.time() - T0) / 3600) - 24
    jobs = [job(i, day + i, day + i + 2, gpus=2, Account="vision") for i in range(6)]
    return {"sacct.txt": sacct(*jobs), "nodes.txt": node(), "gpus.prom": series(50, day, day + 2, hpc_job=0)}


def table_of_jobs():
    """With the columns of every example that reads jobs.csv."""
    rows = (f"{i},{60 * i},3600,{2**i},{2**i},{2**i},60,{60_000_000 * i}\n" for i in range(4))
    return "id,submit,duration,gpus,cards,num_chips,runtime,submit_time\n" + "".join(rows)


def trace(rank=0, ranks=1):
    return json.dumps(Trace(rank, ranks).steps(3, lambda each: (each.host(LOADER, 5000), work(each))))


def files():
    config, history = json.dumps(SMALL), exports()
    return {
        **{f"{folder}/{name}": text for folder in ("exports", "unidle-demo") for name, text in history.items()},
        **{f"{name}/0.json": trace() for name in ("traces", "before", "after", "1gpu")},
        **{f"{ranks}gpus/{rank}.json": trace(rank, ranks) for ranks in (2, 4) for rank in range(ranks)},
        "trace.json": trace(),
        "sacct-march.txt": history["sacct.txt"],
        "nodes.txt": history["nodes.txt"],
        "jobs.csv": table_of_jobs(),
        "nodes.csv": "sn,cpu_milli,memory_mib,gpu\nn1,64000,256000,8\nn2,64000,256000,8\n",
        "pods.csv": "name,cpu_milli,memory_mib,num_gpu\n" + "".join(f"p{i},1000,1000,{i}\n" for i in range(1, 5)),
        "plans.yaml": blocks_of(ROOT / "docs/simulate.md", "yaml")[0],
        "rules.yaml": blocks_of(ROOT / "docs/reclaim.md", "yaml")[0].replace(
            "https://chat.example.org", "http://127.0.0.1"
        ),
        "config.json": config,
        ".cache/huggingface/hub/models--Qwen--Qwen3-8B/snapshots/main/config.json": config,
        "nebius.csv": "gpu,gpus,price_per_gpu_hour,country,spot\nH100 SXM,8,2,fi,false\nH100 SXM,8,1,fi,true\n",
        "train.py": TRAIN,
        "serve.py": SERVE,
        "health": "",
        "tokens": TOKEN + "\n",
        "shared/imagenet/image": "1",
        "bucket/corpus/text": "1",
        ".config/rclone/rclone.conf": "[store]\ntype = local\n",
        "nvml": nvml_text([H100], "gpu1"),
    }


FOLDERS = [
    ".zfunc",
    ".config/fish/completions",
    ".local/share/man/man1",
    ".venv/bin",
    "run",
    "local/scratch",
    "scratch",
]
PREPARATION = """
gzip trace.json
unidle plan --tokens 1B --max-gpus 2 --report plan.json config.json
jq '.command = ["python", "train.py"]' plan.json >planned && mv planned plan.json
unidle run --report run.json -- true
unidle serve --once exports
unidle reclaim --slurm --prometheus http://localhost:9090 --idle-for 1h --journal reclaim.db --apply
"""


class Site(GpuCluster):
    def __init__(self, slurm):
        super().__init__(slurm.folder, slurm.init)
        self.template = self.folder / "template"
        tools = [TOOLS / "kubernetes/bin", TOOLS / "torch/bin"]
        self.env |= {
            "PATH": ":".join(map(str, [self.folder, *tools, "/usr/bin", "/usr/sbin", "/bin"])),
            "UNIDLE_CRIU": str(CRIU),
            "LD_LIBRARY_PATH": str(UNIDLE.parent / "fake_nvml"),
            "GLOO_SOCKET_IFNAME": "lo",
            "HF_HUB_OFFLINE": "1",
            "TOKEN": TOKEN,
        }

    def fill(self, folder):
        """A new copy of the files, and the environment of a user whose home that is."""
        shutil.copytree(self.template, folder, symlinks=True)
        return {"HOME": str(folder), "FAKE_NVML": str(folder / "nvml")}

    def prepare(self, plane):
        for name, text in files().items():
            (self.template / name).parent.mkdir(parents=True, exist_ok=True)
            (self.template / name).write_text(text)
        for name in FOLDERS:
            (self.template / name).mkdir(parents=True)
        (self.template / ".venv/bin/python").symlink_to(TOOLS / "torch/bin/python")
        (self.template / "deploy").symlink_to(ROOT / "deploy")
        certificate(self.template, "tls", "/CN=gpus.example.org")
        self.env["KUBECONFIG"] = str(plane.kubeconfig())
        plane.api.create(objects.thing("Namespace", "vision"))
        plane.api.create(objects.node("n1", 8, labels={"nvidia.com/gpu.present": "true"}))
        plane.api.create(objects.pod("vision/train-0", 16))
        self("srun --gpus 1 sleep 1")
        self(f"cd {self.template}; {PREPARATION}")


@contextlib.contextmanager
def example_site(slurm):
    for name in ("helm", "kubectl", "rclone", "curl", "jq", "man"):
        program(name)
    site = Site(slurm)
    (site.folder / "plane").mkdir()
    with site.network(), ControlPlane(site.folder / "plane") as plane, site.prometheus():
        site.prepare(plane)
        yield site
