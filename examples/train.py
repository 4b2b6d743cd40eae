#!/usr/bin/env python3
"""Data-parallel training with PyTorch on smipc: smipc-run -n 4 python3 train.py

Each rank trains one model on its own data, and the gradients are averaged on the GPU. The modes:
  none      no average, to measure the computation alone
  blocking  one all_reduce after the backward pass
  hooks     DistributedDataParallel, whose hooks reduce beside the rest of the backward pass
"""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import argparse
import hashlib
import sys
import time

import smipc.torch  # noqa: F401 (adds the back end)
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

MODES = ("none", "blocking", "hooks")
WARM_UP_STEPS = 5


def average_gradients(model: torch.nn.Module) -> None:
    gradients = [parameter.grad for parameter in model.parameters()]
    flat = torch.nn.utils.parameters_to_vector(gradients)
    dist.all_reduce(flat, dist.ReduceOp.AVG)
    torch.nn.utils.vector_to_parameters(flat, gradients)


def train(options: argparse.Namespace, device: torch.device, mode: str) -> tuple[float, str]:
    """Returns the seconds of a step, and a digest of the final weights."""
    width = options.width
    torch.manual_seed(0)
    layers = [torch.nn.Linear(width, width, device=device) for _ in range(options.layers)]
    model = torch.nn.Sequential(*(torch.nn.Sequential(each, torch.nn.Tanh()) for each in layers))
    if mode == "hooks":
        model = DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(1 + dist.get_rank())
    inputs, targets = torch.randn(2, options.batch, width, device=device)

    def run(steps: int) -> float:
        dist.barrier()
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(inputs), targets).backward()
            if mode == "blocking":
                average_gradients(model)
            optimizer.step()
        torch.get_device_module(device).synchronize()
        dist.barrier()
        return (time.perf_counter() - start) / steps

    run(WARM_UP_STEPS)
    seconds = run(options.steps)
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
    return seconds, hashlib.sha256(weights.numpy()).hexdigest()[:12]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    for name, default in {"steps": 50, "layers": 8, "width": 1024, "batch": 2048}.items():
        parser.add_argument(f"--{name}", type=positive, default=default, help=f"default: {default}")
    options = parser.parse_args()

    dist.init_process_group("smipc")
    device = torch.device(options.device)
    if options.device == "cuda":
        if not torch.cuda.is_available():
            parser.error("PyTorch finds no GPU; --device cpu needs none")
        device = torch.device("cuda", dist.get_rank() % torch.cuda.device_count())
        torch.cuda.set_device(device)

    alone, status = None, 0
    for mode in options.modes:
        seconds, digest = train(options, device, mode)
        line = f"{mode:9}{seconds * 1e3:8.2f} ms a step"
        if mode == "none":
            alone = seconds
        else:
            line += f", {seconds / alone - 1:+.1%}" if alone else ""
            digests = [None] * dist.get_world_size()
            dist.all_gather_object(digests, digest)
            same = len(set(digests)) == 1
            line += f"; weights {digest} on all ranks" if same else "; the ranks' weights DIFFER"
            status |= not same
        if dist.get_rank() == 0:
            print(line, flush=True)
    dist.destroy_process_group()
    return status


if __name__ == "__main__":
    sys.exit(main())
