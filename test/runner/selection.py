"""Finds the cases, and chooses those that the command line asks for."""

from __future__ import annotations

import argparse
import fnmatch
import importlib
import sys

from .case import Case
from .setup import SOURCE


def find_cases() -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for path in sorted(SOURCE.glob("test/*/cases.py")):
        folder = path.parent.name
        for case in importlib.import_module(f"{folder}.cases").CASES:
            name = f"{folder}/{case.name}"
            if name in cases or bool(case.command) == bool(case.function):
                sys.exit(f"test/run: {name} needs a unique name, and a command or a function")
            cases[name] = case
    return cases


def matches(name: str, filters: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, f"*{text}*") for text in filters)


def select(cases: dict[str, Case], options: argparse.Namespace) -> tuple[dict[str, Case], int]:
    """The cases to run, and how many more --full would add."""
    named: set[str] = set()
    chosen: set[str] = set()
    for text in options.filters or [""]:
        found = {name for name in cases if matches(name, [text])}
        if not found:
            sys.exit(f"test/run: no case matches '{text}'; --list prints the names")
        named |= found
        # A filter that matches only slow cases can only mean those.
        chosen |= {name for name in found if options.full or not cases[name].full} or found
    wanted = [
        name
        for name, case in cases.items()
        if name in named
        and not matches(name, options.exclude)
        and (case.faces_mpi or not options.facing_mpi)
        and (not options.apart or (case.fits_any_gpu and not 0 < case.ranks <= options.apart))
    ]
    return {name: cases[name] for name in wanted if name in chosen}, len(set(wanted) - chosen)
