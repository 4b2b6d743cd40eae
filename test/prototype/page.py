"""Follows docs/prototyping.md in a copy of the source, as a reader would."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from coll.paths import gpus
from install.packages import MAKE
from runner import Context, check
from transfer.lanes import program

TRACE = {"pml_smipc_verbose": 3}


def blocks(context: Context) -> Iterator[tuple[str, str, str]]:
    """Each block of C or of differences: the file that the page names before it, kind and text."""
    page = (context.source / "docs/prototyping.md").read_text()
    pattern = r"(?:`(src/\S+)`:\n\n)?^```(c|diff)\n(.*?)^```"
    for name, kind, text in re.findall(pattern, page, re.MULTILINE | re.DOTALL):
        check(name, f"the page does not say where this goes:\n{text}")
        yield name, kind, text


def quotes_the_examples(context: Context) -> None:
    sources = [path.read_text() for path in (context.source / "test/prototype").glob("*.c")]
    quotes = [text for _, kind, text in blocks(context) if kind == "c"]
    check(quotes, "the page shows no code")
    for quote in quotes:
        check(any(quote in source for source in sources), f"no example holds this:\n{quote}")


def apply_difference(path: Path, difference: str) -> None:
    lines = difference.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if line[0] != "+")
    after = "".join(line[1:] for line in lines if line[0] != "-")
    text = path.read_text()
    if after not in text:  # the reader may have followed the page already
        check(text.count(before) == 1, f"{path.name} does not hold this just once:\n{before}")
        path.write_text(text.replace(before, after))


def built_copy(context: Context) -> Path:
    """The source with the objects of the build under test, so that only new files are compiled."""
    copy = context.tmp / "smipc"
    for folder in ("m4", "src"):
        shutil.copytree(context.source / folder, copy / folder)
    for path in (
        *(context.source / name for name in ("Makefile.am", "autogen.sh", "configure.ac")),
        *context.source.glob("test/*/Makefile.inc"),
        *context.source.glob("test/prototype/*.c"),
    ):
        target = copy / path.relative_to(context.source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, target)
    shutil.copytree(context.build / "src", copy / "src", symlinks=True, dirs_exist_ok=True)
    return copy


def followed(context: Context) -> None:
    context.need_program("autoreconf")
    copy = built_copy(context)
    for name, kind, text in blocks(context):
        if kind == "c":
            (copy / name).write_text(text)
        else:
            apply_difference(copy / name, text)

    options = shlex.split(context.run([context.build / "config.status", "--config"]).output)
    context.run([copy / "autogen.sh"])
    context.run([copy / "configure", "-q", *options, "--disable-dependency-tracking"], cwd=copy)
    # The second library has the examples too, and must not clash with the reader's.
    for targets in (["src/source_digest.h"], ["src/libsmipc.la", "test/prototype/libsmipc.la"]):
        context.run(
            [*MAKE, f"fatbins_from={context.build}", *targets], cwd=copy, env={"MAKEFLAGS": None}
        )

    engine = {"LD_PRELOAD": copy / "src/.libs/libsmipc.so"}
    context.run(
        program("sizes", "posted", "max=2097152"),
        2,
        mca={**TRACE, "pml_smipc_single_copy": 0},
        env=engine,
        expect=[r"protocol bcopy\b"],
    )
    context.run(
        ["test/coll/paths", "every_call"],
        3,
        mca=TRACE,
        env={**engine, **gpus(2)},
        expect=["algorithm one_gpu for"],
    )
