"""The links within the manual, and the pages of it that the sources name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from runner import Context, check

CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]*`")
HEADING = re.compile(r"^#+ +(.*)", re.MULTILINE)
# A target that starts with a scheme, such as https:, lies outside the manual.
LINK = re.compile(r"\]\((?!\w+:)([^)\s]+)\)")
MENTION = re.compile(r"[\w-]+\.md\b(?:#[\w-]+)?")
SOURCE_SUFFIXES = {"", ".1", ".c", ".cu", ".cuh", ".h", ".in", ".inc", ".py", ".txt"}


def prose(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The anchors of the page's headings, as GitHub makes them. It numbers those that repeat."""
    names = Counter(
        re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")
        for heading in HEADING.findall(prose(page))
    )
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def references(root: Path) -> Iterator[tuple[Path, Path, str]]:
    """Each is the file that refers, the folder that its target is relative to, and the target."""
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        for target in LINK.findall(CODE_SPAN.sub("", prose(page))):
            yield page, page.parent, target
    for file in sorted(root.glob("src/**/*")):
        if file.is_file() and file.suffix in SOURCE_SUFFIXES:
            text = file.read_text(encoding="utf-8", errors="replace")
            # A man page has a backslash before each hyphen.
            for target in MENTION.findall(text.replace("\\-", "-")):
                yield file, root if target.startswith("README.md") else root / "docs", target


def broken(root: Path) -> list[str]:
    found = []
    for file, folder, target in references(root):
        name, _, anchor = target.partition("#")
        path = folder / name if name else file
        if not path.exists() or (anchor and path.suffix == ".md" and anchor not in anchors(path)):
            found.append(f"{file.relative_to(root)}: {target}")
    return found


def manual(context: Context) -> None:
    found = broken(context.source)
    check(not found, "no such file or heading:\n" + "\n".join(found))


def planted(context: Context) -> None:
    """In a small manual, the check finds each kind of broken reference and no sound one."""
    files = {
        "README.md": "[a](docs/a.md#a-peers-mpi_put) [b](docs/b.md) [c](https://example.org/c)",
        "docs/a.md": "# A peer's `MPI_Put`\n# Twice\n# Twice\n```\n# comment\n[x](y)\n```\n"
        "[`a`](#twice-1) [b](#comment) [c](../README.md#gone) `f[0](x)` [d](../src/a.c)",
        "src/a.c": "/* See docs/a.md#twice, docs/a.md#thrice and README.md. */ int n = x.md_count;",
        "src/a.1": r"See one\-sided.md.",
    }
    for name, text in files.items():
        (context.tmp / name).parent.mkdir(exist_ok=True)
        (context.tmp / name).write_text(text)
    found = broken(context.tmp)
    expected = [
        "README.md: docs/b.md",
        "docs/a.md: #comment",
        "docs/a.md: ../README.md#gone",
        "src/a.1: one-sided.md",
        "src/a.c: a.md#thrice",
    ]
    check(found == expected, f"it found {found}")
