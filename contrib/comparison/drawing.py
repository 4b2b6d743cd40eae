"""Draws the plots as SVG. Only this module needs matplotlib."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

from .plan import K, M
from .plots import MUTED, BarChart, LineChart, Plot
from .table import scaled, size_label

if "text.parse_math" not in matplotlib.rcParams:
    raise ImportError(f"matplotlib {matplotlib.__version__} is older than 3.6")

INK, GRID = "#1f2328", "#e3e6ea"
SIZE_TICKS = (8, 64, 512, 4 * K, 64 * K, M, 16 * M)

# In points, from the lower left corner.
CHART_WIDTH, HEIGHT, MARGIN = 360, 285, 15
TITLE_Y, SUBTITLE_Y, LEGEND_Y, HARDWARE_Y = 264, 250, 236, 9
LINES_TOP, BARS_TOP, BOTTOM = 219, 237, 41
BAR_PITCH, GAP = 24, 5

STYLE: Any = {
    "text.parse_math": False,  # a $ in the name of a machine is only a $
    "svg.fonttype": "none",
    "svg.hashsalt": "smipc",  # or the ids would be random
    # matplotlib brings the first, so the layout does not depend on the fonts that are installed.
    # A viewer without it falls back on narrower ones, which fit too.
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "text.color": INK,
    "figure.facecolor": "white",  # keeps it legible on a dark page
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
    "ytick.major.pad": GAP,
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0,
    "legend.columnspacing": 1.1,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
}


def round_values(low: float, high: float, leading: Sequence[int] = (1, 3)) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    values = (digit * 10.0**power for power in powers for digit in leading)
    return [value for value in values if low <= value <= high]


def round_limits(values: Sequence[float]) -> tuple[float, float]:
    """The round value below them all, and the one above."""
    low, high = min(values), max(values)
    steps = round_values(low / 10, high * 10)
    return max(step for step in steps if step < low), min(step for step in steps if step > high)


def grid_values(low: float, high: float) -> list[float]:
    return round_values(low, high, (1,) if high > 1000 * low else (1, 3))


def widest(texts: Iterable[str]) -> float:
    measure = TextToPath().get_text_width_height_descent
    return max(float(measure(text, FontProperties(), ismath=False)[0]) for text in texts)


def fraction(figure: Figure, x: float, y: float) -> tuple[float, float]:
    return x / (72 * figure.get_figwidth()), y / HEIGHT


def add_axes(figure: Figure, left: float, right: float, bottom: float, top: float) -> Axes:
    corner, size = fraction(figure, left, bottom), fraction(figure, right - left, top - bottom)
    return figure.add_axes((*corner, *size))


def draw_heading(figure: Figure, left: float, title: str, subtitle: str) -> None:
    figure.text(*fraction(figure, left, TITLE_Y), title, size=11.25, weight="bold")
    figure.text(*fraction(figure, left, SUBTITLE_Y), subtitle, color=MUTED)


def draw_lines(figure: Figure, left: float, right: float, chart: LineChart) -> None:
    points = [point for series in chart.series for point in series.figures.values()]
    unit, sizes = points[0].unit, chart.work.sizes
    better = "lower" if unit == "us" else "higher"
    draw_heading(figure, left, chart.work.title, f"By message size; {better} is better")

    low, high = round_limits([point.value for point in points])
    ticks = grid_values(low, high)
    labels = ["{:g} {}".format(*scaled(tick, unit)) for tick in ticks]
    axes = add_axes(figure, left + widest(labels) + GAP, right - GAP, BOTTOM, LINES_TOP)
    axes.loglog()
    axes.minorticks_off()
    axes.set_ylim(low, high)
    axes.set_yticks(ticks, labels)
    axes.grid(axis="y", clip_on=False)
    padding = (sizes[-1] / sizes[0]) ** 0.025
    axes.set_xlim(sizes[0] / padding, sizes[-1] * padding)
    marked = [size for size in SIZE_TICKS if sizes[0] <= size <= sizes[-1]]
    axes.set_xticks(marked, [size_label(size) for size in marked])

    for index, series in enumerate(chart.series):
        axes.plot(
            list(series.figures),
            [point.value for point in series.figures.values()],
            "--" if series.dashed else "o-",
            label=series.label,
            color=series.color,
            linewidth=1.1 if series.dashed else 1.65,
            markersize=3.5,
            clip_on=False,
            zorder=3 + len(chart.series) - index,  # smipc, the first, lies on top
        )
    axes.legend(
        loc="center left",
        bbox_to_anchor=fraction(figure, left, LEGEND_Y),
        bbox_transform=figure.transFigure,
        ncols=len(chart.series),
        fontsize=9 if len(chart.series) <= 4 else 7.5,  # or the row would overflow
    )


def draw_bars(figure: Figure, left: float, right: float, chart: BarChart) -> None:
    """Bars grow from 1x, to the left for a ratio below it."""
    draw_heading(figure, left, chart.title, chart.subtitle)
    bars = chart.bars
    labels, ratios = [bar.label for bar in bars], [bar.ratio for bar in bars]
    axes = add_axes(
        figure,
        left + widest(labels) + 2 * GAP,
        right - widest(bar.text for bar in bars) - GAP,
        max(BOTTOM, BARS_TOP - BAR_PITCH * len(bars)),
        BARS_TOP,
    )
    axes.semilogx()
    axes.spines["bottom"].set_visible(False)
    low, high = min(1, *ratios), max(10, *ratios)
    axes.set_xlim(low, high)
    decades = round_values(low, high, (1,))
    # The labels would collide beyond a handful, in the room that the headline leaves them.
    stride = math.ceil(len(decades) / (5 * (right - left) / CHART_WIDTH))
    named = [tick for tick in decades if round(math.log10(tick)) % stride == 0]
    ticks = grid_values(low, high)
    axes.set_xticks(ticks, [f"{tick:g}x" if tick in named else "" for tick in ticks])
    axes.minorticks_off()
    axes.tick_params(axis="x", color=GRID)
    axes.grid(axis="x", clip_on=False)
    axes.axvline(1, color=MUTED, linewidth=0.8, clip_on=False, zorder=0.9)
    axes.set_ylim(len(bars) - 0.5, -0.5)
    axes.set_yticks(range(len(bars)), labels, color=INK)
    axes.tick_params(axis="y", pad=2 * GAP)

    for row, bar in enumerate(bars):
        # The edge keeps a bar of 1x visible.
        axes.barh(row, bar.ratio - 1, 0.6, 1, color=bar.color, edgecolor=bar.color, clip_on=False)
        axes.annotate(
            bar.text,
            (max(1, bar.ratio), row),
            (GAP, 0),
            textcoords="offset points",
            verticalalignment="center_baseline",
            annotation_clip=False,
        )


def render(plot: Plot) -> bytes:
    """The same plot gives the same bytes, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        width = CHART_WIDTH * plot.stretch
        figure = Figure(figsize=(len(plot.charts) * width / 72, HEIGHT / 72))
        for index, chart in enumerate(plot.charts):
            left, right = index * width + MARGIN, (index + 1) * width - MARGIN
            if isinstance(chart, LineChart):
                draw_lines(figure, left, right, chart)
            else:
                draw_bars(figure, left, right, chart)
        # XML cannot hold control characters, even escaped.
        hardware = "".join(letter if letter.isprintable() else " " for letter in plot.hardware)
        figure.text(*fraction(figure, MARGIN, HARDWARE_Y), hardware, color=MUTED)

        document = io.BytesIO()
        metadata = {"Title": plot.title, "Date": None, "Creator": None}
        figure.savefig(document, format="svg", metadata=metadata)
        return document.getvalue()
