"""A run in a few words, for the list of runs and for the head of its pages."""

from collections import defaultdict
from dataclasses import dataclass

from trialrun.commands.reports.cache import RunCache
from trialrun.commands.reports.checks import check_of, check_result
from trialrun.commands.reports.html.nodes import Tone
from trialrun.commands.reports.viewer.runs import Entry
from trialrun.record import StoredRun, StoredSlot
from trialrun.record.names import time_in_name
from trialrun_core import TrialrunError
from trialrun_reporting.text import moment
from trialrun_stats import Tally

_TONES: dict[str, Tone] = {"passed": "good", "better": "good", "failed": "bad", "worse": "bad"}
_TONES |= {"error": "warning", "incomplete": "warning", "unknown": "warning", "running": "info"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    result: str
    """Its verdict, or why it has none."""
    tone: Tone
    reason: str | None = None
    finished: bool = False
    recorded: int | None = None
    planned: int | None = None
    kind: str | None = None
    commit: str | None = None
    branch: str | None = None
    specs: tuple[str, ...] = ()
    sides: tuple[tuple[str, Tally], ...] = ()
    """Each variant and model by itself, since one rate over them all would mean nothing."""


def when(entry: Entry) -> str:
    at = moment(entry.started_at)
    return f"{at.day} {at:%b %Y, %H:%M:%S}" if at else entry.started_at


def title_of(entry: Entry) -> str:
    """Its date, unless somebody gave its folder a name."""
    is_dated = time_in_name(entry.name) and entry.name.endswith("Z")
    return when(entry) if is_dated else entry.name


def _verdict(run: StoredRun) -> str:
    if check_of(run):
        found = check_result(run).value or {}
        skills = found.get("skills", ())
        if any(one.get("passed") is False for one in skills):
            return "failed"  # A skill can be better, and still trigger on the wrong queries.
        verdicts = (one.get("verdict") for one in skills or [found])
        return ", ".join(dict.fromkeys(filter(None, verdicts))) or "finished"
    if run.passed is False:
        return "failed"
    return "passed" if run.passed and run.tally.judged else "finished"


def _sides(run: StoredRun) -> tuple[tuple[str, Tally], ...]:
    if check_of(run) in ("audit", "skill test"):  # Cheats and trigger queries are not tasks.
        return ()
    has_variants = len({one.variant for one in run.evals}) > 1
    has_models = len({(one.name, one.variant) for one in run.evals}) < len(run.evals)
    slots: dict[str, list[StoredSlot]] = defaultdict(list)
    for one in run.evals:
        name = [one.variant] * has_variants + [one.model or "default"] * has_models
        slots["@".join(name)] += one.slots
    return tuple((name, Tally.of(slot.result for slot in own)) for name, own in slots.items())


def _summarise(run: StoredRun) -> Summary:
    progress, manifest = run.progress, run.manifest
    finished = progress.state == "finished"
    result = _verdict(run) if finished else str(progress)
    is_experiment = len({one.variant for one in run.evals}) > 1
    return Summary(
        result=result,
        tone=_TONES.get(result if finished else progress.state, "muted"),
        reason=progress.reason or run.damage,
        finished=finished,
        recorded=progress.recorded,
        planned=progress.planned,
        kind=run.label or ("experiment" if is_experiment else "eval"),
        commit=manifest.commit if manifest else None,
        branch=manifest.branch if manifest else None,
        specs=tuple(dict.fromkeys(one.name for one in run.evals)),
        sides=_sides(run),
    )


class Summaries:
    """Each is kept until its run changes. Threads may share it."""

    def __init__(self, cache: RunCache) -> None:
        self._cache = cache
        self._made: dict[str, tuple[str, Summary]] = {}

    def known(self, entry: Entry) -> Summary | None:
        stamp, summary = self._made.get(entry.key, (None, None))
        return summary if stamp == entry.stamp else None

    def of(self, entry: Entry) -> Summary:
        if (summary := self.known(entry)) is None:
            try:
                summary = _summarise(self._cache.open(entry.locate()))
            except (TrialrunError, OSError) as error:
                summary = Summary(result="cannot be read", tone="warning", reason=str(error))
            self._made[entry.key] = entry.stamp, summary
        return summary
