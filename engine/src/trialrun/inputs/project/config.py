"""`.trialrun.yaml`, or Vally's `.vally.yaml`, which has the same schema."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from trialrun.inputs.documents.document import Document, DocumentError
from trialrun.inputs.documents.params import Value, read_values
from trialrun.inputs.documents.site import InvalidInput, Site, as_diagnostic, distinct
from trialrun.inputs.documents.validation import validate
from trialrun.model.prices import Price
from trialrun_core import (
    Diagnostic,
    ProviderFromEnvironment,
    ProviderSettings,
    ReasoningEffort,
    Timeout,
)
from trialrun_core.fields import Positive, Text, Word
from trialrun_core.models import EMPTY, JsonMap, Map, SpecModel
from trialrun_core.spec import ExecutorSpec, ModelName

FILE_NAMES = (".trialrun.yaml", ".vally.yaml")
_PARENTS_SEARCHED = 9
_CODE = "project-load-error"

OneOrMore = Annotated[
    tuple[Word, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class Paths(SpecModel):
    evals: OneOrMore = ("evals",)
    eval_filenames: OneOrMore = Field(default=("eval.yaml", "eval.yml"), alias="evalFilenames")
    skills: OneOrMore = ("skills",)
    results: Word | None = None


class Suite(SpecModel):
    description: str | None = None
    filter: Map[OneOrMore] | None = None
    """An empty one selects everything."""
    evals: OneOrMore | None = None
    metadata: JsonMap = EMPTY

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if self.filter is None and not self.evals:
            raise ValueError('a suite needs "filter" or "evals"')
        return self


class ReporterEntry(SpecModel):
    name: Word
    config: JsonMap | None = None
    enabled: StrictBool = True


class PluginLists(SpecModel):
    grader: tuple[Word, ...] = ()
    executor: tuple[Word, ...] = ()
    reporter: tuple[Word | ReporterEntry, ...] = ()
    eval_provider: tuple[Word, ...] = ()
    backend: tuple[Word, ...] = ()
    provider: tuple[Word, ...] = ()
    lint_reporter: tuple[Word, ...] = ()
    cheat: tuple[Word, ...] = ()


class BackendChoice(SpecModel):
    name: Word
    args: tuple[Word, ...] = ()


class ProjectDefaults(SpecModel):
    backend: BackendChoice | None = None
    eval_provider: Word | None = None
    # The rest are as in a spec's `defaults`, and apply where a spec does not set them.
    executor: Text | ExecutorSpec | None = None
    model: ModelName | None = None
    reasoning_effort: ReasoningEffort | None = None
    runs: Annotated[Positive, Field(le=1_000_000)] | None = None
    timeout: Timeout | None = None
    judge_model: Text | None = None
    judge_reasoning_effort: ReasoningEffort | None = None
    judge_provider: ProviderSettings | ProviderFromEnvironment | None = None


class Secrets(SpecModel):
    names: tuple[Word, ...] = ()
    """Variables to redact, besides those whose names look secret."""
    allow: tuple[Word, ...] = ()
    """Variables that only look secret."""


class ProjectConfig(SpecModel):
    # Defaults need no validation, so a run without a project file builds none of these schemas.
    paths: Paths = Field(default_factory=Paths.model_construct)
    environments: Map[Any] = EMPTY
    """Each is validated when a spec names it."""
    suites: Map[Suite] = EMPTY
    params: Map[Any] = EMPTY
    metadata: JsonMap = EMPTY
    plugins: PluginLists = Field(default_factory=PluginLists.model_construct)
    defaults: ProjectDefaults = Field(default_factory=ProjectDefaults.model_construct)
    secrets: Secrets = Field(default_factory=Secrets.model_construct)
    prices: Map[Price] = EMPTY
    """By model. They come before the bundled table."""
    report: Word | None = None


@dataclass(frozen=True)
class Project:
    """A project's root folder, and the settings of its project file."""

    root: Path
    """The project file's folder, or where the search began if there is none."""
    config: ProjectConfig = field(default_factory=ProjectConfig.model_construct)
    site: Site | None = None
    params: dict[str, Value] = field(default_factory=dict)
    faulty_suites: dict[str, list[Diagnostic]] = field(default_factory=dict)
    """The errors of each suite that `config.suites` leaves out."""

    @property
    def file(self) -> Path | None:
        return self.site.document.path if self.site else None

    @property
    def warnings(self) -> list[Diagnostic]:
        return distinct(self.site.found) if self.site else []

    @property
    def results_dir(self) -> Path:
        return self.results_dir_for("results", Path.cwd())

    def results_dir_for(self, suffix: str, cwd: Path) -> Path:
        if self.config.paths.results:
            return self.root / self.config.paths.results
        tool = "vally" if self.file and self.file.name == ".vally.yaml" else "trialrun"
        return cwd / f"{tool}-{suffix}"

    def results_dirs(self, cwd: Path) -> list[Path]:
        """Where to look for runs: the project's folders, then those of Vally's that exist."""
        suffixes = ("results", "experiment-results")
        own = [self.results_dir_for(suffix, cwd) for suffix in suffixes]
        others = [cwd / f"vally-{suffix}" for suffix in suffixes]
        return list(dict.fromkeys([*own, *filter(Path.is_dir, others)]))


def find_project(start: Path) -> Project:
    """The nearest project file at or above a folder. Raises `InvalidInput` if it is bad."""
    start = start.absolute()
    for folder in [start, *start.parents][: _PARENTS_SEARCHED + 1]:
        for name in FILE_NAMES:
            if (folder / name).is_file():
                return _read(folder / name)
    return Project(start)


def _read(path: Path) -> Project:
    try:
        site = Site(Document.read(path))
        raw = site.document.data()
    except DocumentError as error:
        raise InvalidInput([as_diagnostic(error).model_copy(update={"code": _CODE})]) from None
    if raw is None or isinstance(raw, dict):
        raw = {key: value for key, value in (raw or {}).items() if value is not None}
    faulty = _take_faulty_suites(raw, site)
    config = validate(ProjectConfig, raw, site, _CODE)
    params = read_values(config.params, site.at("params"), _CODE) if config else {}
    errors = [one for one in distinct(site.found) if one.severity == "error"]
    if errors or config is None:
        raise InvalidInput(errors)
    return Project(path.parent, config, site, params, faulty)


def _take_faulty_suites(raw: Any, site: Site) -> dict[str, list[Diagnostic]]:
    """Remove them and warn, since they should stop only a run that asks for one."""
    suites = raw.get("suites") if isinstance(raw, dict) else None
    if not isinstance(suites, dict):
        return {}
    faulty = {}
    for name, suite in suites.items():
        own = Site(site.document, ("suites", name))
        validate(Suite, suite, own, _CODE)
        if own.has_errors():
            faulty[name] = distinct(own.found)
            site.found.extend(one.model_copy(update={"severity": "warning"}) for one in own.found)
    raw["suites"] = {name: suite for name, suite in suites.items() if name not in faulty}
    return faulty
