"""What a report may know before it plans: which trials exist, and nothing about how they went."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

SlotState = Literal["included", "not-recorded", "invalid", "excluded"]
Check = Literal["gate", "audit", "skill test"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Slot:
    """A planned trial."""

    id: str
    """Unique in the sample, and fit for a route."""
    run_id: str
    stimulus: str
    trial_index: int
    """From 0."""
    state: SlotState
    attempt_id: str | None = None
    """The trial that fills it, if any; fit for a route. Copies of a run share their attempts."""
    issues: tuple[str, ...] = ()

    @property
    def locator(self) -> str | None:
        return None if self.attempt_id is None else f"@{self.attempt_id}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """One experiment (spec × variant × model) in one run folder."""

    id: str
    """Unique in the sample, and fit for a route."""
    folder: str
    """The name of its run folder, as in `Sample.folders`. It is not a path."""
    spec: str
    variant: str = "main"
    model: str | None = None
    check: Check | None = None
    """The command that gives its folder a verdict of its own, which `check_result` holds."""
    slots: tuple[Slot, ...] = ()
    issues: tuple[str, ...] = ()

    @property
    def experiment(self) -> str:
        """What `--experiment` takes: `spec[:variant][@model]`."""
        variant = "" if self.variant == "main" else f":{self.variant}"
        return f"{self.spec}{variant}{f'@{self.model}' if self.model else ''}"

    @property
    def path_placeholder(self) -> str:
        """In a page, Trialrun replaces it with the run folder's path, quoted for a shell."""
        return f"<folder of {self.id}>"


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The runs and trials that a report is about."""

    runs: tuple[Run, ...]
    """Sorted by id."""
    folders: tuple[str, ...] = ()
    """A distinct name for each run folder, in the order of selection."""
    issues: tuple[str, ...] = ()
    """What is wrong with a folder as a whole, such as that it is unfinished."""

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """All of them, whatever their state, sorted by run and id."""
        return tuple(slot for run in self.runs for slot in run.slots)

    @cached_property
    def included(self) -> tuple[Slot, ...]:
        """The slots whose facts can be read."""
        return tuple(slot for slot in self.slots if slot.state == "included")

    @cached_property
    def denominator(self) -> int:
        return sum(slot.state != "excluded" for slot in self.slots)

    @cached_property
    def _by_id(self) -> dict[str, Run]:
        return {run.id: run for run in self.runs}

    def run(self, run_id: str) -> Run:
        return self._by_id[run_id]


@dataclass(frozen=True, slots=True)
class ReportScope:
    """What a report's `plan` is given."""

    sample: Sample
