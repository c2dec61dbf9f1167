"""From an ATIF document to a trajectory."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from trialrun.inputs.atif.kinds import kind_of, with_command
from trialrun.inputs.atif.results import answers, tool_result
from trialrun.inputs.atif.schema import Call, Document, Step, parse
from trialrun.inputs.atif.usage import usage_of, with_totals
from trialrun.model.metrics import last_answer, metrics_of
from trialrun_core import (
    AssistantMessage,
    Event,
    EventData,
    Reasoning,
    SkillActivation,
    Stimulus,
    SystemNotice,
    ToolCall,
    Trajectory,
    TurnEnd,
    TurnStart,
    UserMessage,
)
from trialrun_core.events import parse_event
from trialrun_core.trajectory import TrajectoryMetadata

UNNAMED = "atif"
_ACTIVATED = re.compile(r"\s*Activated skill: *(\S[^\n]*?)\s*")
_Data = EventData | dict[str, str]


def from_atif(document: Any, stimulus: Stimulus | None = None) -> Trajectory:
    """Convert parsed JSON. Raises `TrialrunError`, naming the key, if it is not valid ATIF.

    Without `stimulus`, the trajectory gets one whose prompt is the first user message.
    """
    return convert(parse(document), stimulus)


def convert(source: Document, stimulus: Stimulus | None = None) -> Trajectory:
    timeline = _Timeline(is_ours=source.ours.stimulus is not None)
    timeline.add(source, {})
    events, ours = timeline.events, source.ours
    model = source.agent.model_name or "unknown"
    metrics = metrics_of(events)
    changes: dict[str, Any] = {}
    if source.final_metrics:
        usage = metrics.token_usage
        changes["token_usage"] = with_totals(usage, source.final_metrics, model, metrics.turn_count)
    # A subagent's events need not lie in the order of time.
    stamps = sorted(event.timestamp for event in events if event.timestamp)
    if ours.wall_time_ms is not None:
        changes["wall_time_ms"] = ours.wall_time_ms
    elif stamps:
        span = datetime.fromisoformat(stamps[-1]) - datetime.fromisoformat(stamps[0])
        changes["wall_time_ms"] = round(span.total_seconds() * 1000)
    session = source.session_id or source.trajectory_id or ""
    prompt = next((e.data.content for e in events if isinstance(e.data, UserMessage)), "")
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
    """The events of a document, with each embedded subagent's after the step that launched it."""

    def __init__(self, *, is_ours: bool) -> None:
        self.events: list[Event] = []
        self._infer = not is_ours  # Our own export says all that its source did, and no more.
        self._turn: int | None = None
        self._inlined: set[int] = set()
        self._calls: dict[str | None, dict[str, Call]] = defaultdict(dict)

    def add(
        self, source: Document, outer: Mapping[str | None, Document], launch: str | None = None
    ) -> None:
        """`launch` is the id of the call that started a subagent."""
        owner = None if launch is None else source.agent.name or launch
        own = source.subagent_trajectories or ()
        children = {**outer, **{child.trajectory_id: child for child in own}}
        # What a subagent copied is its parent's conversation, which is here already.
        steps = [step for step in source.steps if not (owner and step.is_copied_context)]
        # A document of one side chain alone is that subagent's own log.
        has_chains = len({step.side_chain for step in steps}) > 1
        chains = _by_prompt(steps) if has_chains else {}
        rounds: Counter[str | None] = Counter()
        # A skill is often told twice, by a call and by a system step beside it.
        told: dict[str | None, tuple[str, list[str]]] = {}
        for step in steps:
            chain = step.side_chain if has_chains else None
            agent, skills = chain or owner, _skills(step)
            if agent in told and told[agent][0] != step.source:
                skills = [name for name in skills if name not in told[agent][1]]
            told[agent] = step.source, skills
            activations = [SkillActivation(name=name) for name in skills]
            launched = [
                (call_id, children[ref.trajectory_id])
                for call_id, results in answers(step, infer=self._infer)
                for result in results
                for ref in result.subagent_trajectory_ref or ()
                if ref.trajectory_id in children
            ]
            found: list[_Data] = []
            if step.source == "agent":
                turn_id = f"{chain or launch}:{rounds[agent]}" if agent else str(rounds[agent])
                rounds[agent] += 1
                found = _reply(step, source)
                for call in step.tool_calls or ():
                    self._calls[agent][call.tool_call_id] = call
                    agents = [child.agent.name for by, child in launched if by == call.tool_call_id]
                    if waiting := chains.get(str(call.arguments.get("prompt"))):
                        agents.append(waiting.pop(0))
                    found.append(self._call(call, turn_id, agents))
                found += [*activations, *self._results(step, agent)]
                if agent is None:
                    found = [TurnStart(turn_id=turn_id), *found, TurnEnd(turn_id=turn_id)]
            elif step.source == "system":
                found = [*activations, *_system_step(step)]
            elif agent is None:
                self._turn = 0 if self._turn is None else self._turn + 1
                found = [UserMessage(content=step.message)]
            self._record(found, agent, step.timestamp)
            for call_id, child in launched:
                self._inline(child, children, call_id)
        if owner and not any(usage_of(step.metrics, None) for step in steps):
            used = usage_of(source.final_metrics, source.agent.model_name)
            self._record([used] if used else [], owner, None)
        for child in own:  # Some agents embed a subagent that no step refers to.
            self._inline(child, children, None)

    def _inline(
        self, child: Document, known: Mapping[str | None, Document], call_id: str | None
    ) -> None:
        # Once each, which also ends a cycle of references.
        if id(child) not in self._inlined:
            self._inlined.add(id(child))
            self.add(child, known, call_id or child.trajectory_id or "subagent")

    def _record(self, found: list[_Data], agent: str | None, stamp: str | None) -> None:
        place = {"timestamp": _utc(stamp), "turn": self._turn, "agentId": agent}
        for data in found:
            kind = data.tag if isinstance(data, EventData) else "custom"
            self.events.append(parse_event({"type": kind, "data": data, **place}))

    def _call(self, call: Call, turn_id: str, agents: list[str]) -> ToolCall:
        arguments = call.arguments
        kind = call.ours.kind or kind_of(call.function_name, arguments)
        return ToolCall(
            tool_name=call.function_name,
            tool_call_id=call.tool_call_id,
            arguments=with_command(arguments) if kind == "shell" and self._infer else arguments,
            kind=kind,
            turn_id=turn_id,
            simulated=call.ours.simulated,
            launched_agent_ids=tuple(agents) or None,
        )

    def _results(self, step: Step, agent: str | None) -> list[_Data]:
        return [
            {"message": results[0].text, "source": "observation"}
            if call_id is None
            else tool_result(step, call_id, results, self._calls[agent])
            for call_id, results in answers(step, infer=self._infer)
        ]


def _by_prompt(steps: list[Step]) -> dict[str, list[str]]:
    """The side chains, by their prompts: nothing else ties one to the call that launched it."""
    found = defaultdict(list)
    for step in steps:
        if step.source == "user" and step.side_chain:
            found[step.message].append(step.side_chain)
    return found


def _skills(step: Step) -> list[str]:
    if step.source == "system":
        return [found[1]] if (found := _activated(step)) else []
    calls = (call for call in step.tool_calls or () if call.function_name.lower() == "skill")
    return [name for call in calls if isinstance(name := call.arguments.get("skill"), str)]


def _activated(step: Step) -> re.Match[str] | None:
    return _ACTIVATED.fullmatch(step.message) if len(step.message) < 1000 else None


def _reply(step: Step, source: Document) -> list[_Data]:
    found: list[_Data] = []
    used = usage_of(step.metrics, step.model_name or source.agent.model_name)
    if used and not step.is_copied_context:  # A copy was paid for where it came from.
        found.append(used)
    if step.reasoning_content and step.reasoning_content.strip():
        found.append(Reasoning(content=step.reasoning_content))
    return [*found, AssistantMessage(content=step.message)]


def _system_step(step: Step) -> list[_Data]:
    if error := step.ours.error:
        return [error]
    texts = [result.text for result in step.results]
    context = step.others.get("context_management")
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
