"""A plan: every trial that a run will make."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trialrun.base.redaction import Redactor
from trialrun.inputs.plugins import Configurer
from trialrun.inputs.project import Project
from trialrun.inputs.project.tags import TagFilter
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.inputs.spec.providing import SpecLoader
from trialrun.model.work import Replay, WorkItem
from trialrun.plan.options import EvalOptions
from trialrun.plan.reporters import ChosenReporter
from trialrun_core import Diagnostic, PlannedEval, TrialItem, TrialrunError

if TYPE_CHECKING:
    from trialrun.plan.backends import ChosenBackend

DEFAULT_WORKERS = 5


class NothingChanged(TrialrunError):
    """`--changed-since` leaves nothing to run, which the command line takes as a success."""


class StimulusPlan(NamedTuple):
    work: WorkItem
    """Its first trial."""
    skip_reason: str | None = None
    judge_calls: int = 0
    judge_models: tuple[str | None, ...] = ()


@dataclass(frozen=True, eq=False)
class EvalPlan:
    """One eval × variant × model."""

    planned: PlannedEval
    loaded: LoadedSpec
    stimuli: Sequence[StimulusPlan] = ()
    inputs: Sequence[Path] = ()
    """The files and folders that its results depend on."""


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    """One trial. It holds little, since a plan may have very many."""

    id: str
    eval: EvalPlan
    stimulus: StimulusPlan
    index: int = 0
    workspace: Path | None = None

    def item(self) -> TrialItem:
        return self.stimulus.work.item.model_copy(update={"id": self.id, "trial_index": self.index})


@dataclass
class Plan:
    options: EvalOptions
    project: Project
    configurer: Configurer
    redactor: Redactor
    output_root: Path
    evals: list[EvalPlan] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    reporters: list[ChosenReporter] = field(default_factory=list)
    tags: TagFilter = field(default_factory=TagFilter)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    inputs: list[Path] = field(default_factory=list)
    """Those of the run as a whole: the project file and local plugins."""
    backend: "ChosenBackend | None" = None
    """None is `local`."""
    runs_agents: bool = False
    """False if evidence is only replayed."""
    loader: SpecLoader | None = None
    """Kept so that an eval provider is asked once, however many variants there are."""

    # What sets other commands' runs apart from `eval`'s.
    kind: str = "eval"
    invocation: Mapping[str, Any] | None = None
    """What `resume` plans from, if not `options`."""
    by_variant: bool = False
    """Each variant has its own folder and results file, and there is no summary line."""
    record_fields: Callable[[Slot], Mapping[str, Any]] = lambda _slot: {}
    write_before: Callable[[Path, Mapping[str, str]], None] = lambda _run_dir, _files: None
    """Given the run folder, and each variant's results file in it."""
    write_after: Callable[[Path], None] = lambda _run_dir: None
    replay_of: Callable[[Slot], Replay | None] = lambda _slot: None

    @property
    def workers(self) -> int:
        return 1 if self.options.in_place else self.options.workers or DEFAULT_WORKERS
