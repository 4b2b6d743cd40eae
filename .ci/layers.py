#!/usr/bin/env python3
"""Checks the layers of a source folder, by default src. docs/architecture.md describes them.

A module is a source file with the header of its name. It depends on those that it includes, and
on those whose functions or variables it names, so that a shared header hides nothing.
"""

from __future__ import annotations

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. Folders of one layer may use each other, in one direction.
LAYERS = [
    {"util"},
    {"shm", "layout", "reduce", "ucx"},
    {"gpu"},
    {"lane"},
    {"p2p", "coll", "stream", "rma", "part"},
    {"engine"},
    {"mca", "preload", "api", "tools"},
]
LEVELS = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}
# The outside API that a header belongs to, and where alone it may be included.
OUTSIDE = {
    r"mpi\.h|(ompi|opal|orte)[/_]": ("mca/", "preload/", "api/", "tools/"),
    r"cuda\.h|nvtx3/|cuda/": ("gpu/cuda/", "tools/"),
    r"uc[pt]/": ("ucx/", "lane/", "tools/"),
    r"ucm/": ("lane/", "gpu/cuda/driver/", "tools/"),
}
# What lies behind the GPU layer's interface, and where alone it may be included.
PRIVATE = {
    r"gpu/cuda/kernels/": ("gpu/cuda/", "stream/kernels/", "tools/"),
    r"gpu/cuda/driver/": ("gpu/cuda/", "tools/"),
    r"gpu/cuda/(?!kernels/|driver/)": ("gpu/cuda/",),
}
# A function or variable that other files can name.
DEFINITION = r"^(?!static|extern|typedef)\w[\w *]*?\b(\w+)(?:\([^;{]*\)\n\{|(?:\[\w*\])?(?: =|;))"
STAND_INS = ("compat/", "gpu/absent.c")  # for Open MPI's headers, and for gpu/cuda
INSTALLED = ("api/smipc", "part/device/")  # the public headers, which are installed side by side

Graph = dict[str, set[str]]


def read_sources(root: Path) -> dict[str, str]:
    """The text of each file, without its comments."""
    paths = [path for path in sorted(root.rglob("*")) if path.suffix in (".c", ".h", ".cu", ".cuh")]
    return {
        name: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
        for path in paths
        if not (name := path.relative_to(root).as_posix()).startswith(STAND_INS)
    }


def module_of(file: str) -> str:
    return file.rpartition(".")[0]


def folder_of(file: str) -> str:
    return file.partition("/")[0]


def program(file: str) -> str:
    """Each tool is a program of its own, and may reuse a name of the library's."""
    return file.rpartition("/")[0] if file.startswith("tools/") else "library"


def includes(text: str) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE)


def dependencies(sources: dict[str, str]) -> Graph:
    """The files that each file uses."""
    definers: Graph = defaultdict(set)
    for file, text in sources.items():
        for name in re.findall(DEFINITION, text, re.MULTILINE) if file.endswith(".c") else []:
            definers[name].add(file)
    uses: Graph = {}
    for file, text in sources.items():
        uses[file] = {header for header in includes(text) if header in sources}
        if file.endswith(".c"):
            for name in set(re.findall(r"\b(?:smipc|mca_pml_smipc)_\w+", text)):
                uses[file] |= {each for each in definers[name] if program(each) == program(file)}
    return uses


def misplaced(sources: dict[str, str]) -> Iterator[str]:
    for file, text in sources.items():
        if folder_of(file) not in LEVELS:
            yield f"{file} is in no layer"
        for header in includes(text):
            is_relative = ".." in header or f"{Path(file).parent}/{header}" in sources
            if is_relative and f'"{header}"' in text and not file.startswith(INSTALLED):
                yield f"{file} must name {header} by its path under src"
            for pattern, folders in (OUTSIDE | PRIVATE).items():
                if re.match(pattern, header) and not file.startswith(folders):
                    yield f"{file} includes {header}, which only {', '.join(folders)} may"


def upward(uses: Graph) -> Iterator[str]:
    for file, used in uses.items():
        for other in sorted(used):
            if LEVELS.get(folder_of(other), 0) > LEVELS.get(folder_of(file), len(LAYERS)):
                yield f"{file} uses {other}, which is in a higher layer"


def cycles(uses: Graph) -> Iterator[str]:
    for group in (module_of, folder_of):
        graph: Graph = defaultdict(set)
        for file, used in uses.items():
            graph[group(file)] |= set(map(group, used)) - {group(file)}
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield "a cycle: " + " uses ".join(reversed(error.args[1]))


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1] / "src"
    sources = read_sources(root)
    uses = dependencies(sources)
    faults = [*misplaced(sources), *upward(uses), *cycles(uses)] if sources else ["no sources"]
    for fault in faults:
        print(f"{root}: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
