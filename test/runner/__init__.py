"""What a cases.py imports. It defines CASES, a list of Case."""

from .case import NONZERO, Case, Context, Failure, Result, Skip, check, full_tier, internal
from .case import on_true_gpus

__all__ = [
    "NONZERO",
    "Case",
    "Context",
    "Failure",
    "Result",
    "Skip",
    "check",
    "full_tier",
    "internal",
    "on_true_gpus",
]
