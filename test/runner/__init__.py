"""What a cases.py imports. It defines CASES, a list of Case."""

from .case import NONZERO, Case, Context, Failure, Result, Skip, check, full_tier, internal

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
]
