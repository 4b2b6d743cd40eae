#!/usr/bin/env python3
"""Data-parallel training with PyTorch and mpi4py: smipc-run -n 4 python3 train.py

Each rank trains one model on its own data, and the gradients are summed on the GPU. The modes:
  none      no sum, to measure the computation alone
  blocking  one MPI_Allreduce after the backward pass
  hooks     an MPI_Iallreduce for each layer, beside the rest of the backward pass
"""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import argparse
import hashlib
import sys
from collections import deque

import torch
from mpi4py import MPI

MODES = ("none", "blocking", "hooks")
WARM_UP_STEPS = 5
comm = MPI.COMM_WORLD


class Bucket:
    """A layer's gradients, as views of one flat tensor that MPI sums in place."""

    def __init__(self, layer: torch.nn.Module, flat: torch.Tensor) -> None:
        self.flat = flat
        self.parameters = list(layer.parameters())
        self.missing = len(self.parameters)  # gradients that the backward pass has yet to queue
        self.computed = torch.get_device_module(flat.device).Event()
        parts = flat.split([parameter.numel() for parameter in self.parameters])
        for parameter, part in zip(self.parameters, parts):
            parameter.grad = part.view_as(parameter)


class Gradients:
    """MPI does not follow streams, so a sum starts only after an event has shown its input."""

    def __init__(self, layers: list[torch.nn.Module], device: torch.device, mode: str) -> None:
        backend = torch.get_device_module(device)
        sizes = [sum(parameter.numel() for parameter in layer.parameters()) for layer in layers]
        self.mode = mode
        self.stream = backend.current_stream()  # the hooks run in another thread
        self.computed = backend.Event()
        self.flat = torch.zeros(sum(sizes), device=device)
        parts = self.flat.split(sizes)
        self.buckets = [Bucket(layer, part) for layer, part in zip(layers, parts)]
        self.bucket_of = {each: bucket for bucket in self.buckets for each in bucket.parameters}
        self.waiting: deque[Bucket] = deque()
        self.requests: list[MPI.Request] = []
        if mode == "hooks":
            for parameter in self.bucket_of:
                parameter.register_post_accumulate_grad_hook(self.hook)

    def backward(self, loss: torch.Tensor) -> None:
        """Leaves the sum over the ranks in each parameter's grad."""
        self.flat.zero_()
        if self.mode == "hooks":
            self.waiting.extend(reversed(self.buckets))  # the same order on every rank
            loss.backward()
            if any(bucket.missing for bucket in self.waiting):
                raise RuntimeError("a parameter took no part in the loss")
            while self.waiting:
                self.start_computed()
                MPI.Request.Testall(self.requests)
            MPI.Request.Waitall(self.requests)
            self.requests.clear()
        else:
            loss.backward()
            self.computed.record(self.stream)
            self.computed.synchronize()
            if self.mode == "blocking":
                comm.Allreduce(MPI.IN_PLACE, self.flat)

    def hook(self, parameter: torch.Tensor) -> None:
        """The gradient's kernel has only been queued. To wait for it would leave the GPU idle."""
        bucket = self.bucket_of[parameter]
        bucket.missing -= 1
        if bucket.missing == 0:
            bucket.computed.record(self.stream)
            self.start_computed()

    def start_computed(self) -> None:
        while self.waiting and self.waiting[0].missing == 0 and self.waiting[0].computed.query():
            bucket = self.waiting.popleft()
            bucket.missing = len(bucket.parameters)
            self.requests.append(comm.Iallreduce(MPI.IN_PLACE, bucket.flat))


def train(options: argparse.Namespace, device: torch.device, mode: str) -> tuple[float, str]:
    """Returns the seconds of a step, and a digest of the final weights."""
    width = options.width
    torch.manual_seed(0)
    layers = [torch.nn.Linear(width, width, device=device) for _ in range(options.layers)]
    model = torch.nn.Sequential(*(torch.nn.Sequential(each, torch.nn.Tanh()) for each in layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    gradients = Gradients(layers, device, mode)
    torch.manual_seed(1 + comm.rank)
    inputs, targets = torch.randn(2, options.batch, width, device=device)

    def run(steps: int) -> float:
        comm.Barrier()
        start = MPI.Wtime()
        for _ in range(steps):
            gradients.backward(torch.nn.functional.mse_loss(model(inputs), targets) / comm.size)
            optimizer.step()
        torch.get_device_module(device).synchronize()
        return float(comm.allreduce(MPI.Wtime() - start, MPI.MAX)) / steps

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

    device = torch.device(options.device)
    if options.device == "cuda":
        if not torch.cuda.is_available():
            parser.error("PyTorch finds no GPU; --device cpu needs none")
        local_rank = comm.Split_type(MPI.COMM_TYPE_SHARED).rank
        device = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
        # In a threaded program, calls on pool and VMM memory wait for the default stream.
        torch.cuda.set_stream(torch.cuda.Stream())

    alone, status = None, 0
    for mode in options.modes:
        seconds, digest = train(options, device, mode)
        line = f"{mode:9}{seconds * 1e3:8.2f} ms a step"
        if mode == "none":
            alone = seconds
        else:
            line += f", {seconds / alone - 1:+.1%}" if alone else ""
            same = len(set(comm.allgather(digest))) == 1
            line += f"; weights {digest} on all ranks" if same else "; the ranks' weights DIFFER"
            status |= not same
        if comm.rank == 0:
            print(line, flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
