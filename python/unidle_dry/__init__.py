"""Records a few steps of a CUDA training script without a GPU, for `unidle plan`.

PyTorch's meta device, whose tensors have shapes and no data, stands for the GPU. Nothing heavy is loaded until the
process imports torch.
"""

from __future__ import annotations

import os

from . import ending, libraries

# Trackers would log placeholder losses to the user's real projects.
_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "disabled",
    "COMET_START_ONLINE": "0",
    "COMET_DISABLE_AUTO_LOGGING": "1",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
    "MLFLOW_TRACKING_URI": "file://" + os.path.join(ending.FOLDER, "mlruns"),
}


def install() -> None:
    with open(ending.MARKER) as marker:
        steps = int(marker.read().strip() or 3)
    if steps < 1:
        raise ValueError(f"{ending.MARKER} asks for {steps} steps")
    os.environ.update(_TRACKERS_OFF)
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # DDP would warn that it cannot time the meta device.
    ending.install()
    libraries.install()
    ending.on_import("torch", lambda _: __import__("unidle_dry.attach").attach.attach(steps))
