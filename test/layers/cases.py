"""The checks of the layers and of the manual's links, also on small trees with faults."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from runner import Case, Context, check, internal

from . import links

CHECK = "@SOURCE@/.ci/layers.py"


def include(header: str) -> str:
    return f'#include "{header}"\n'


def function(name: str, callee: str) -> str:
    return f"void {name}(void)\n{{\n    {callee}();\n}}\n"


def refused(files: Mapping[str, str], complaint: str, context: Context) -> None:
    for name, text in files.items():
        path = context.tmp / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    context.run([sys.executable, CHECK, "@TMP@/src"], status=1, expect=[complaint])


def exports(context: Context) -> None:
    """The engine exports all that the installed libraries need of it, and nothing else."""

    def symbols(option: str, *files: Path) -> set[str]:
        listing = context.run(["nm", "--dynamic", option, *files]).output
        return set(re.findall(r"^[0-9a-f ]+ \w (smipc_\w+)$", listing, re.MULTILINE))

    libraries = [*context.setup.smipc_run.resolve().parents[1].glob("lib*/**/*smipc*.so")]
    (engine,) = [path for path in libraries if path.name == "libsmipc.so"]
    exported = symbols("--defined-only", engine)
    used = symbols("--undefined-only", *libraries)
    check("smipc_start" in exported, f"the engine exports only {exported}")
    check(used <= exported, f"{used - exported} are not exported")
    check(exported <= used, f"nothing uses {exported - used}")


FAULTS = {
    "upward-include": (
        {"shm/a.c": include("p2p/b.h"), "p2p/b.h": ""},
        "shm/a.c uses p2p/b.h, which is in a higher layer",
    ),
    "upward-call": (
        {"lane/a.c": function("smipc_a", "smipc_b"), "engine/b.c": function("smipc_b", "abort")},
        "lane/a.c uses engine/b.c, which is in a higher layer",
    ),
    "include-cycle": (
        {"p2p/a.c": include("p2p/b.h"), "p2p/a.h": "", "p2p/b.h": include("p2p/a.h")},
        r"a cycle: p2p/(.) uses p2p/. uses p2p/\1",
    ),
    "call-cycle": (
        {"p2p/a.c": function("smipc_a", "smipc_b"), "p2p/b.c": function("smipc_b", "smipc_a")},
        r"a cycle: p2p/(.) uses p2p/. uses p2p/\1",
    ),
    "folder-cycle": (
        {"p2p/a.h": include("coll/b.h"), "coll/b.h": include("p2p/c.h"), "p2p/c.h": ""},
        "a cycle: .*coll uses p2p",
    ),
    "relative-include": ({"shm/a.c": include("../p2p/b.h"), "p2p/b.h": ""}, "by its path"),
    "outside-api": ({"p2p/a.c": "#include <cuda.h>\n"}, "p2p/a.c includes cuda.h"),
    "behind-the-interface": (
        {"p2p/a.c": include("gpu/cuda/state.h"), "gpu/cuda/state.h": ""},
        "p2p/a.c includes gpu/cuda/state.h, which only",
    ),
    "cuda-in-the-interface": ({"gpu/a.h": "#include <cuda.h>\n"}, "gpu/a.h includes cuda.h"),
    "unknown-folder": ({"core/a.c": ""}, "core/a.c is in no layer"),
}

CASES = internal(
    Case("sources", [sys.executable, CHECK]),
    Case("exports", function=exports),
    Case("links/manual", function=links.manual),
    Case("links/planted", function=links.planted),
    *(Case(name, function=partial(refused, *fault)) for name, fault in FAULTS.items()),
)
