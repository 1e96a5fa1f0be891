"""Scores `unidle plan` on public measured runs, and times its search.

Usage: plan.py [configs] [xmem] [timm] [speed]   (all of them by default)
"""

import csv
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from runner import BUILD, CACHE, public_data, unidle

PYTHON = CACHE / "torch" / "bin" / "python"
SCRIPT = Path(__file__).with_name("vision_training.py")
# As xMem's source builds them.
XMEM_MODELS = {
    "ConvNeXtTiny": ["convnext_tiny"],
    "ConvNeXtBase": ["convnext_base"],
    "MnasNet": ["mnasnet1_0", "--classes", "10"],
    "MobeNetV3Large": ["mobilenet_v3_large", "--classes", "10"],
}
TIMM_STRIDE = 28  # A dry run takes seconds, so every 28th row is scored.


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def errors(ratios: list[float]) -> str:
    """Of predicted over measured."""
    off = [100 * abs(ratio - 1) for ratio in ratios]
    deciles = statistics.quantiles([1 / ratio for ratio in ratios], n=10, method="inclusive")
    spread = f"measured over predicted {deciles[0]:.2f} to {deciles[-1]:.2f}"
    return f"{len(off)} runs, median {statistics.median(off):.1f}%, mean {statistics.mean(off):.1f}%, {spread}"


def dry_run(gpu: str, *arguments: str) -> dict[str, Any] | None:
    command: list[str | Path] = [BUILD / "unidle", "plan", "--json", "--gpu", gpu, "--", PYTHON, SCRIPT, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"  not recorded: {result.stderr.strip().splitlines()[-1][:150]}")
        return None
    option: dict[str, Any] = json.loads(result.stdout)["options"][0]
    return option


def configs(folder: Path) -> None:
    subprocess.run([BUILD / "bench_plan", folder], check=True)


def xmem(folder: Path) -> None:
    ratios: dict[str, list[float]] = {"reserved": [], "reserved and context": [], "xMem": [], "DNNMem": []}
    for run in rows(folder / "xmem-cnn-sample.csv"):
        shape = ["--batch", run["batch"], "--image-size", run["input"].split("x")[-1], "--optimizer", run["optimizer"]]
        option = dry_run(run["gpu"], "--library", "torchvision", *shape, "--model", *XMEM_MODELS[run["model"]])
        if option is None:
            sys.exit("the dry run failed")
        memory, measured = option["memory_bytes"], int(run["peak_mem_bytes"])
        outcome = "out of memory" if run["oom"] == "1" else f"{memory['reserved'] / measured:.3f} of measured"
        print(f"  {run['run']}: {'fits' if option['fits'] else 'does not fit'}; {outcome}", flush=True)
        if run["oom"] == "0":
            ratios["reserved"].append(memory["reserved"] / measured)
            ratios["reserved and context"].append(memory["device"] / measured)
            ratios["xMem"].append(int(run["xmem_predicted_bytes"]) / measured)
            ratios["DNNMem"].append(int(run["dnnmem_predicted_bytes"]) / measured)
    for name, values in ratios.items():
        print(f"xMem's runs, {name}: {errors(values)}")


def timm(folder: Path) -> None:
    if subprocess.run([PYTHON, "-c", "import timm"], check=False).returncode != 0:
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--no-deps", "timm"], check=True)
    ratios, baseline, refused = [], [], 0
    for run in rows(folder / "timm-train.csv")[::TIMM_STRIDE]:
        shape = ["--batch", run["batch"], "--image-size", run["image_size"], "--optimizer", "SGD", "--amp"]
        layout = ["--channels-last"] if run["layout"] == "nhwc" else []
        option = dry_run(run["gpu"], "--library", "timm", "--model", run["model"], *shape, *layout)
        if option is not None:
            ratios.append(1e3 * option["step_s"] / float(run["step_ms"]))
            baseline.append(ratios[-1] * option["mfu_percent"] / 100 / 0.4)
            refused += not option["fits"]
            print(f"  {run['model']} {run['layout']}: {ratios[-1]:.2f} of measured", flush=True)
    print(f"timm's step times: {errors(ratios)}; {refused} said not to fit")
    print(f"  baseline, the same FLOPs at 40% of the peak: {errors(baseline)}")


def speed(folder: Path) -> None:
    model = folder / "model-configs" / "Meta-Llama-3.1-70B.json"
    one = ["--gpu", "H100", "--gpus", "64", "--tp", "1", "--pp", "1", "--zero", "3", "--micro-batch", "1"]
    for title, flags in [
        ("baseline, one given layout", [*one, "--recompute", "full"]),
        ("full search", []),
        ("full search at 128k tokens and up to 4,096 GPUs", ["--seq-len", "131072", "--max-gpus", "4096"]),
    ]:
        start = time.monotonic()
        run = unidle("plan", model, "--tokens", "1T", *flags)
        print(f"Llama 3.1 70B, {title}: {time.monotonic() - start:.2f} s, {run.cpu_s:.2f} s of CPU")


if __name__ == "__main__":
    if data := public_data("runs"):
        for part in (configs, xmem, timm, speed):
            if len(sys.argv) == 1 or part.__name__ in sys.argv:
                part(data)
