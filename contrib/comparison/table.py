"""The ratio table, in Markdown."""

from __future__ import annotations

import math
import re

from .plan import COLLECTIVE_PEERS, STREAM_PEERS, WORKS, Target, Work
from .results import Figure, Results
from .transports import LABELS, SIDE_B, label

COLUMNS = (*COLLECTIVE_PEERS, *STREAM_PEERS)
# With so many rounds, equal sides have ranges apart in one row of 35; with five, in one of 126.
ROUNDS_FOR_VERDICT = 4
PEERS_LEGEND = """\
Medians, with two ranks unless stated. Ratio is how many times as fast smipc is as the
fastest peer that gave a figure: below 1, smipc is behind."""
SIDES_LEGEND = f"""\
Medians, with two ranks unless stated. Ratio is how many times as fast B is as A, and
Range is that for any round of B against any of A. B is called faster or slower only
if each of at least {ROUNDS_FOR_VERDICT} rounds was."""
# Each unit of smipc-bench, and the larger ones that its figures are shown in.
SCALES = {
    "us": ((1e6, "s"), (1e3, "ms"), (1, "µs")),
    "MB/s": ((1e6, "TB/s"), (1e3, "GB/s"), (1, "MB/s")),
    "msg/s": ((1e6, "M/s"), (1e3, "k/s"), (1, "/s")),
}


def number(value: float) -> str:
    """Three significant digits, or all those before the point."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def scaled(value: float, unit: str) -> tuple[float, str]:
    factor, name = next((scale for scale in SCALES[unit] if value >= scale[0]), SCALES[unit][-1])
    return value / factor, name


def quantity(value: float, unit: str) -> str:
    value, unit = scaled(value, unit)
    return f"{number(value)} {unit}"


def size_label(size: int) -> str:
    for factor, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size > 0 and size % factor == 0:
            return f"{size // factor} {name}"
    return f"{size:,} B" if size > 0 else ""


def plain(text: str) -> str:
    """Keeps text from a machine or a file from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


def cell(outcome: Figure | str | None) -> str:
    if isinstance(outcome, Figure):
        return quantity(outcome.value, outcome.unit)
    return plain(outcome or "")


def judge(results: Results, work: Work, size: int, target: Target) -> tuple[str, str]:
    """The target in words, and whether it is met."""
    own = results.figure(work, size, work.subject)
    bound = f"{target.bound:.2f}".rstrip("0").rstrip(".")
    if target.against in ("excess", "time"):
        words = f"≤ {bound} µs" + (" over no exchange" if target.against == "excess" else "")
        floor = own.baseline if own and target.against == "excess" else 0
        if own is None or floor is None:
            return words, "no figure"
        shown = f": {own.value - floor:+,.1f} µs" if floor else ""
        return words, ("met" if own.value - floor <= target.bound else "MISSED") + shown
    at_most = target.against in ("baseline", "blocking")
    if target.against == "peer":
        words = f"≥ {bound}x {LABELS[target.peer]}" if target.peer else f"≥ {bound}x"
        ratio = results.advantage(work, size, target.peer)
    elif target.against == "baseline":
        words = f"≤ {bound}x {'no exchange' if 'stencil' in work.test else 'contiguous'}"
        ratio = own.value / own.baseline if own and own.baseline else None
    elif target.against == "synchronized" and not work.blocking:
        words = f"≥ {bound}x synchronized"
        ratio = own.baseline / own.value if own and own.baseline else None
    else:
        other = results.figure(work.reference(target), size, work.subject)
        name = "cudaMalloc" if target.against == "device" else target.against
        words = f"{'≤' if at_most else '≥'} {bound}x {name}"
        ratio = own.value / other.value if own and other else None
        if ratio and own.unit == "us" and not at_most:
            ratio = 1 / ratio
    if ratio is None:
        return words, "no figure"
    met = ratio <= target.bound if at_most else ratio >= target.bound
    shown = "" if target.against == "peer" and not target.peer else f": {number(ratio)}x"
    return words, ("met" if met else "MISSED") + shown


def row(results: Results, work: Work, size: int) -> list[str] | None:
    names = [work.subject, *work.peers]
    if not any(results.outcome(work, size, name) for name in names):
        return None
    # The UCX lane's peer is a pml/ucx too, and shares that column.
    peers = {name.removeprefix("stock-"): cell(results.outcome(work, size, name))
             for name in work.peers}
    advantage = results.advantage(work, size)
    verdicts = [judge(results, work, size, target)
                for target in (work.target(size), *work.further) if target and target.covers(size)]
    return [work.title, size_label(size), cell(results.outcome(work, size, work.subject)),
            *(peers.get(name, "") for name in COLUMNS),
            f"{number(advantage)}x" if advantage else "",
            *("; ".join(verdict[part] for verdict in verdicts) for part in (0, 1))]


def sides_row(results: Results, work: Work, size: int) -> list[str] | None:
    names = (work.subject, work.subject + SIDE_B)
    a, b = (results.outcome(work, size, name) for name in names)
    if a is None and b is None:
        return None
    cells = [work.title, size_label(size), cell(a), cell(b)]
    if not isinstance(a, Figure) or not isinstance(b, Figure):
        return [*cells, "", "", ""]
    rounds = [[record["median"] for record in results.records(work, size, name)] for name in names]
    over, under = rounds if a.unit == "us" else reversed(rounds)
    least, most = min(over) / max(under), max(over) / min(under)
    ratio = a.value / b.value if a.unit == "us" else b.value / a.value
    count = min(map(len, rounds))
    verdict = "faster" if least > 1 else "slower" if most < 1 else "within noise"
    return [*cells, f"{number(ratio)}x", f"{number(least)} to {number(most)}" if count > 1 else "",
            verdict if count >= ROUNDS_FOR_VERDICT else ""]


def ratio_table(results: Results, targets: bool) -> str:
    if results.has_sides:
        head, make_row = ["Work", "Size", "A", "B", "Ratio", "Range", "B is"], sides_row
        legend = SIDES_LEGEND
    else:
        head, make_row = ["Work", "Size", "smipc", *(LABELS[name] for name in COLUMNS), "Ratio",
                          *(["Target", "Result"] if targets else [])], row
        legend = PEERS_LEGEND
    rows = [cells[:len(head)] for work in WORKS for size in work.sizes
            if (cells := make_row(results, work, size))]
    columns = [list(column) for column in zip(head, *rows) if any(column[1:])]
    for column in columns:
        width = max(3, *map(len, column))
        left = column[0] in ("Work", "Target", "Result", "B is")
        column[:] = [text.ljust(width) if left else text.rjust(width) for text in column]
        column.insert(1, "-" * width if left else "-" * (width - 1) + ":")

    libraries = {(launch.transport, re.split("[,\n]", launch.mpi)[0])
                 for launch in results.launches if launch.mpi}
    hardware = ", ".join(filter(None, [results.gpu, results.cpu]))
    lines = [
        plain(f"{hardware}; {results.date}."),
        plain("; ".join(f"{label(name)} on {mpi}" for name, mpi in sorted(libraries))),
        "",
        legend,
        "",
        *(f"| {' | '.join(cells)} |" for cells in zip(*columns)),
        *(f"\n{plain(note)}" for note in results.notes),
    ]
    return "\n".join(lines) + "\n"
