"""The plots: a chart for each sweep of sizes, one for the stencil, and the headline."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .plan import FLOOR, WORKS, K, M, Work
from .results import Figure, Results
from .svg import GRID, INK, MUTED, Canvas, LogAxis
from .table import number, quantity, scaled, size_label
from .transports import LABELS

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION, ORANGE, GREEN = "#0072b2", "#d55e00", "#e69f00", "#009e73"
COLORS = {"smipc": BLUE, "smipc-ucx": BLUE, "ucx": VERMILION, "stock-ucx": VERMILION,
          "ob1": ORANGE, "stock": GREEN}
SIZE_TICKS = (8, 64, 512, 4 * K, 64 * K, M, 16 * M)
PANEL_WIDTH, HEIGHT, TOP, BOTTOM, MARGIN = 480, 380, 88, 326, 20
LETTER_WIDTH = 6.8

HEADLINE = (
    ("Device latency", 8, "Device latency, 8 B"),
    ("Device bandwidth", 64 * K, "Device bandwidth, 64 KiB"),
    ("Device bandwidth", 16 * M, "Device bandwidth, 16 MiB"),
    ("Stencil step, rows, 2 ranks", 8 * K, "Stencil step, rows"),
    ("Stencil step, columns, 2 ranks", 8 * K, "Stencil step, columns"),
    ("Device allreduce, 4 ranks", 16 * M, "Allreduce, 4 ranks, 16 MiB"),
    ("Device alltoall, 4 ranks", M, "Alltoall, 4 ranks, 1 MiB"),
    ("Device latency, MPS", 8, "Device latency, MPS, 8 B"),
    ("Host latency", 8, "Host latency, 8 B"),
    ("Host bandwidth", M, "Host bandwidth, 1 MiB"),
)
WORK_TITLED = {work.title: work for work in WORKS}


@dataclass(frozen=True)
class Series:
    label: str
    color: str
    figures: dict[int, Figure]
    dashed: bool = False


@dataclass(frozen=True)
class Bar:
    label: str
    ratio: float
    color: str
    text: str


def series_of(results: Results, work: Work) -> list[Series]:
    def figures(source: Work, name: str) -> dict[int, Figure]:
        return {size: f for size in source.sizes if (f := results.figure(source, size, name))}

    series = [Series(LABELS[name], COLORS[name], figures(work, name))
              for name in (work.subject, *work.peers)]
    if work.title == "Device latency":
        series.append(Series("bare IPC copy", MUTED, figures(FLOOR, FLOOR.subject), dashed=True))
    return [line for line in series if len(line.figures) > 2]


def draw_heading(canvas: Canvas, left: float, title: str, subtitle: str) -> None:
    canvas.heading(left + MARGIN, 28, title)
    canvas.text(left + MARGIN, 47, subtitle, color=MUTED)


def draw_lines(canvas: Canvas, work: Work, series: list[Series]) -> None:
    figures = [figure for line in series for figure in line.figures.values()]
    unit = figures[0].unit
    x = LogAxis(work.sizes[0], work.sizes[-1], 96, PANEL_WIDTH - 32)
    y = LogAxis.around([figure.value for figure in figures], BOTTOM, TOP)
    draw_heading(canvas, 0, work.title,
                 f"By message size; {'lower' if unit == 'us' else 'higher'} is better")
    for tick in y.ticks():
        canvas.line([(x.start - 8, y(tick)), (x.end + 8, y(tick))], GRID)
        canvas.text(x.start - 14, y(tick) + 4, "{:g} {}".format(*scaled(tick, unit)), "end", MUTED)
    canvas.line([(x.start - 8, BOTTOM), (x.end + 8, BOTTOM)], MUTED)
    for size in filter(lambda size: x.low <= size <= x.high, SIZE_TICKS):
        canvas.line([(x(size), BOTTOM), (x(size), BOTTOM + 4)], MUTED)
        canvas.text(x(size), BOTTOM + 18, size_label(size), "middle", MUTED)

    key: float = MARGIN
    for line in series:
        canvas.line([(key, 66), (key + 16, 66)], line.color, 2.5, line.dashed)
        canvas.text(key + 21, 70, line.label)
        key += 34 + LETTER_WIDTH * len(line.label)
    for line in reversed(series):
        points = [(x(size), y(figure.value)) for size, figure in line.figures.items()]
        canvas.line(points, line.color, 1.5 if line.dashed else 2.2, line.dashed)
        for point in [] if line.dashed else points:
            canvas.dot(*point, line.color)


def draw_bars(canvas: Canvas, left: float, right: float, bars: list[Bar]) -> None:
    """Bars grow from 1x, to the left for a ratio below it."""
    labels_end = left + MARGIN + LETTER_WIDTH * max(len(bar.label) for bar in bars)
    room = LETTER_WIDTH * max(len(bar.text) for bar in bars)
    ratios = [bar.ratio for bar in bars]
    x = LogAxis(min(1, *ratios), max(10, *ratios), labels_end + 10, right - MARGIN - room)
    top = TOP - 24
    pitch = min(32, (BOTTOM - top) / len(bars))
    bottom = top + pitch * len(bars)
    for tick in x.ticks():
        canvas.line([(x(tick), top), (x(tick), bottom + 4)], MUTED if tick == 1 else GRID)
        if f"{tick:e}".startswith("1"):
            canvas.text(x(tick), bottom + 18, f"{tick:g}x", "middle", MUTED)
    for index, bar in enumerate(bars):
        middle = top + (index + 0.5) * pitch
        start, end = sorted((x(1), x(bar.ratio)))
        canvas.text(labels_end, middle + 4, bar.label, "end")
        canvas.box(start, middle - 0.32 * pitch, max(end - start, 1.5), 0.64 * pitch, bar.color)
        canvas.text(end + 6, middle + 4, bar.text, color=INK)


def finish(canvas: Canvas, results: Results, gpu: bool) -> str:
    hardware = results.gpu if gpu and results.gpu else results.cpu
    canvas.text(MARGIN, HEIGHT - 12, hardware, color=MUTED)
    return canvas.document()


def stencil_plot(results: Results) -> str | None:
    bars = [
        Bar(f"{work.test.removeprefix('stencil-').title()}, {work.ranks} ranks: {LABELS[name]}",
            figure.value / figure.baseline, COLORS[name],
            f"{number(figure.value / figure.baseline)}x ({quantity(figure.value, figure.unit)})")
        for work in WORKS if work.subset == "stencil" for name in (work.subject, *work.peers)
        if (figure := results.figure(work, work.sizes[0], name)) and figure.baseline
    ]
    if not bars:
        return None
    width = 3 * PANEL_WIDTH // 2
    canvas = Canvas(width, HEIGHT, "Stencil step")
    draw_heading(canvas, 0, "Stencil step, 1024 x 1024 doubles a rank",
                 "Time relative to the same step with no halo exchange; lower is better")
    draw_bars(canvas, 0, width, bars)
    return finish(canvas, results, gpu=True)


def headline_plot(results: Results) -> str | None:
    """The ratios, beside the device latencies if they were measured."""
    bars = [Bar(label, ratio, BLUE if ratio >= 1 else VERMILION, f"{number(ratio)}x")
            for title, size, label in HEADLINE
            if (ratio := results.advantage(WORK_TITLED[title], size))]
    if not bars:
        return None
    latency = WORK_TITLED["Device latency"]
    series = series_of(results, latency)
    left = PANEL_WIDTH if series else 0
    canvas = Canvas(left + PANEL_WIDTH, HEIGHT, "smipc and its peers")
    if series:
        draw_lines(canvas, latency, series)
    draw_heading(canvas, left, "smipc against the faster peer",
                 "Times as fast, with two ranks unless stated")
    draw_bars(canvas, left, left + PANEL_WIDTH, bars)
    return finish(canvas, results, gpu=True)


def plots(results: Results) -> Iterator[tuple[str, str]]:
    """The file name and the text of each plot that the results allow."""
    for name, document in (("headline", headline_plot(results)),
                           ("stencil", stencil_plot(results))):
        if document is not None:
            yield f"{name}.svg", document
    for work in WORKS:
        series = series_of(results, work)
        if series and work is not FLOOR:
            canvas = Canvas(PANEL_WIDTH, HEIGHT, work.title)
            draw_lines(canvas, work, series)
            name = re.sub(r"\W+", "-", work.title.lower())
            yield f"{name}.svg", finish(canvas, results, work.gpu)
