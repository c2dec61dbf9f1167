"""What the viewer draws around a page. An export has none of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trialrun.commands.reports.html.nodes import Tone


class Place(NamedTuple):
    text: str
    path: str | None = None
    """From the top of the site."""
    current: bool = False


class Choice(NamedTuple):
    """The form that asks for two runs to compare."""

    action: str
    runs: Sequence[tuple[str, str]]
    """The key and the name of each."""
    chosen: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Frame:
    version: str
    """What the page sends back when it asks whether it has changed."""
    sections: Sequence[Place]
    trail: Sequence[Place]
    mount: str = ""
    """Where the report's routes start."""
    pinned: str | None = None
    """The page's lasting address, if the one that it is read from follows the newest run."""
    state: tuple[Tone, str] | None = None
    nearby: Sequence[Place] = ()
    notices: Sequence[str] = ()
    choice: Choice | None = None

    def policy(self, static: str) -> str:
        live = f"{static}; connect-src 'self'"
        return live.replace("form-action 'none'", "form-action 'self'") if self.choice else live
