"""The options of a run. Each has the name of its flag."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictBool, ValidationError

from trialrun.inputs.documents.validation import near_miss
from trialrun_core import Duration, ReasoningEffort, Timeout, TrialrunError
from trialrun_core.models import SpecModel
from trialrun_core.spec import ModelName


def _listed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    values = [value] if isinstance(value, str | Path) else value
    if isinstance(values, list | tuple):
        return [str(one) if isinstance(one, Path) else one for one in values]
    return values


def _comma_separated(value: Any) -> Any:
    parts = value.split(",") if isinstance(value, str) else value
    return list(dict.fromkeys(part.strip() for part in parts))


Strings = Annotated[tuple[str, ...], BeforeValidator(_listed)]
AbsolutePath = Annotated[Path, AfterValidator(lambda path: Path(os.path.abspath(path)))]


class EvalOptions(SpecModel):
    model_config = ConfigDict(extra="forbid")

    # What to run
    eval_spec: Annotated[tuple[AbsolutePath, ...], BeforeValidator(_listed)] = ()
    suite: str | None = None
    tag: Strings = ()
    stimulus: Strings = ()
    changed_since: str | None = None
    only_failed: StrictBool | AbsolutePath = False
    """A run folder, or True for the latest."""
    param: Strings = ()
    skill_dir: AbsolutePath | None = None
    stage_skill_evals: bool = False
    work_dir: AbsolutePath | None = None

    # How to run it
    executor: str | None = None
    model: Annotated[tuple[ModelName, ...], BeforeValidator(_comma_separated)] = ()
    reasoning_effort: ReasoningEffort | None = None
    runs: int | None = Field(default=None, ge=1, le=1_000_000)
    workers: int | None = Field(default=None, ge=1)
    max_retries: int | None = Field(default=None, ge=0)
    timeout: Timeout | None = None
    shutdown_timeout: Timeout = Duration("20s")
    ignore_limits: bool = False
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    max_total_tokens: int | None = Field(default=None, gt=0)
    fail_fast: bool = False
    reuse: Annotated[tuple[AbsolutePath, ...], BeforeValidator(_listed)] = ()
    reuse_max_age: Duration = Duration("14d")
    workspace: AbsolutePath | None = None
    in_place: bool = False
    backend: str | None = None
    backend_args: Strings = ()

    # Grading
    judge_model: str | None = None
    judge_reasoning_effort: ReasoningEffort | None = None
    threshold: float | None = Field(default=None, ge=0, le=1)
    require_pass: bool = True
    skip_grade: bool = False
    skip_validate: bool = False

    # Output
    output_dir: AbsolutePath | None = None
    output: Literal["jsonl"] | None = None
    run_id: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$")
    junit: bool = False
    otlp_endpoint: str | None = None
    verbose: bool = False
    quiet: bool = False

    # Plugins
    grader_plugin: Strings = ()
    executor_plugin: Strings = ()
    reporter_plugin: Strings = ()
    eval_plugin: str | None = None
    via: str | None = None
    """The command plugin that started the run. Its hooks answer, also on a resume or a worker."""

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Raises `TrialrunError`, naming each flag at fault. None means "not given"."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                name, why = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
                if problem["type"] == "extra_forbidden":
                    near = near_miss(name, cls.model_fields)
                    why = "no such option" + (f'; did you mean "{near}"?' if near else "")
                problems.append(
                    f"--{name.replace('_', '-')}: {why.replace('Input should', 'must')}"
                )
            raise TrialrunError("\n".join(problems)) from None
