"""A plan: every trial that a run will make."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from trialrun.base.hashing import PathHashes
from trialrun.base.redaction import Redactor
from trialrun.inputs.plugins import Configurer
from trialrun.inputs.project import Project
from trialrun.inputs.project.tags import TagFilter
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.model.work import Golden, Replay, WorkItem
from trialrun.plan.options import EvalOptions
from trialrun.plan.reporters import ChosenReporter
from trialrun.record.manifest import GradedFrom
from trialrun.trial.backend import BackendInfo
from trialrun_core import (
    Diagnostic,
    Feature,
    PlannedEval,
    Spend,
    TrialItem,
    TrialResult,
    TrialrunError,
)
from trialrun_core.models import EMPTY

DEFAULT_WORKERS = 5


class NothingChanged(TrialrunError):
    """`--changed-since` or `--only-failed` leaves nothing to run: a success on the command line."""


class ChosenBackend(NamedTuple):
    item: Any
    config: Any
    info: BackendInfo
    base: Path
    inner: "ChosenBackend | None" = None
    """The one that its workers use."""

    @property
    def needs(self) -> frozenset[Feature]:
        return self.info.needs | self.inner.needs if self.inner else self.info.needs


class StimulusPlan(NamedTuple):
    work: WorkItem
    """Its first trial."""
    skip_reason: str | None = None
    judge_calls: int = 0
    judge_models: tuple[str | None, ...] = ()
    user_models: tuple[str | None, ...] = ()
    """The model that will play the user, if one will. As for a judge, None is the eval's."""


@dataclass(frozen=True, eq=False)
class EvalPlan:
    """One eval × variant × model."""

    planned: PlannedEval
    loaded: LoadedSpec
    stimuli: Sequence[StimulusPlan] = ()
    inputs: Sequence[Path] = ()
    """The files and folders that its results depend on."""


def id_stem(item: TrialItem) -> str:
    """A trial's id is this, a hyphen and its number."""
    parts = item.eval_file_path, item.variant, item.model or "_", item.stimulus.name, "trial"
    return "::".join(parts)


class Stored(Protocol):
    """Where a trial's evidence is kept. It is read when its turn comes, so memory stays flat."""

    def load(self) -> Replay | None:
        """None if it is no longer there."""


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    """One trial. It holds little, since a plan may have very many."""

    id: str
    eval: EvalPlan
    stimulus: StimulusPlan
    index: int = 0
    workspace: Path | None = None
    source: Golden | Stored | TrialResult | None = None
    """Where its evidence comes from, or a result that needs none. None is the agent."""
    fields: Mapping[str, Any] = EMPTY
    """Further keys of its line in the results."""

    @property
    def judge_calls(self) -> int:
        """A source that keeps some of its stored results says how many are left."""
        return getattr(self.source, "judge_calls", self.stimulus.judge_calls)

    def item(self) -> TrialItem:
        return self.stimulus.work.item.model_copy(update={"id": self.id, "trial_index": self.index})


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Each step of planning returns a new one, and running it changes nothing."""

    options: EvalOptions
    project: Project
    configurer: Configurer
    redactor: Redactor
    output_root: Path
    hashes: PathHashes = field(default_factory=PathHashes)
    backend: ChosenBackend | None = None
    """None is `local`."""
    tags: TagFilter = field(default_factory=TagFilter)
    only: frozenset[tuple[str, str]] | None = None
    """The stimuli to keep, by their eval's name and their own."""
    metadata: Mapping[str, Any] = EMPTY

    evals: tuple[EvalPlan, ...] = ()
    slots: tuple[Slot, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    reporters: tuple[ChosenReporter, ...] = ()
    inputs: tuple[Path, ...] = ()
    """Those of the run as a whole: the project file and local plugins."""

    kind: str = "eval"
    """The command, for `run.json`. The driver never looks at it."""
    graded_from: GradedFrom | None = None
    invocation: Mapping[str, Any] | None = None
    """What `resume` plans from, if not `options`."""
    runs_agents: bool = False
    """False if no trial may fall back on the agent."""
    starts_containers: bool = True
    """False if no trial will, so that no backend need be able to."""
    asks_judges: bool = True
    """False if no trial will, so that none needs a key."""
    by_variant: bool = False
    """Each variant has its own folder and results file, and there is no summary line."""
    is_shard: bool = False
    reuse_notes: Mapping[str, str] | None = None
    """By slot id, why it runs or is graded again. None until `--reuse` has been applied."""
    gated: bool = False
    """A gate gives the verdict, after this plan has run."""
    spent_elsewhere: Spend | None = None
    """By the command's other plans. It counts against the budget."""
    in_order: bool = False
    """Results are recorded in the order of the slots, and not as they finish."""

    @property
    def backend_here(self) -> ChosenBackend | None:
        """For trials that run on this machine, confined as a remote worker's would be."""
        return self.backend.inner if self.backend and self.backend.info.remote else self.backend

    @property
    def workers(self) -> int:
        return 1 if self.options.in_place else self.options.workers or DEFAULT_WORKERS


def cheapest_first(slots: Iterable[Slot]) -> list[Slot]:
    """Work that is paid for gets its grade before the budget can stop the run."""
    return sorted(slots, key=lambda one: (not one.source, bool(one.source and one.judge_calls)))
