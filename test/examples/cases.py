"""The programs of examples/."""

from __future__ import annotations

import re
import sys
from functools import partial

from runner import Case, Context, check

SMALL_MODEL = ["--steps", "3", "--layers", "3", "--width", "96", "--batch", "16"]


def train(context: Context, device: str, allocator: str | None = None) -> None:
    """A sum of two is the same in either order, so the modes must agree as well as the ranks."""
    result = context.run(
        [sys.executable, "@SOURCE@/examples/train.py", "--device", device, *SMALL_MODEL],
        2,
        env={"PYTORCH_CUDA_ALLOC_CONF": allocator, "OMP_NUM_THREADS": 1},
        expect=[r"^none +[\d.]+ ms a step$"],
    )
    digests = dict(re.findall(r"^(\w+) .*weights (\w+) on all ranks$", result.output, re.MULTILINE))
    check(list(digests) == ["blocking", "hooks"], f"no weights for a mode: {digests}")
    check(digests["blocking"] == digests["hooks"], f"the modes' weights differ: {digests}")


ALLOCATORS = {
    "native": None,
    "expandable": "expandable_segments:True",
    "pool": "backend:cudaMallocAsync",
}

CASES = [
    Case("train-cpu", function=partial(train, device="cpu"), needs=["pytorch"]),
    *(
        Case(
            f"train-{name}",
            function=partial(train, device="cuda", allocator=allocator),
            needs=["pytorch", "real"],
        )
        for name, allocator in ALLOCATORS.items()
    ),
]
