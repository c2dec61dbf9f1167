"""The ways from one page to the others."""

import re
from collections.abc import Collection, Sequence

from trialrun.commands.reports.html.frame import Choice, Place
from trialrun.commands.reports.html.nodes import Elsewhere
from trialrun.commands.reports.results import PageResult, ReportExecution
from trialrun.commands.reports.viewer.addresses import CHOICE, COMPARE, HISTORY, RUNS_PAGE, Mount
from trialrun.commands.reports.viewer.listing import comparison, previous
from trialrun.commands.reports.viewer.runs import Entry, part_of
from trialrun.commands.reports.viewer.summaries import Summaries, title_of
from trialrun.model import defaults
from trialrun.record.manifest import NESTED_RUNS
from trialrun_reporting.text import stimulus_page

_ATTEMPT = re.compile(r"@\w+", re.ASCII)
ALL_RUNS = Place("All runs", RUNS_PAGE)


class Navigation:
    """Among the runs as one request found them."""

    def __init__(
        self, entries: Sequence[Entry], summaries: Summaries, installed: Collection[str], own: str
    ) -> None:
        """`own` names the report that a run opens in."""
        self.entries, self._summaries = entries, summaries
        self._installed, self._own = installed, own
        self.usual = [entry for entry in entries if not entry.apart]
        self.by_key = {entry.key: entry for entry in entries}
        self._by_name = {entry.name: entry for entry in entries}

    def find(self, key: str) -> Entry | None:
        outer, _, part = key.partition(".")
        entry = self.by_key.get(outer)
        if entry and part:
            return part_of(entry, part) if part in NESTED_RUNS else None
        return entry

    def link(self, sampled: dict[str, Entry], to: Elsewhere) -> str | None:
        """Where a `to` leads, given the runs of the page that it is on. None if nowhere."""
        report = to.report or (defaults.REPORT if to.page else self._own)
        found = []
        for name, _, part in (folder.partition("/") for folder in to.runs):
            entry = sampled.get(name) or self._by_name.get(name)
            if entry and part:
                entry = self.find(f"{entry.key}.{part}")
            if entry is None:
                return None
            found.append(entry.key)
        if report not in (self._own, *self._installed) or not all(
            map(_ATTEMPT.fullmatch, to.trials)
        ):
            return None
        trials = tuple(locator[1:] for locator in to.trials)
        mount = Mount(tuple(dict.fromkeys(found)), None if report == self._own else report, trials)
        return mount.page(to.page)

    def sections(self, current: str | None, entry: Entry | None = None) -> list[Place]:
        """With `entry`, the comparison is the one that suits that run."""
        keys = comparison(entry, self._summaries.of(entry), self.entries) if entry else ()
        places = {
            RUNS_PAGE: ("Runs", RUNS_PAGE),
            HISTORY: ("History", str(Mount(report=HISTORY))),
            COMPARE: ("Compare", str(Mount(keys, COMPARE)) if keys else CHOICE),
        }
        there = (RUNS_PAGE, *self._installed)
        return [Place(*place, name == current) for name, place in places.items() if name in there]

    def trail(
        self, mount: Mount, base: str, execution: ReportExecution, page: PageResult | None
    ) -> list[Place]:
        """Runs, the run, the stimulus, the trial."""
        places, shown = [ALL_RUNS], [self.find(key) for key in mount.keys]
        if len(shown) == 1 and (entry := shown[0]):
            outer = self.by_key[entry.key.partition(".")[0]]
            if outer is not entry or mount.report or mount.trials:
                places.append(Place(title_of(outer), str(Mount((outer.key,)))))
            inner = mount.report.capitalize() if mount.report else title_of(entry)
            places.append(Place(inner, base))
        elif mount.report in (HISTORY, COMPARE):
            places.append(Place("History" if mount.report == HISTORY else "Comparison", base))
        else:
            places.append(Place(f"{len(execution.sample.folders):,} runs", base))
        if page and page is not execution.front_page:
            places += [Place(one.title, base + one.route[1:]) for one in _down_to(page, execution)]
        return [*places[:-1], Place(places[-1].text, None, True)]

    def nearby(self, mount: Mount, shown: Sequence[Entry]) -> list[Place]:
        if mount.report == COMPARE and len(shown) == 2:
            sides = zip(("Baseline", "Treatment"), shown, strict=True)
            return [Place(f"{side}'s run", str(Mount((one.key,)))) for side, one in sides]
        if len(mount.keys) != 1 or mount.report:
            return []
        [entry], places = shown, dict[str, Entry]()
        if entry in self.usual:
            at = self.usual.index(entry)
            places |= {"Older run": self.usual[at - 1]} if at else {}
            places |= {"Newer run": self.usual[at + 1]} if at < len(self.usual) - 2 else {}
            if entry != (newest := self.usual[-1]):
                places[f"Newest run: {title_of(newest)}"] = newest
        found = [Place(text, str(Mount((one.key,)))) for text, one in places.items()]
        if self._own != defaults.REPORT and defaults.REPORT in self._installed:
            found.append(Place("Standard report", str(Mount(mount.keys, defaults.REPORT))))
        return found

    def choice(self, chosen: Sequence[str] = ()) -> Choice | None:
        """By default it offers the newest run, and the one before."""
        if COMPARE not in self._installed:
            return None
        if len(chosen) != 2 and len(self.entries) > 1:
            newest = (self.usual or self.entries)[-1]
            other = next(one for one in reversed(self.entries) if one is not newest)
            chosen = (previous(newest, self.entries) or other).key, newest.key
        return Choice(CHOICE, [(one.key, self._option(one)) for one in self.entries[::-1]], chosen)

    def _option(self, entry: Entry) -> str:
        words = [title_of(entry), ", ".join(sorted(entry.specs)[:2])]
        if summary := self._summaries.known(entry):
            kind = None if summary.kind == "eval" else summary.kind
            words[1:] = ", ".join(summary.specs[:2]), kind or "", (summary.commit or "")[:8]
        return " · ".join(filter(None, words))


def _down_to(page: PageResult, execution: ReportExecution) -> list[PageResult]:
    """The pages above it, and itself. A trial's is beneath its stimulus's, whatever its route."""
    slot = next((one for one in execution.sample.included if one.locator == page.id), None)
    parent = stimulus_page(slot.stimulus) if slot else None
    if found := [one for one in execution.pages if one.id == parent]:
        return [*found, page]
    parts = page.route.split("/")
    routes = ("/".join(parts[:depth]) for depth in range(2, len(parts) + 1))
    return [execution.routes[route] for route in routes if route in execution.routes]
