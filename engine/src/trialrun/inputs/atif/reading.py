"""From an ATIF document to a trajectory."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from trialrun.inputs.atif.kinds import kind_of
from trialrun.inputs.atif.schema import Call, Document, Result, Step, StepMetrics, Totals, parse
from trialrun.model.metrics import last_answer, metrics_of
from trialrun_core import (
    AssistantMessage,
    Event,
    EventData,
    Reasoning,
    SkillActivation,
    Stimulus,
    SystemNotice,
    TokenUsage,
    ToolCall,
    ToolResult,
    Trajectory,
    TurnEnd,
    TurnStart,
    Usage,
    UserMessage,
)
from trialrun_core.events import parse_event
from trialrun_core.trajectory import ModelUsage, TrajectoryMetadata

UNNAMED = "atif"
_ACTIVATED = re.compile(r"\s*Activated skill: *(\S[^\n]*?)\s*")


def from_atif(document: Any, stimulus: Stimulus | None = None) -> Trajectory:
    """Convert parsed JSON. Raises `TrialrunError`, naming the key, if it is not valid ATIF.

    Without `stimulus`, the trajectory gets one whose prompt is the first user message.
    """
    return convert(parse(document), stimulus)


def convert(source: Document, stimulus: Stimulus | None = None) -> Trajectory:
    timeline = _Timeline()
    timeline.add(source, {})
    events, ours = timeline.events, source.ours
    model = source.agent.model_name or "unknown"
    metrics = metrics_of(events)
    changes: dict[str, Any] = {}
    if source.final_metrics:
        usage = metrics.token_usage
        changes["token_usage"] = _with_totals(
            usage, source.final_metrics, model, metrics.turn_count
        )
    if ours.wall_time_ms is not None:
        changes["wall_time_ms"] = ours.wall_time_ms
    stamps = [event.timestamp for event in events if event.timestamp]
    session = source.session_id or source.trajectory_id or ""
    prompt = next((step.message for step in source.steps if step.source == "user"), "")
    return Trajectory(
        id=session,
        stimulus=stimulus or Stimulus(name=ours.stimulus or UNNAMED, prompt=prompt),
        events=tuple(events),
        metrics=metrics.model_copy(update=changes),
        output=last_answer(event for event in events if event.agent_id is None),
        end_reason=ours.end_reason,
        alterations=ours.alterations,
        metadata=TrajectoryMetadata(
            model=model,
            executor=source.agent.name,
            session_id=session,
            skills_loaded=tuple(metrics.skill_activation_breakdown),
            started_at=stamps[0] if stamps else None,
            completed_at=stamps[-1] if stamps else None,
        ),
    )


class _Timeline:
    """The events of a document, with each subagent's after the step that launched it."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._turn: int | None = None
        self._inlined: set[int] = set()

    def add(
        self, source: Document, outer: Mapping[str | None, Document], launch: str | None = None
    ) -> None:
        """`launch` is the id of the call that started a subagent."""
        agent = None if launch is None else source.agent.name
        children = {**outer, **{c.trajectory_id: c for c in source.subagent_trajectories or ()}}
        rounds = 0
        # A skill is often told twice, by a call and by a system step beside it.
        told: tuple[str, list[str]] = ("", [])
        for step in source.steps:
            skills = _skills(step)
            if told[0] != step.source:
                skills = [name for name in skills if name not in told[1]]
            told = step.source, skills
            activations = [SkillActivation(name=name) for name in skills]
            launched = [
                (result.source_call_id, children[ref.trajectory_id])
                for result in step.results
                for ref in result.subagent_trajectory_ref or ()
                if ref.trajectory_id in children
            ]
            found: list[EventData | dict[str, str]] = []
            if step.source == "agent":
                turn_id = str(rounds) if launch is None else f"{launch}:{rounds}"
                rounds += 1
                found = _agent_step(step, source, turn_id, activations, launched)
                if agent is None:
                    found = [TurnStart(turn_id=turn_id), *found, TurnEnd(turn_id=turn_id)]
            elif step.source == "system":
                found = [*activations, *_system_step(step)]
            elif agent is None:
                self._turn = 0 if self._turn is None else self._turn + 1
                found = [UserMessage(content=step.message)]
            place = {"timestamp": _utc(step.timestamp), "turn": self._turn, "agentId": agent}
            for data in found:
                kind = data.tag if isinstance(data, EventData) else "custom"
                self.events.append(parse_event({"type": kind, "data": data, **place}))
            for call_id, child in launched:
                # Once each, which also ends a cycle of references.
                if id(child) not in self._inlined:
                    self._inlined.add(id(child))
                    self.add(child, children, call_id or child.trajectory_id)


def _skills(step: Step) -> list[str]:
    if step.source == "system":
        return [found[1]] if (found := _activated(step)) else []
    calls = (call for call in step.tool_calls or () if call.function_name.lower() == "skill")
    return [name for call in calls if isinstance(name := call.arguments.get("skill"), str)]


def _activated(step: Step) -> re.Match[str] | None:
    return _ACTIVATED.fullmatch(step.message) if len(step.message) < 1000 else None


def _agent_step(
    step: Step,
    source: Document,
    turn_id: str,
    activations: list[SkillActivation],
    launched: list[tuple[str | None, Document]],
) -> list[EventData | dict[str, str]]:
    found: list[EventData | dict[str, str]] = []
    if step.metrics and (used := _usage(step.metrics, step.model_name or source.agent.model_name)):
        found.append(used)
    if step.reasoning_content and step.reasoning_content.strip():
        found.append(Reasoning(content=step.reasoning_content))
    found.append(AssistantMessage(content=step.message))
    for call in step.tool_calls or ():
        agents = [child.agent.name for by, child in launched if by == call.tool_call_id]
        found.append(
            ToolCall(
                tool_name=call.function_name,
                tool_call_id=call.tool_call_id,
                arguments=call.arguments,
                kind=call.ours.kind or kind_of(call.function_name, call.arguments),
                turn_id=turn_id,
                simulated=call.ours.simulated,
                launched_agent_ids=tuple(agents) or None,
            )
        )
    calls = {call.tool_call_id: call for call in step.tool_calls or ()}
    return [*found, *activations, *(_result(result, calls) for result in step.results)]


def _usage(metrics: StepMetrics, model: str | None) -> TokenUsage | None:
    written = metrics.cache_write_tokens
    if written is None and metrics.extra:
        stated = metrics.extra.cache_write_tokens
        written = stated if type(stated) is int and stated >= 0 else None
    if {metrics.prompt_tokens, metrics.completion_tokens, metrics.cached_tokens, written} == {None}:
        return None
    return TokenUsage(
        input_tokens=metrics.prompt_tokens or 0,
        output_tokens=metrics.completion_tokens or 0,
        model=model or "unknown",
        cache_read_tokens=metrics.cached_tokens or 0,
        cache_write_tokens=written or 0,
        cost_usd=metrics.cost_usd,
    )


def _result(result: Result, calls: Mapping[str, Call]) -> ToolResult | dict[str, str]:
    if result.source_call_id is None:
        return {"message": _text(result), "source": "observation"}
    call = calls.get(result.source_call_id)
    return ToolResult(
        tool_name=call.function_name if call else "unknown",
        tool_call_id=result.source_call_id,
        success=call is None or call.succeeded,
        result=_text(result),
    )


def _text(result: Result) -> str:
    if result.content is None and result.subagent_trajectory_ref:
        return f"[subagent trajectory: {len(result.subagent_trajectory_ref)} ref(s)]"
    return result.content or ""


def _system_step(step: Step) -> list[EventData | dict[str, str]]:
    if error := step.ours.error:
        return [error]
    texts = [_text(result) for result in step.results]
    context = step.extra and step.extra.context_management
    if isinstance(context, dict) and isinstance(kind := context.get("type"), str):
        observation = "\n".join(texts) or None
        return [SystemNotice(event_type=kind, message=step.message, observation=observation)]
    said = [] if _activated(step) else [{"message": step.message, "source": "system"}]
    return [*said, *({"message": text, "source": "system-observation"} for text in texts)]


def _utc(stamp: str | None) -> str | None:
    """A time without a zone is taken as UTC, and an unreadable one as absent."""
    try:
        moment = datetime.fromisoformat(stamp or "")
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"


def _with_totals(usage: Usage, totals: Totals, model: str, rounds: int) -> Usage:
    """The document's totals, where they show that its steps left something out."""
    stated = {
        "input_tokens": totals.total_prompt_tokens,
        "output_tokens": totals.total_completion_tokens,
        "cache_read_tokens": totals.total_cached_tokens,
        "cache_write_tokens": totals.total_cache_write_tokens,
    }
    whole = usage.model_copy(update={k: v for k, v in stated.items() if v is not None})
    changes: dict[str, Any] = {"total_tokens": whole.input_tokens + whole.output_tokens}
    if changes["total_tokens"] <= usage.total_tokens:
        known = totals.total_cost_usd if usage.cost_usd is None else usage.cost_usd
        return usage.model_copy(update={"cost_usd": known})
    changes["cost_usd"] = totals.total_cost_usd
    if not usage.call_count:
        own = ModelUsage(
            input_tokens=whole.input_tokens, output_tokens=whole.output_tokens, call_count=rounds
        )
        changes |= {"call_count": rounds, "by_model": {model: own}}
    return Usage(**{**dict(whole), **changes})
