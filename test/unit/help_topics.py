"""The help files against the calls that print them, which no compiler checks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from runner import Context, check

PRINTERS = {
    "mca/help-smipc.txt": "smipc_warn|smipc_fatal",
}
STRING = r'"(?:\\.|[^"\\])*"'
TOPIC = r'"(?!smipc-)([a-z]+(?:-[a-z]+)+)"'  # smipc- starts the names of tools and threads


def read_topics(path: Path) -> dict[str, int]:
    """How many arguments each topic takes."""
    text = re.sub(r"^#.*\n", "", path.read_text(), flags=re.MULTILINE).replace("%%", "")
    parts = re.split(r"^\[(.*)\]\n", text, flags=re.MULTILINE)
    names, bodies = parts[1::2], parts[2::2]
    check(len(set(names)) == len(names), f"{path.name} has a topic twice")
    check(all(body.startswith("smipc: ") for body in bodies), f"{path.name}: no 'smipc: ' prefix")
    return {name: body.count("%") + body.count("%.*") for name, body in zip(names, bodies)}


def calls(source: str, printers: str) -> Iterator[tuple[list[str], int]]:
    """Each call's possible topics, and its other arguments' count.

    A topic that is passed in a variable may be any other string of the file that looks like one.
    """
    others = re.findall(TOPIC, re.sub(rf"(?:{printers})\(\s*{STRING}", "", source))
    for call in re.finditer(rf"(?<!void )\b(?:{printers})\((.*?)\);", source, re.DOTALL):
        arguments = re.sub(STRING, "", call[1])
        while "(" in arguments:
            arguments = re.sub(r"\([^()]*\)", "", arguments)
        literal = re.match(r'\s*"(.*?)"', call[1])
        yield [literal[1]] if literal else others, arguments.count(",")


def topics_agree(context: Context) -> None:
    root = context.source / "src"
    faults = []
    for file, printers in PRINTERS.items():
        topics = read_topics(root / file)
        unused = set(topics)
        for path in root.rglob("*.[ch]"):
            for names, count in calls(path.read_text(), printers):
                unused -= set(names)
                for name in names:
                    if name not in topics:
                        faults.append(f"{path.name} uses {name}, which {file} lacks")
                    elif topics[name] != count:
                        faults.append(f"{path.name} gives {name} {count} of {topics[name]} values")
        faults += [f"nothing uses {name} of {file}" for name in sorted(unused)]
    check(not faults, "; ".join(faults))
