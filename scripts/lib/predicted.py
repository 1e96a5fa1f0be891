"""Two ordinary training jobs for gpu-check to predict and then run: MODEL DEVICE SECONDS, or `config`."""

from __future__ import annotations

import json
import sys
import time

import torch
from torch import nn
from torch.nn import functional

HIDDEN, WIDTH, LAYERS, HEADS, VOCABULARY, BATCH, LENGTH = 1024, 4096, 8, 8, 32000, 4, 1024
CONFIG = {
    "model_type": "llama",
    "hidden_size": HIDDEN,
    "intermediate_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "vocab_size": VOCABULARY,
}


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(HIDDEN) for _ in range(2))
        self.attention = nn.ModuleList(nn.Linear(HIDDEN, HIDDEN, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(HIDDEN, WIDTH, bias=False) for _ in range(2))
        self.down = nn.Linear(WIDTH, HIDDEN, bias=False)

    def forward(self, stream: torch.Tensor) -> torch.Tensor:
        normed = self.norms[0](stream)
        parts = [matrix(normed).unflatten(-1, (HEADS, -1)).transpose(1, 2) for matrix in self.attention[:3]]
        mixed = functional.scaled_dot_product_attention(*parts, is_causal=True)
        stream = stream + self.attention[3](mixed.transpose(1, 2).flatten(2))
        normed = self.norms[1](stream)
        return stream + self.down(functional.silu(self.gate(normed)) * self.up(normed))


def build(name: str, device: str) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    # On the CPU, a batch is only large enough to take a step.
    small = device == "cpu"
    if name == "decoder":
        layers = [nn.Embedding(VOCABULARY, HIDDEN), *(Layer() for _ in range(LAYERS)), nn.RMSNorm(HIDDEN)]
        tokens = torch.randint(VOCABULARY, (1, 8) if small else (BATCH, LENGTH), device=device)
        return (
            nn.Sequential(*layers, nn.Linear(HIDDEN, VOCABULARY, bias=False), nn.Flatten(0, 1)),
            tokens,
            tokens.flatten(),
        )
    layers = []
    for inputs, outputs, stride in [(3, 64, 2), (64, 64, 1), (64, 128, 2), (128, 128, 1), (128, 256, 2), (256, 256, 1)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    images = torch.randn((2, 3, 16, 16) if small else (128, 3, 224, 224), device=device)
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10))
    return model, images, torch.randint(10, images.shape[:1], device=device)


def train(name: str, device: str, seconds: float) -> None:
    model, inputs, targets = build(name, device)
    optimizer = torch.optim.AdamW(model.to(device).parameters())
    began, steps = time.monotonic(), 0
    while steps < 12 or time.monotonic() < began + seconds:
        with torch.autocast("cuda", dtype=torch.float16, enabled=device == "cuda"):
            loss = functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        steps += 1


if __name__ == "__main__":
    if sys.argv[1] == "config":
        print(json.dumps(CONFIG))
    else:
        train(sys.argv[1], sys.argv[2], float(sys.argv[3]))
