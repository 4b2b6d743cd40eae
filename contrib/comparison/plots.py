"""What the plots show: a chart for each sweep of sizes, one for the stencil, and the headline."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .plan import FLOOR, WORKS, K, M, Work
from .results import Figure, Results
from .table import number, quantity
from .transports import SIDE_B, label

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION, ORANGE, GREEN = "#0072b2", "#d55e00", "#e69f00", "#009e73"
PURPLE, SKY = "#cc79a7", "#56b4e9"
COLORS = {"smipc": BLUE, "smipc-ucx": BLUE, "ucx": VERMILION, "stock-ucx": VERMILION,
          "ob1": ORANGE, "stock": GREEN, "mvapich": PURPLE, "ucc": SKY,
          "nccl": GREEN, "nccl-window": SKY, "nvshmem": ORANGE,
          f"smipc{SIDE_B}": VERMILION, f"smipc-ucx{SIDE_B}": VERMILION}
MUTED = "#656d76"

# MPS comes first: it stands in for a GPU each, as production jobs have.
HEADLINE = (
    ("Device latency, MPS", 8, "MPS: latency, 8 B"),
    ("Device latency, MPS", 16 * M, "MPS: latency, 16 MiB"),
    ("Device bandwidth, MPS", 64 * K, "MPS: bandwidth, 64 KiB"),
    ("Stencil step, rows, 2 ranks, MPS", 8 * K, "MPS: stencil step, rows"),
    ("Exchange beside an 8-block kernel, MPS", 16 * M, "MPS: 16 MiB beside a kernel"),
    ("Device allreduce, 4 ranks, MPS", 16 * M, "MPS: allreduce, 4 ranks, 16 MiB"),
    ("Latency in a graph, MPS", 64 * K, "MPS, graph: latency, 64 KiB"),
    ("Allreduce in a graph, 4 ranks, MPS", M, "MPS, graph: allreduce, 4 ranks, 1 MiB"),
    ("Device latency", 8, "No MPS: latency, 8 B"),
    ("Device bandwidth", 64 * K, "No MPS: bandwidth, 64 KiB"),
    ("Device bandwidth", 16 * M, "No MPS: bandwidth, 16 MiB"),
    ("Stencil step, rows, 2 ranks", 8 * K, "No MPS: stencil step, rows"),
    ("Stencil step, columns, 2 ranks", 8 * K, "No MPS: stencil step, columns"),
    ("Device allreduce, 4 ranks", 16 * M, "No MPS: allreduce, 4 ranks, 16 MiB"),
    ("Device alltoall, 4 ranks", M, "No MPS: alltoall, 4 ranks, 1 MiB"),
    ("Host latency", 8, "Host latency, 8 B"),
    ("Host bandwidth", M, "Host bandwidth, 1 MiB"),
)
# The chart has no room for these beside the bars for MPS.
WITHOUT_MPS_ONLY = {"No MPS: bandwidth, 16 MiB", "No MPS: stencil step, columns",
                    "No MPS: alltoall, 4 ranks, 1 MiB", "Host bandwidth, 1 MiB"}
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


@dataclass(frozen=True)
class LineChart:
    work: Work
    series: list[Series]


@dataclass(frozen=True)
class BarChart:
    title: str
    subtitle: str
    bars: list[Bar]


@dataclass(frozen=True)
class Plot:
    title: str
    hardware: str
    charts: list[LineChart | BarChart]  # side by side
    stretch: float = 1  # of the usual width


def transports_of(work: Work) -> tuple[str, ...]:
    return work.subject, work.subject + SIDE_B, *work.peers


def series_of(results: Results, work: Work) -> list[Series]:
    def figures(source: Work, name: str) -> dict[int, Figure]:
        return {size: f for size in source.sizes if (f := results.figure(source, size, name))}

    series = [Series(label(name), COLORS[name], figures(work, name))
              for name in transports_of(work)]
    if work.title == "Device latency":
        series.append(Series("bare IPC copy", MUTED, figures(FLOOR, FLOOR.subject), dashed=True))
    return [line for line in series if len(line.figures) > 2]


def hardware(results: Results, gpu: bool) -> str:
    return results.gpu if gpu and results.gpu else results.cpu


def stencil_plot(results: Results, subset: str, title: str) -> Plot | None:
    bars = [
        Bar(f"{work.test.removeprefix('stencil-').title()}, {work.ranks} ranks: {label(name)}",
            figure.value / figure.baseline, COLORS[name],
            f"{number(figure.value / figure.baseline)}x ({quantity(figure.value, figure.unit)})")
        for work in WORKS if work.subset == subset for name in transports_of(work)
        if (figure := results.figure(work, work.sizes[0], name)) and figure.baseline
    ]
    if not bars:
        return None
    chart = BarChart(f"{title}, 1024 x 1024 doubles a rank",
                     "Time relative to the same step with no halo exchange; lower is better", bars)
    return Plot(title, hardware(results, gpu=True), [chart], stretch=1.5)


def headline_plot(results: Results) -> Plot | None:
    """The ratios, beside the device latencies if they were measured."""
    bars = [Bar(text, ratio, BLUE if ratio >= 1 else VERMILION, f"{number(ratio)}x")
            for title, size, text in HEADLINE
            if (ratio := results.advantage(WORK_TITLED[title], size))]
    if not bars:
        return None
    if bars[0].label.startswith("MPS"):
        bars = [bar for bar in bars if bar.label not in WITHOUT_MPS_ONLY]
    latency = WORK_TITLED["Device latency, MPS"]
    if not series_of(results, latency):
        latency = WORK_TITLED["Device latency"]
    series = series_of(results, latency)
    chart = BarChart("smipc against the fastest peer",
                     "Times as fast, with two ranks unless stated", bars)
    return Plot("smipc and its peers", hardware(results, gpu=True),
                [LineChart(latency, series), chart] if series else [chart])


def plots(results: Results) -> Iterator[tuple[str, Plot]]:
    """The file name and the content of each plot that the results allow."""
    for name, plot in (("headline", headline_plot(results)),
                       ("stencil", stencil_plot(results, "stencil", "Stencil step")),
                       ("stencil-mps", stencil_plot(results, "mps-stencil", "Stencil step, MPS"))):
        if plot is not None:
            yield f"{name}.svg", plot
    for work in WORKS:
        series = series_of(results, work)
        if series and work is not FLOOR:
            name = re.sub(r"\W+", "-", work.title.lower())
            yield f"{name}.svg", Plot(work.title, hardware(results, work.gpu),
                                      [LineChart(work, series)])
