"""Where things go in a chart. Positions are percentages, so it fits any width unscaled."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from trialrun.base.text import shorten
from trialrun.commands.reports.html.nodes import Axis, Bars, Plot, Point, Waterfall
from trialrun_core.report import format_value

_MOST_LABELS = 12
_MOST_LARGE_DOTS = 60
_MINUTE = 60_000
_CLOCK_STEPS = [_MINUTE * minutes for minutes in (0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 360)]


class Scale:
    """A numeric axis from zero, unless `min` says otherwise, with round ticks."""

    named = False

    def __init__(self, axis: Axis, values: Iterable[float | None]) -> None:
        known = [value for value in values if value is not None]
        low = min([*known, 0 if axis.min is None else axis.min])
        high = max([*known, low if axis.max is None else axis.max])
        span = high - low if high - low > max(abs(high), 1) * 1e-9 else max(abs(high), 1)
        unit = 10.0 ** math.floor(math.log10(span / 4))
        steps = [unit * factor for factor in (1, 2, 2.5, 5, 10)]
        if axis.format == "duration" and _MINUTE * 0.7 < span <= 4 * _CLOCK_STEPS[-1]:
            steps = _CLOCK_STEPS
        elif axis.format == "number" and all(value == int(value) for value in known):
            steps = [max(step, 1) for step in steps if step != 2.5]
        step = next(step for step in steps if span / step <= 4 + 1e-9)
        first, last = math.floor(low / step + 1e-9), math.ceil((low + span) / step - 1e-9)
        self._low, self._span = first * step, (last - first) * step
        self.ticks = [
            (self.at(n * step), format_value(n * step, axis.format)) for n in range(first, last + 1)
        ]
        self.zero = min(max(self.at(0), 0), 100)

    def at(self, value: float | str) -> float:
        return round((float(value) - self._low) / self._span * 100, 2)

    def extent(self, start: float, length: float) -> tuple[float, float]:
        """Never too thin to see."""
        return self.at(start), max(round(length / self._span * 100, 2), 0.4)


class Categories:
    """An axis of names, in the order in which they first appear."""

    named = True

    def __init__(self, values: Iterable[float | str | None]) -> None:
        names = dict.fromkeys(str(value) for value in values if value is not None)
        self._places = {name: (n + 0.5) / len(names) * 100 for n, name in enumerate(names)}
        shown = list(names)[:: math.ceil(len(names) / 4)]
        self.ticks = [(self.at(name), shorten(name, 16)) for name in shown]

    def at(self, value: float | str) -> float:
        return round(self._places[str(value)], 2)


def bars_scale(node: Bars) -> Scale:
    return Scale(node.axis, (n for bar in node.items for n in (bar.value, bar.low, bar.high)))


def waterfall_scale(node: Waterfall) -> Scale:
    ends = (n for span in node.items for n in (span.start, span.start + (span.duration or 0)))
    return Scale(Axis(label="", format="duration"), ends)


@dataclass(slots=True)
class Placed:
    point: Point
    series: int
    x: float
    y: float
    """From the top."""
    interval: tuple[float, float] | None
    label_shift: float | None = None
    """How far below the point its label goes, in pixels. None leaves it to the tooltip."""


class Layout:
    def __init__(self, node: Plot, kind: str) -> None:
        points = [point for series in node.series for point in series.points]
        xs = [point.x for point in points]
        numbers = [x for x in xs if not isinstance(x, str)]
        self.x = (
            Scale(node.x, numbers) if len(numbers) == len(xs) else Categories([*node.x.names, *xs])
        )
        self.y = Scale(node.y, (n for point in points for n in (point.y, point.low, point.high)))
        self.points: list[Placed] = []
        self.segments: list[tuple[Placed, Placed]] = []
        for index, series in enumerate(node.series):
            placed = [self._place(point, index) for point in series.points]
            self.points += filter(None, placed)
            if kind == "line":  # A missing value leaves a gap.
                self.segments += [(a, b) for a, b in pairwise(placed) if a and b]
        self.missing = len(points) - len(self.points)
        named = [one for one in self.points if one.point.label]
        named = [one for one in named if kind == "scatter" or one.point.tone]
        self.labelled = named if len(named) <= _MOST_LABELS else []
        _place_labels(self.labelled)
        self.points.sort(key=lambda one: bool(one.point.tone))  # So that nothing covers a mark.
        self.dense = any(len(series.points) > _MOST_LARGE_DOTS for series in node.series)
        self.inset = any(len(text) > 7 for _, text in self.y.ticks)

    def _place(self, point: Point, series: int) -> Placed | None:
        if point.x is None or point.y is None:
            return None
        interval = None
        if point.low is not None and point.high is not None:
            interval = 100 - self.y.at(point.low), 100 - self.y.at(point.high)
        return Placed(point, series, self.x.at(point.x), 100 - self.y.at(point.y), interval)


def _place_labels(points: list[Placed]) -> None:
    """For a page without scripts, whatever its width. `report.js` measures, and fits in more."""
    taken: list[float] = []
    for one in points:
        for shift in (0, 15, -15, 30):
            y = one.y * 2.2 + shift  # The plot is 220 pixels high.
            if y < 218 and all(abs(y - other) >= 15 for other in taken):
                one.label_shift = shift
                taken.append(y)
                break
