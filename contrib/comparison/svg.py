"""Just enough SVG for line and bar charts on logarithmic axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

INK = "#1f2328"
MUTED = "#656d76"
GRID = "#e3e6ea"


@dataclass(frozen=True)
class LogAxis:
    """Maps the values from low to high onto the pixels from start to end."""

    low: float
    high: float
    start: float
    end: float

    @staticmethod
    def around(values: Sequence[float], start: float, end: float) -> LogAxis:
        """From the round value (1 or 3 times a power of ten) below them to the one above."""
        steps = round_values(min(values) / 10, max(values) * 10, (1, 3))
        return LogAxis(max(step for step in steps if step < min(values)),
                       min(step for step in steps if step > max(values)), start, end)

    def __call__(self, value: float) -> float:
        fraction = math.log(value / self.low) / math.log(self.high / self.low)
        return self.start + fraction * (self.end - self.start)

    def ticks(self) -> list[float]:
        return round_values(self.low, self.high, (1,) if self.high > 1000 * self.low else (1, 3))


def round_values(low: float, high: float, leading: Sequence[int]) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    values = (digit * 10.0**power for power in powers for digit in leading)
    return [value for value in values if low <= value <= high]


class Canvas:
    def __init__(self, width: int, height: int, title: str) -> None:
        self._parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" font-size="12" '
            'font-family="Helvetica, Arial, DejaVu Sans, sans-serif">',
            f"<title>{escape(title)}</title>",
        ]
        self.box(0, 0, width, height, "#ffffff")  # keeps it legible on a dark page

    def text(self, x: float, y: float, text: str, anchor: str = "start", color: str = INK) -> None:
        printable = "".join(letter if letter.isprintable() else " " for letter in text)
        self._parts.append(f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{color}">'
                           f"{escape(printable)}</text>")

    def heading(self, x: float, y: float, text: str) -> None:
        self._parts.append(f'<text x="{x:.1f}" y="{y:.1f}" fill="{INK}" font-size="15" '
                           f'font-weight="bold">{escape(text)}</text>')

    def line(self, points: Sequence[tuple[float, float]], color: str, width: float = 1,
             dashed: bool = False) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        dashes = ' stroke-dasharray="5 4"' if dashed else ""
        self._parts.append(f'<polyline points="{path}" fill="none" stroke="{color}" '
                           f'stroke-width="{width}" stroke-linejoin="round"{dashes}/>')

    def dot(self, x: float, y: float, color: str) -> None:
        self._parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{color}"/>')

    def box(self, x: float, y: float, width: float, height: float, color: str) -> None:
        self._parts.append(f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" '
                           f'height="{height:.1f}" fill="{color}"/>')

    def document(self) -> str:
        return "\n".join([*self._parts, "</svg>", ""])
