"""A training run whose every step depends on all before it: resumed.py DEVICE STEPS [WORKERS].

It prints each step, and at the end a digest of its weights. With SAVE_FILE set, it saves itself there on SIGUSR1.
"""

from __future__ import annotations

import hashlib
import os
import signal
import sys
import time
from typing import Any

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # cuBLAS is not deterministic without it.

import torch  # noqa: E402

BATCH = 16


def main() -> None:
    device, steps, workers = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 0
    torch.use_deterministic_algorithms(True)
    torch.set_num_threads(2)
    torch.manual_seed(0)
    samples = torch.utils.data.TensorDataset(torch.randn(steps * BATCH, 32), torch.randn(steps * BATCH, 4))
    layers = torch.nn.Linear(32, 256), torch.nn.Dropout(0.2), torch.nn.GELU(), torch.nn.Linear(256, 4)
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    asked: list[int] = []
    save_file, first = os.environ.get("SAVE_FILE"), 0
    if save_file:
        signal.signal(signal.SIGUSR1, lambda number, _: asked.append(number))
    if save_file and os.path.exists(save_file):
        state: dict[str, Any] = torch.load(save_file)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["random"])
        first = state["step"]
    rest = torch.utils.data.Subset(samples, range(first * BATCH, steps * BATCH))
    loader = torch.utils.data.DataLoader(rest, BATCH, num_workers=workers, generator=torch.Generator())
    for step, (inputs, targets) in enumerate(loader, first):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs.to(device)), targets.to(device)).backward()
        optimizer.step()
        print("step", step, flush=True)
        if save_file and asked:
            parts = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(parts | {"random": torch.get_rng_state(), "step": step + 1}, save_file)
            return
        time.sleep(0.02)
    weights = torch.cat([each.detach().flatten() for each in model.parameters()]).tolist()
    print("weights", hashlib.sha256(repr(weights).encode()).hexdigest())


if __name__ == "__main__":
    main()
