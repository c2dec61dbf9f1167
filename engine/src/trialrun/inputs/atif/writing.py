"""From a trajectory to an ATIF document."""

from collections import defaultdict, deque
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from trialrun.inputs.atif.schema import OURS
from trialrun_core import (
    AssistantMessage,
    ErrorNotice,
    Event,
    Reasoning,
    SkillActivation,
    SystemNotice,
    TokenUsage,
    ToolCall,
    ToolResult,
    Trajectory,
    TurnEnd,
    TurnStart,
    UserMessage,
)

VERSION = "ATIF-v1.7"
Json = dict[str, Any]


def to_atif(trajectory: Trajectory, **extra: Any) -> Json:
    """A document for `json.dumps`. `extra` goes under `extra.trialrun`."""
    agents: dict[str | None, _Steps] = defaultdict(_Steps)
    parent = agents[None]
    if not any(isinstance(e.data, UserMessage) and not e.agent_id for e in trajectory.events):
        parent.add("user", trajectory.stimulus.prompt)
    for event in trajectory.events:
        if event.agent_id not in agents:
            _launcher(agents, event.agent_id).refer_to(str(event.agent_id))
        agents[event.agent_id].take(event)
    said = [s["message"] for s in parent.steps if s["source"] == "agent" and s["message"].strip()]
    if trajectory.output.strip() and trajectory.output not in said[-1:]:
        parent.answer(trajectory.output)

    metadata, usage = trajectory.metadata, trajectory.metrics.token_usage
    ours = {
        "stimulus": trajectory.stimulus.name,
        "end_reason": trajectory.end_reason,
        "wall_time_ms": trajectory.metrics.wall_time_ms,
        "alterations": trajectory.alterations and trajectory.alterations.to_dict(),
    }
    subagents = [
        {
            "schema_version": VERSION,
            "trajectory_id": name,
            "agent": {"name": name, "version": "unknown"},
            "steps": own.steps or [own.add("system", "")],
        }
        for name, own in agents.items()
        if name is not None
    ]
    totals = _present(
        total_prompt_tokens=usage.input_tokens,
        total_completion_tokens=usage.output_tokens,
        total_cached_tokens=usage.cache_read_tokens,
        total_cost_usd=usage.cost_usd,
    )
    return _present(
        schema_version=VERSION,
        session_id=metadata.session_id or trajectory.id,
        agent={"name": metadata.executor, "version": "unknown", "model_name": metadata.model},
        steps=parent.steps,
        final_metrics=(totals if usage.call_count else {}) | {"total_steps": len(parent.steps)},
        subagent_trajectories=subagents or None,
        extra={OURS: _present(**ours, **extra)},
    )


class _Steps:
    """One agent's steps. An agent step is one model round trip."""

    def __init__(self) -> None:
        self.steps: list[Json] = []
        self.launches: dict[str, tuple[Json, Json]] = {}
        self._open: Json | None = None
        self._marked = False
        self._waiting: dict[str, deque[tuple[Json, Json]]] = defaultdict(deque)
        self._stamp: str | None = None
        self._ids: set[str] = set()
        self._called_skills: list[object] = []

    def add(self, source: str, message: str, **fields: Any) -> Json:
        head = {"step_id": len(self.steps) + 1, "timestamp": self._stamp, "source": source}
        self.steps.append(_present(**head, message=message, **fields))
        return self.steps[-1]

    def take(self, event: Event) -> None:
        data, self._stamp = event.data, _valid(event.timestamp)
        if isinstance(data, UserMessage):
            if data.question is None:  # A tool's answer comes in the middle of the agent's step.
                self._open, self._marked = None, False
            self.add("user", data.content)
        elif isinstance(data, TurnStart):
            self._open, self._marked = self.add("agent", ""), True
        elif isinstance(data, TurnEnd):
            self._step()
            self._open, self._marked = None, False
        elif isinstance(data, AssistantMessage):
            self._append("message", data.content)
        elif isinstance(data, Reasoning):
            self._append("reasoning_content", data.content)
        elif isinstance(data, TokenUsage):
            self._use(data)
        elif isinstance(data, ToolCall):
            self._call(data)
        elif isinstance(data, ToolResult):
            self._result(data)
        elif isinstance(data, SkillActivation) and data.name in self._called_skills:
            self._called_skills.remove(data.name)  # The call says it already.
        elif isinstance(data, SkillActivation):
            self.add("system", f"Activated skill: {data.name}")
        elif isinstance(data, SystemNotice):
            context = {"context_management": {"type": data.event_type}}
            step = self.add("system", data.message or "", extra=context)
            if data.observation is not None:
                _observe(step, content=_text(data.observation))
        elif isinstance(data, ErrorNotice):
            self.add("system", data.message, extra={OURS: {"error": data.to_dict()}})
        elif event.type == "custom":
            self.add("system", _text(event.data.get("message", event.data)))

    def answer(self, output: str) -> None:
        """ATIF has no field for the output: it is the last thing that the agent said."""
        last = self.steps[-1]
        if last["source"] == "agent" and not last["message"].strip():
            last["message"] = output
        else:
            self.add("agent", output)

    def refer_to(self, agent: str) -> None:
        reference = [{"trajectory_id": agent}]
        if agent not in self.launches:
            agent_steps = [step for step in self.steps if step["source"] == "agent"]
            step = agent_steps[-1] if agent_steps else self.add("system", "")
            _observe(step, subagent_trajectory_ref=reference)
            return
        step, call = self.launches[agent]
        _result_of(step, call).setdefault("subagent_trajectory_ref", []).extend(reference)

    def _step(self) -> Json:
        if self._open is None:
            self._open = self.add("agent", "")
        return self._open

    def _append(self, key: str, text: str) -> None:
        if self._open and self._open.get(key) and not self._marked:
            self._open = None
        step = self._step()
        step[key] = "\n\n".join(filter(None, (step.get(key), text)))

    def _use(self, used: TokenUsage) -> None:
        step = self._step()
        step["model_name"] = used.model
        first = "metrics" not in step
        metrics = step.setdefault("metrics", {})
        for owner, key, count in (
            (metrics, "prompt_tokens", used.input_tokens),
            (metrics, "completion_tokens", used.output_tokens),
            (metrics, "cached_tokens", used.cache_read_tokens),
            (metrics.setdefault("extra", {}), "cache_write_tokens", used.cache_write_tokens),
        ):
            owner[key] = owner.get(key, 0) + (count or 0)
        spent = 0 if first else metrics.pop("cost_usd", None)
        if spent is not None and used.cost_usd is not None:
            metrics["cost_usd"] = spent + used.cost_usd

    def _call(self, data: ToolCall) -> None:
        step, arguments = self._step(), data.arguments
        if not isinstance(arguments, dict):
            arguments = {} if arguments is None else {"input": arguments}
        call_id = data.tool_call_id
        while not call_id or call_id in self._ids:
            call_id += f"call-{len(self._ids)}"
        self._ids.add(call_id)
        call = {"tool_call_id": call_id, "function_name": data.tool_name, "arguments": arguments}
        if ours := _present(kind=data.kind, simulated=data.simulated):
            call["extra"] = {OURS: ours}
        step.setdefault("tool_calls", []).append(call)
        self._waiting[data.tool_call_id or data.tool_name].append((step, call))
        self.launches |= dict.fromkeys(data.launched_agent_ids or (), (step, call))
        if data.tool_name.lower() == "skill":
            self._called_skills.append(arguments.get("skill"))

    def _result(self, data: ToolResult) -> None:
        waiting = self._waiting[data.tool_call_id or data.tool_name]
        if not waiting:
            _observe(self._step(), content=_text(data.result))
            return
        step, call = waiting.popleft()
        _result_of(step, call)["content"] = _text(data.result)
        if not data.success:
            call.setdefault("extra", {})["tool_call_result"] = "failure"
        if not self._marked:
            self._open = None


def _launcher(agents: dict[str | None, _Steps], agent: str | None) -> _Steps:
    return next((own for own in agents.values() if agent in own.launches), agents[None])


def _observe(step: Json, **result: Any) -> Json:
    step.setdefault("observation", {"results": []})["results"].append(result)
    return result


def _result_of(step: Json, call: Json) -> Json:
    results: list[Json] = step.get("observation", {}).get("results", [])
    own = (result for result in results if result.get("source_call_id") == call["tool_call_id"])
    return next(own, None) or _observe(step, source_call_id=call["tool_call_id"])


def _text(value: Any) -> str:
    return value or "" if value is None or isinstance(value, str) else to_json(value).decode()


def _valid(stamp: str | None) -> str | None:
    try:
        datetime.fromisoformat(stamp or "")
    except ValueError:
        return None
    return stamp


def _present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
