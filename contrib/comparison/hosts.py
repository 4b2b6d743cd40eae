"""Lists of hosts, as people type them and as batch systems write them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

MOST_HOSTS = 100_000
NAME = re.compile(r"(\w[\w.-]*@)?\w[\w.-]*", re.ASCII)
# As in "a:4", "a slots=4" and "a 4". Each work has its own number of ranks.
SLOTS = re.compile(r"( ?: ?| ([\w-]+ ?= ?)?)\d+(?!\S)")


def expand_ranges(word: str) -> list[str]:
    """Slurm's node[01-03,07] and the like."""
    found = re.fullmatch(r"([^\[\]]*)\[([^\[\]]+)\](.*)", word)
    if found is None:
        return [word]
    tails = expand_ranges(found[3])
    names: list[str] = []
    for part in found[2].split(","):
        span = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)
        first, last = (int(span[1]), int(span[2] or span[1])) if span else (1, 0)
        if span is None or not 0 <= (last - first) * len(tails) < MOST_HOSTS - len(names):
            raise ValueError(f"{word!r} has the bad range {part!r}; write one as in node[01-04,07]")
        numbers = (str(number).zfill(len(span[1])) for number in range(first, last + 1))
        names += [found[1] + number + tail for number in numbers for tail in tails]
    return names


def parse_hosts(text: str) -> list[str]:
    """Each host once, in the order given."""
    names: list[str] = []
    for line in text.splitlines():
        for word in re.findall(r"(?:\[[^\]]*\]|[^\s,;\"'])+", line.partition("#")[0].strip()):
            names += expand_ranges(word)
    # Ranges go first, since their numbers would pass for counts of slots.
    names = SLOTS.sub("", " ".join(names)).split()
    for name in names:
        if not NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a host; give a list like a,b or n[1-4]")
    if not names:
        raise ValueError("the list names no host")
    return list(dict.fromkeys(names))


def typed_hosts(text: str) -> list[str]:
    if os.path.isfile(text):
        raise ValueError(f"{text} is a file; give it to --hostfile")
    return parse_hosts(text)


def read_hosts(path: str) -> list[str]:
    try:
        return parse_hosts(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not text in UTF-8; save it so") from error
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error


def deal(hosts: Sequence[str], ranks: int) -> dict[str, int]:
    """How many ranks in a row each host gets. smipc-bench pairs the lower half of the ranks with
    the upper, so no pair then shares a host."""
    used = hosts[:ranks]
    return {host: (ranks + len(used) - 1 - index) // len(used) for index, host in enumerate(used)}
