"""Reading what can be read of the trajectory that an executor returns."""

import os
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from trialrun_core import (
    AgentError,
    Event,
    ExecutorContext,
    Metrics,
    Trajectory,
    UnknownEvent,
    Usage,
    parse_event,
)
from trialrun_core.events import BaseEvent
from trialrun_core.trajectory import TrajectoryMetadata

M = TypeVar("M", bound=BaseModel)

_ENDINGS = ("completed", "agent_timeout", "simulation_cap")
# No verdict rests on these, so one of the wrong type is left out and the event is still read.
_INESSENTIAL = {
    *("kind", "turnId", "path", "pluginName", "pluginVersion", "allowedTools", "agent_mode"),
    *("url", "code", "type", "model", "cost", "cacheReadTokens", "cacheWriteTokens"),
}


def read_trajectory(returned: Any, ctx: ExecutorContext) -> Trajectory:
    """It also tells `ctx` what the agent used, and what is lost."""
    if not isinstance(returned, dict):
        found = "nothing" if returned is None else f"{returned!r:.60}"
        raise AgentError(f"execute returned {found}; return a trajectory")
    folder = returned.get("workDir")
    if folder and os.path.realpath(str(folder)) != os.path.realpath(ctx.workspace):
        raise AgentError(f"execute returned the workDir {folder}; work in options.workDir")

    listed, output = returned.get("events"), returned.get("output")
    if not isinstance(listed, list):
        ctx.warn("the executor's trajectory has no list of events")
        ctx.describe(cut="events")
    if not isinstance(output, str):
        ctx.warn("the executor's trajectory has no text as its output")
        ctx.describe(cut="output")
    events = [_event(one, ctx) for one in listed] if isinstance(listed, list) else []

    metadata = _readable(TrajectoryMetadata, returned.get("metadata"))
    ctx.describe(
        session_id=metadata.session_id,
        model=None if metadata.model == "unknown" else metadata.model,
        skills_loaded=metadata.skills_loaded,
    )
    ending = returned.get("endReason")
    return Trajectory(
        stimulus=ctx.stimulus,
        events=_with_turns([*filter(None, events)], ctx),
        metrics=_metrics(returned.get("metrics")),
        output=output if isinstance(output, str) else "",
        end_reason=ending if ending in _ENDINGS else None,
        metadata=metadata,
    )


def _readable(model: type[M], document: Any) -> M:
    """Without the keys that have a wrong value."""
    fields = document if isinstance(document, dict) else {}
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        wrong = {problem["loc"][0] for problem in error.errors()}
        return model.model_validate({k: v for k, v in fields.items() if k not in wrong})


def _metrics(document: Any) -> Metrics:
    fields = document if isinstance(document, dict) else {}
    usage = _readable(Usage, fields.get("tokenUsage"))
    metrics = _readable(Metrics, {**fields, "tokenUsage": usage})
    return metrics.model_copy(update={"wall_time_ms": max(metrics.wall_time_ms, 0)})


def _event(document: Any, ctx: ExecutorContext) -> Event | None:
    if not (isinstance(document, dict) and isinstance(kind := document.get("type"), str)):
        ctx.warn("an event of the executor's has no type, and is left out")
        ctx.describe(cut="events")
        return None
    envelope, data = _readable(BaseEvent, document), document.get("data")
    if any(document.get(key) != envelope.to_dict().get(key) for key in ("turn", "agentId")):
        ctx.describe(cut="events")  # A grader with a turn or a scope would miss it.
    head = {**dict(envelope), "type": kind}
    if isinstance(data, dict) or (data is None and kind in ("turn_start", "turn_end")):
        fields = _mended(kind, data or {}, ctx)
        try:
            return parse_event({**head, "data": fields})
        except ValidationError as error:
            wrong = {key for problem in error.errors() for key in problem["loc"][3:4]}
        with suppress(ValidationError):
            fields = {k: v for k, v in fields.items() if k not in wrong & _INESSENTIAL}
            return parse_event({**head, "data": fields})
    return UnknownEvent(**head, data=data)


def _mended(kind: str, data: dict[str, Any], ctx: ExecutorContext) -> dict[str, Any]:
    data = {key: value for key, value in data.items() if value is not None or kind == "custom"}
    if kind in ("tool_call", "tool_result"):
        if "name" in data:
            data.setdefault("toolName", data["name"])
        if type(data.get("toolCallId")) is int:
            data["toolCallId"] = str(data["toolCallId"])
    elif kind == "token_usage":
        for key in ("inputTokens", "outputTokens"):
            if type(data.get(key)) is not int or data[key] < 0:  # -1 stands for unknown.
                data[key] = 0
                ctx.describe(usage_partial=True)
    elif kind in ("user_message", "assistant_message", "reasoning") and not data:
        data["content"] = ""
    return data


def _with_turns(events: list[Event], ctx: ExecutorContext) -> tuple[Event, ...]:
    """Where it has numbered none of several turns, its user messages may show them."""
    stimulus = ctx.stimulus
    if len(stimulus.prompts) == 1 or any(event.turn is not None for event in events):
        return tuple(events)
    turn, numbered = -1, []
    for event in events:
        turn += event.type == "user_message" and event.agent_id is None
        numbered.append(event.model_copy(update={"turn": max(turn, 0)}))
    if turn == len(stimulus.prompts) - 1:
        return tuple(numbered)
    if any(grader.turn is not None for grader in stimulus.graders):
        ctx.warn("the executor's events do not say which turn they belong to")
        ctx.describe(cut="events")
    return tuple(events)
