"""A page's address: which report, over which runs, and then the report's own route.

No route starts with an underscore, so none can be mistaken for a part of a mount.
"""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from trialrun.model import defaults

HISTORY, COMPARE = defaults.HISTORY_REPORT, defaults.COMPARE_REPORT
RUNS_PAGE, CHOICE = "_runs", "_compare"
BY_ID = "/_page"
"""Leads to a page by its id, so that a link can be drawn without planning the other report."""

_KEYS = r"[\w.-]+(?:,[\w.-]+)*"
_ADDRESS = re.compile(
    rf"""/(?: _run/(?P<run>{_KEYS}) | _compare/(?P<compare>{_KEYS}) | (?P<all>_all) | _history)
    (?:/_report/(?P<report>[^/]+))? (?:/_trials/(?P<trials>\w+(?:,\w+)*))? (?P<filtered>/_filtered)?
    (?P<route>/.*|)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Mount:
    keys: tuple[str, ...] = ()
    """With none, every run."""
    report: str | None = None
    """An installed one, in place of the viewer's own."""
    trials: tuple[str, ...] = ()
    """The attempts that the sample is narrowed to."""
    filtered: bool = False
    """Whether `--eval` and `--experiment` apply."""

    def __str__(self) -> str:
        """Relative to the viewer's front page."""
        keys = ",".join(self.keys)
        if self.report == (COMPARE if keys else HISTORY):
            parts = ["_compare", keys] if keys else ["_history"]
        else:
            parts = ["_run", keys] if keys else ["_all"]
            parts += ["_report", quote(self.report, safe="")] if self.report else []
        parts += ["_trials", ",".join(self.trials)] if self.trials else []
        return "/".join([*parts, *["_filtered"] * self.filtered, ""])

    def page(self, id: str | None) -> str:
        return f"{self}{BY_ID[1:]}?id={quote(id, errors='replace')}" if id else str(self)


def parse(path: str) -> tuple[Mount | None, str]:
    """The mount, if it has one, and the rest, which is empty if the last slash is left out."""
    if (found := _ADDRESS.fullmatch(path)) is None:
        return None, path
    keys = found["run"] or found["compare"]
    implied = COMPARE if found["compare"] else None if keys or found["all"] else HISTORY
    mount = Mount(
        keys=tuple(dict.fromkeys(keys.split(","))) if keys else (),
        report=unquote(found["report"]) if found["report"] else implied,
        trials=tuple(found["trials"].split(",")) if found["trials"] else (),
        filtered=bool(found["filtered"]),
    )
    return mount, found["route"]
