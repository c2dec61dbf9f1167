"""What a run folder says about each spec: in `run.json`, Vally's plan snapshot or the summary."""

from typing import Any

from pydantic import AliasChoices, Field, ValidationError

from trialrun.base.text import parse_json
from trialrun.record.manifest import PLAN_SNAPSHOT, Manifest
from trialrun.record.reader import Line, RunReader, first_problem
from trialrun_core import TrialrunError
from trialrun_core.models import Model

Key = tuple[str, str, str | None]
"""An eval: its name, variant and model."""


def _either(*names: str, default: Any = None) -> Any:
    return Field(default=default, validation_alias=AliasChoices(*names))


class StoredSpec(Model):
    """What a run planned for one spec, and once it has finished, its score and verdict."""

    name: str = _either("evalName", "name", default="")
    file: str | None = _either("evalFilePath", "evalFile")
    variant: str = "main"
    model: str | None = None
    planned_stimulus_names: tuple[str, ...] = ()
    runs: int = 1
    threshold: float | None = Field(default=None, allow_inf_nan=False)
    failure: str | None = _either("failure", "error")
    eval_description: str | None = None
    executor_name: str | None = None
    judge_model: str | None = None
    source: str | None = None
    """A copy of the spec, relative to the run folder."""
    passed: bool | None = None
    overall_score: float | None = Field(default=None, allow_inf_nan=False)


def key_of(spec: StoredSpec) -> Key:
    return spec.name, spec.variant, spec.model


class _Plans(Model):
    evals: tuple[StoredSpec, ...] = ()


def read_plans(reader: RunReader, manifest: Manifest | None) -> tuple[StoredSpec, ...]:
    """In the order that the manifest's slots refer to. Raises `TrialrunError` on damage."""
    if manifest:
        return tuple(StoredSpec.model_validate(one.to_dict()) for one in manifest.evals)
    if not (file := reader.file(PLAN_SNAPSHOT)).is_file():
        return ()
    try:
        return _Plans.model_validate(parse_json(file.read_text("utf-8-sig"))).evals
    except ValueError as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise TrialrunError(f"{PLAN_SNAPSHOT} is damaged: {problem}") from None


class Summary(_Plans):
    passed: Any = None


def read_summary(line: Line) -> Summary:
    """Raises `pydantic.ValidationError` on damage."""
    return Summary.model_validate(line.document)
