"""The choice of spec and of period. Each is a page, so an export has them too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from trialrun_core.report import Run
from trialrun_report_compare.links import segment
from trialrun_report_compare.nodes import Node, link, row_of, text
from trialrun_report_history.labels import started
from trialrun_report_history.timeline import Step

_FEW_RUNS = 12  # So few need no periods.


class Period(NamedTuple):
    length: int
    unit: str

    def of(self, steps: Sequence[Step]) -> list[Step]:
        """Days count back from the newest run, so that an export says the same a year later."""
        if self.unit == "runs":
            numbers = set(sorted({step.number for step in steps})[-self.length :])
            return [step for step in steps if step.number in numbers]
        dated = [(day, step) for step in steps if (day := started(step))]
        newest = max((day for day, _ in dated), default=None)
        return [step for day, step in dated if newest and newest - day < timedelta(self.length)]


_PERIODS = Period(10, "runs"), Period(50, "runs"), Period(7, "days"), Period(30, "days")


@dataclass(frozen=True)
class View:
    spec: str | None = None
    period: Period | None = None

    @property
    def _last(self) -> list[str]:
        return [f"{self.period.length}-{self.period.unit}"] if self.period else []

    @property
    def id(self) -> str:
        spec = self.spec if (self.spec or "").isprintable() else ascii(self.spec)
        parts = [f"last-{last}" for last in self._last] + [f"spec:{spec}"] * (spec is not None)
        return ":".join(parts) or "history"

    @property
    def route(self) -> str:
        base = "" if self.spec is None else f"/specs/{segment(self.spec)}"
        return base + "".join(f"/last/{last}" for last in self._last) or "/"

    @property
    def period_name(self) -> str:
        return f"Last {self.period.length} {self.period.unit}" if self.period else "All runs"


def views_of(runs: Sequence[Run]) -> list[View]:
    specs, found = sorted({run.spec for run in runs}), []
    for spec in [None, *specs] if len(specs) > 1 else [None]:
        count = len({run.folder for run in runs if spec in (None, run.spec)})
        periods = [one for one in _PERIODS if one.unit == "days" or one.length < count]
        found += [View(spec, period) for period in [None, *periods * (count > _FEW_RUNS)]]
    return found


def choosers(views: Sequence[View], current: View) -> list[Node]:
    def row(choices: Sequence[tuple[str, View]]) -> list[Node]:
        chips = [text(n) if view == current else link(n, route=view.route) for n, view in choices]
        return [row_of(*chips)] * (len(chips) > 1)

    def with_period(view: View) -> View:
        return kept if (kept := replace(view, period=current.period)) in views else view

    specs = [(one.spec or "All specs", with_period(one)) for one in views if not one.period]
    return row(specs) + row([(v.period_name, v) for v in views if v.spec == current.spec])
