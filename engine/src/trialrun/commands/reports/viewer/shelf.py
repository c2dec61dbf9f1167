"""The reports that a viewer offers, and their executions while the runs stay the same."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from trialrun.commands.reports.cache import RunCache
from trialrun.commands.reports.errors import Misuse
from trialrun.commands.reports.execution import LazyExecution, open_report
from trialrun.commands.reports.selection import chosen_report, load_report
from trialrun.commands.reports.viewer.addresses import COMPARE, HISTORY, Mount
from trialrun.commands.reports.viewer.own_report import OwnReport
from trialrun.commands.reports.viewer.runs import Entry, digest
from trialrun.inputs.plugins import new_plugins
from trialrun.inputs.project import Project
from trialrun_core import TrialrunError
from trialrun_core.loader import kinds
from trialrun_core.report import Report

_KEPT = 8


@dataclass(frozen=True, kw_only=True)
class Home:
    """What the front page shows: by default the newest run, in the project's report."""

    paths: Sequence[Path] = ()
    every: bool = False
    report: str | None = None
    experiments: Sequence[str] = ()
    stimuli: Sequence[str] = ()

    @property
    def of_several(self) -> str | None:
        """Its report, if that is one in which no single run should open."""
        return self.report if self.report in (HISTORY, COMPARE) else None


@dataclass(frozen=True)
class Opened:
    execution: LazyExecution
    entries: dict[str, Entry]
    """By their names in the sample."""
    notices: Sequence[str]


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    stamp: str = ""
    opened: Opened | None = None


class Shelf:
    """Threads may share it."""

    def __init__(self, project: Project, home: Home, runs: RunCache) -> None:
        self._home, self._runs = home, runs
        self.installed = frozenset(new_plugins().names(kinds.REPORT))
        self._named = cache(partial(load_report, base=project.root))
        self.own = OwnReport(*chosen_report(None if home.of_several else home.report, project))
        self.own_name = ""
        """Of the report that a run opens in. With --report history, it need not even load."""
        if home.of_several:
            self._named(home.of_several)
        with suppress(*[TrialrunError] * bool(home.of_several)):
            self.own_name = self.own.load()[0].name
        self._lock = threading.Lock()
        self._slots: dict[Mount, _Slot] = {}

    def open(self, mount: Mount, entries: Sequence[Entry]) -> Opened:
        with self._lock:
            slot = self._slots[mount] = self._slots.pop(mount, _Slot())
            if len(self._slots) > _KEPT:  # Its file closes when the last request has let go.
                del self._slots[next(iter(self._slots))]
        stamp = digest(self.own.edition(), [(entry.key, entry.stamp) for entry in entries])
        with slot.lock:
            if slot.opened is None or slot.stamp != stamp:
                slot.opened = None
                slot.opened, slot.stamp = self._open(mount, entries), stamp
            return slot.opened

    def _open(self, mount: Mount, entries: Sequence[Entry]) -> Opened:
        # An address can name no file, and `load_report` says how to install what is missing.
        if mount.report and mount.report not in {*self.installed, HISTORY, COMPARE}:
            raise Misuse(f'no report "{mount.report}" is installed')
        report, stale = (self._named(mount.report), None) if mount.report else self.own.load()
        try:
            execution, left_out = self._plan(report, mount, entries), []
        except TrialrunError:
            if mount.keys:
                raise
            problems = {entry.key: self._problem(entry) for entry in entries}
            left_out = [f"{e.name} is left out: {why}" for e in entries if (why := problems[e.key])]
            entries = [entry for entry in entries if not problems[entry.key]]
            if not (left_out and entries):
                raise
            execution = self._plan(report, mount, entries)
        sampled = dict(zip(execution.sample.folders, entries, strict=True))
        return Opened(execution, sampled, [*filter(None, [stale]), *left_out])

    def _plan(self, report: Report, mount: Mount, entries: Sequence[Entry]) -> LazyExecution:
        return open_report(
            report,
            [entry.locate() for entry in entries],
            experiments=self._home.experiments if mount.filtered else (),
            stimuli=self._home.stimuli if mount.filtered else (),
            trials=[f"@{attempt}" for attempt in mount.trials],
            cache=self._runs,
        )

    def _problem(self, entry: Entry) -> str | None:
        try:
            self._runs.open(entry.locate())
        except (TrialrunError, OSError) as error:
            return str(error)
        return None

    def holder(self, attempt: str, entries: Sequence[Entry]) -> Entry | None:
        """The newest run that has a trial."""
        for entry in reversed(entries):
            with suppress(TrialrunError, OSError):
                if any(one.attempt_id == attempt for one in self._runs.open(entry.locate()).slots):
                    return entry
        return None
