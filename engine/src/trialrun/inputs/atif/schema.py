"""The parts of an ATIF document that we read. Other keys are ignored."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from trialrun.inputs.atif.extras import cache_writes
from trialrun_core import ErrorNotice, ToolKind, TrialrunError
from trialrun_core.trajectory import Alterations

OURS = "trialrun"
"""Our key in an `extra`, for what ATIF has no field for."""

_Count = Annotated[int, Field(ge=0, strict=True)]
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _part_text(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind == "text" and isinstance(text := part.get("text"), str):
        return text
    if kind not in ("image", "image_url", "audio"):
        raise ValueError("each part must be a text, an image or audio")
    source = part.get("source") or part.get("image_url")
    place = source.get("path") or source.get("url") if isinstance(source, dict) else source
    shown = f":{place}" if isinstance(place, str) and not place.startswith("data:") else ""
    return f"[{kind.removesuffix('_url')}{shown}]"


def _joined(content: Any) -> Any:
    return "".join(map(_part_text, content)) if isinstance(content, list) else content


_Content = Annotated[str, BeforeValidator(_joined)]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class Additions(_Part):
    """What our own export keeps under `extra.trialrun`, so that it grades as its source did."""

    stimulus: str | None = None
    end_reason: str | None = None
    alterations: Alterations | None = None
    wall_time_ms: int | float | None = None
    trial_error: str | None = None
    error: ErrorNotice | None = None
    kind: ToolKind | None = None
    simulated: bool | None = None


class _Extra(_Part):
    model_config = ConfigDict(extra="allow")

    ours: Additions = Field(default_factory=Additions, alias=OURS)


class _Extended(_Part):
    extra: _Extra | None = None

    @property
    def ours(self) -> Additions:
        return self.extra.ours if self.extra else Additions()

    @property
    def others(self) -> dict[str, Any]:
        """The rest of `extra`, which has whatever shape its writer chose."""
        return (self.extra and self.extra.model_extra) or {}


class Call(_Extended):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]


class Reference(_Part):
    trajectory_id: str | None = None


class Result(_Extended):
    source_call_id: str | None = None
    content: _Content | None = None
    subagent_trajectory_ref: list[Reference] | None = None

    @property
    def text(self) -> str:
        if self.content is None and self.subagent_trajectory_ref:
            return f"[subagent trajectory: {len(self.subagent_trajectory_ref)} ref(s)]"
        return self.content or ""


class _Observation(_Part):
    results: list[Result]


class StepMetrics(_Extended):
    prompt_tokens: _Count | None = None
    completion_tokens: _Count | None = None
    cached_tokens: _Count | None = None
    cache_write_tokens: _Count | None = None
    cost_usd: _Dollars | None = None

    @property
    def cache_writes(self) -> int | None:
        stated = self.cache_write_tokens
        return cache_writes(self.others) if stated is None else stated


class Step(_Extended):
    step_id: Annotated[float, Field(strict=True)]
    source: Literal["system", "user", "agent"]
    message: _Content
    timestamp: str | None = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[Call] | None = None
    observation: _Observation | None = None
    metrics: StepMetrics | None = None
    is_copied_context: bool | None = None

    @property
    def side_chain(self) -> str | None:
        """The subagent whose step this is, where its steps are mixed in with the main ones."""
        if self.others.get("is_sidechain") is not True:
            return None
        return str(self.others.get("agent_id") or "sidechain")

    @property
    def results(self) -> list[Result]:
        return self.observation.results if self.observation else []


class _Agent(_Part):
    name: str
    version: str
    model_name: str | None = None


class Totals(StepMetrics):
    model_config = ConfigDict(
        alias_generator=lambda name: name if name == "extra" else f"total_{name}"
    )


class Document(_Extended):
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: _Agent
    steps: list[Step] = Field(min_length=1)
    final_metrics: Totals | None = None
    subagent_trajectories: list["Document"] | None = None

    @model_validator(mode="after")
    def _subagents_can_be_told_apart(self) -> Self:
        ids = [child.trajectory_id for child in self.subagent_trajectories or ()]
        if None in ids or len(set(ids)) < len(ids):
            raise ValueError("each of subagent_trajectories needs a trajectory_id of its own")
        return self


def is_atif(document: Any) -> bool:
    """Whether a parsed JSON value says that it is ATIF. It may still be invalid."""
    version = document.get("schema_version") if isinstance(document, dict) else None
    return isinstance(version, str) and version.startswith("ATIF-")


def parse(document: Any) -> Document:
    """Raises `TrialrunError`, naming the key at fault."""
    if not is_atif(document):
        raise TrialrunError('not ATIF: it needs a schema_version such as "ATIF-v1.7"')
    try:
        parsed = Document.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in problem["loc"])
        parts = ("invalid ATIF", path[1:], problem["msg"].removeprefix("Value error, "))
        raise TrialrunError(": ".join(filter(None, parts))) from None
    if parsed.session_id is None and re.fullmatch(r"ATIF-v1\.[0-6]", document["schema_version"]):
        raise TrialrunError("invalid ATIF: session_id: it is required before v1.7")
    return parsed
