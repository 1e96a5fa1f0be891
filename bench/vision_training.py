"""Trains an image classifier on random input, on one GPU. It is an ordinary script, for dry runs to be scored on.

The loop follows the harness whose measurements it is compared with. xMem's, for torchvision, copies each batch from
the host. timm's benchmark makes one batch on the GPU, and uses fp16 autocast with no loss scaling.
"""

import argparse
import importlib

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", choices=["torchvision", "timm"], required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--image-size", type=int, required=True)
    parser.add_argument("--optimizer", choices=["SGD", "Adam", "AdamW", "Adagrad"], default="SGD")
    parser.add_argument("--classes", type=int, help="default: the model's own")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--channels-last", action="store_true")
    options = parser.parse_args()

    timm = options.library == "timm"
    head = {"num_classes": options.classes} if options.classes else {}
    if timm:
        model = importlib.import_module("timm").create_model(options.model, **head)
    else:
        model = importlib.import_module("torchvision").models.get_model(options.model, **head)
    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    model = model.to("cuda", memory_format=layout).train()
    momentum = {"momentum": 0.9, "nesterov": True} if timm and options.optimizer == "SGD" else {}
    optimizer = getattr(torch.optim, options.optimizer)(model.parameters(), lr=1e-3, **momentum)

    shape = (options.batch, 3, options.image_size, options.image_size)
    source = torch.randn(shape, device="cuda" if timm else "cpu").contiguous(memory_format=layout)
    for step in range(options.steps):
        optimizer.zero_grad()
        images = source.to("cuda")
        labels = torch.randint(options.classes or 10, (options.batch,), device=source.device).to("cuda")
        with torch.autocast("cuda", enabled=options.amp):
            scores = model(images)
            scores = scores[0] if isinstance(scores, tuple) else scores
            loss = torch.nn.functional.cross_entropy(scores, labels)
        loss.backward()
        optimizer.step()
        if step % 10 == 9:
            print(f"step {step + 1}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
