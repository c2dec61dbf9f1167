"""A trial as a trace, in OpenTelemetry's GenAI semantic conventions (v1.41)."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from time import time_ns
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context

from trialrun_core import (
    AssistantMessage,
    GraderResult,
    Reasoning,
    RunContext,
    ToolCall,
    Trajectory,
    TrialItem,
    TrialResult,
)
from trialrun_reporter_otel.timeline import ModelCall, Timeline, ToolUse, nanoseconds
from trialrun_reporting.findings import grader_name
from trialrun_reporting.text import cut_middle, one_line

Attributes = Mapping[str, str | bool | int | float | None]

_MS = 1_000_000
_CONTENT_LIMIT = 16_000
# The conventions require a provider, by the instrumentation's best knowledge.
_PROVIDERS = {"claude": "anthropic", "gpt": "openai", "gemini": "gcp.gemini"}


def _short(value: Any) -> Any:
    """Cut long content before it is encoded, so that the attribute is still JSON."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _CONTENT_LIMIT else cut_middle(text, _CONTENT_LIMIT)


def _part(data: AssistantMessage | Reasoning | ToolCall) -> dict[str, Any]:
    if isinstance(data, ToolCall):
        call = {"id": data.tool_call_id, "name": data.tool_name}
        return {"type": "tool_call", **call, "arguments": _short(data.arguments)}
    kind = "reasoning" if isinstance(data, Reasoning) else "text"
    return {"type": kind, "content": _short(data.content)}


def _output_messages(said: Iterable[AssistantMessage | Reasoning | ToolCall]) -> str:
    parts = [_part(data) for data in said]
    reason = "tool_call" if any(part["type"] == "tool_call" for part in parts) else "stop"
    message = {"role": "assistant", "parts": parts, "finish_reason": reason}
    return json.dumps([message], ensure_ascii=False)


def _trial_start(result: TrialResult) -> int | None:
    """A record may lack its own start, and still say when its agent began."""
    if result.started_at or result.trajectory is None:
        return nanoseconds(result.started_at)
    agent = nanoseconds(result.trajectory.metadata.started_at)
    return agent and agent - int(result.timings.get("setup", 0) * _MS)


class Tracing:
    """It has a provider of its own, and leaves the global one to the host program."""

    def __init__(self, ctx: RunContext) -> None:
        self._run_id = ctx.run_id
        self._content: bool = ctx.config.capture_content
        service = os.environ.get("OTEL_SERVICE_NAME") or "trialrun"
        resource = Resource.create({"service.name": service, "service.version": ctx.source.version})
        provider = TracerProvider(sampler=ALWAYS_ON, resource=resource, shutdown_on_exit=False)
        self._finished = InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(self._finished))
        self._tracer = provider.get_tracer("trialrun", ctx.source.version)

    def trace(self, item: TrialItem, result: TrialResult) -> Sequence[ReadableSpan]:
        self._finished.clear()
        length = int(result.duration_ms * _MS)
        start = _trial_start(result) or time_ns() - length
        reused = result.reused_from
        work = None if reused else result.trajectory  # The run that paid for it has traced it.
        usage = work.metrics.token_usage if work else None
        attributes: Attributes = {
            "trialrun.run.id": self._run_id,
            "trialrun.trial.id": item.id,
            "trialrun.eval.name": item.eval_name,
            "trialrun.variant": item.variant,
            "trialrun.stimulus.name": item.stimulus.name,
            "trialrun.trial.index": item.trial_index,
            "trialrun.trial.attempt": result.attempt,
            "trialrun.trial.status": result.status,
            "trialrun.trial.passed": result.passed,
            "trialrun.trial.score": result.grade.score if result.grade else None,
            "trialrun.usage.total_tokens": usage.total_tokens if usage else None,
            "trialrun.usage.cost_usd": usage.cost_usd if usage else None,
        }
        if reused:
            attributes = {
                **attributes,
                "trialrun.reused_from.run.id": reused.run_id,
                "trialrun.reused_from.trial.id": reused.item_id,
                "trialrun.saved.total_tokens": reused.saved_tokens,
                "trialrun.saved.cost_usd": reused.saved_usd,
            }
        name = f"trial {one_line(item.stimulus.name)}"
        trial = self._span(
            name, None, start, start + length, attributes, error=result.blame, why=result.error
        )
        if work:
            self._agent(trial, work, result, start)
        graded_here = reused is None or reused.regraded
        for grader in result.grade.details if result.grade and graded_here else ():
            self._grader(trial, grader, start + length)
        return self._finished.get_finished_spans()

    def _span(
        self,
        name: str,
        parent: Span | None,
        start: int,
        end: int,
        attributes: Attributes,
        *,
        kind: SpanKind = SpanKind.INTERNAL,
        error: str | None = None,
        why: str | None = None,
    ) -> Span:
        present = {k: v for k, v in {**attributes, "error.type": error}.items() if v is not None}
        context = set_span_in_context(parent) if parent else Context()
        span = self._tracer.start_span(name, context, kind, present, start_time=start)
        if error:
            # An error's message may quote the agent.
            span.set_status(StatusCode.ERROR, _short(why) if why and self._content else None)
        span.end(max(start, end))
        return span

    def _agent(self, trial: Span, trajectory: Trajectory, result: TrialResult, start: int) -> None:
        metadata = trajectory.metadata
        start = nanoseconds(metadata.started_at) or start
        timeline = Timeline(trajectory.events, start)
        end = max(timeline.end, nanoseconds(metadata.completed_at) or 0)
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": metadata.executor,
            **_model_attributes(trajectory, metadata.model),
            "trialrun.end_reason": trajectory.end_reason,
        }
        if self._content:
            sent = [
                e.data for e in trajectory.events if e.type == "user_message" and not e.agent_id
            ]
            prompts = [one.content for one in sent] or trajectory.stimulus.prompts
            asked = [
                {"role": "user", "parts": [{"type": "text", "content": _short(prompt)}]}
                for prompt in prompts
            ]
            answer = AssistantMessage(content=trajectory.output)
            attributes["gen_ai.input.messages"] = json.dumps(asked, ensure_ascii=False)
            attributes["gen_ai.output.messages"] = _output_messages([answer])
        error = result.blame if result.blame in ("agent", "timeout") else None
        name = f"invoke_agent {metadata.executor}"
        agent = self._span(name, trial, start, end, attributes, error=error, why=result.error)

        launchers: dict[str | None, Span] = {}
        for step in timeline.steps:
            parent = launchers.get(step.agent_id, agent)
            if isinstance(step, ModelCall):
                self._model_call(parent, step, trajectory)
            else:
                span = self._tool(parent, step, end)
                launchers |= dict.fromkeys(step.call.launched_agent_ids or (), span)

    def _model_call(self, parent: Span, call: ModelCall, trajectory: Trajectory) -> None:
        usage = call.usage
        model = usage.model if usage and usage.model != "unknown" else trajectory.metadata.model
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.agent.id": call.agent_id,
            **_model_attributes(trajectory, model),
        }
        if usage:
            attributes |= {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
                "trialrun.usage.cost_usd": usage.cost_usd,
            }
        if self._content and call.output:
            attributes["gen_ai.output.messages"] = _output_messages(call.output)
        name = "chat" if model == "unknown" else f"chat {one_line(model)}"
        self._span(name, parent, call.start, call.end, attributes, kind=SpanKind.CLIENT)

    def _tool(self, parent: Span, use: ToolUse, agent_end: int) -> Span:
        call, result = use.call, use.result
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool_name,
            "gen_ai.tool.call.id": call.tool_call_id or None,
            "gen_ai.agent.id": use.agent_id,
            "trialrun.tool.kind": call.kind,
            "trialrun.tool.simulated": call.simulated,
            "trialrun.tool.unanswered": result is None or None,
        }
        if self._content:
            values = {"arguments": call.arguments, "result": result.result if result else None}
            for key, value in values.items():
                if value is not None:
                    text = json.dumps(_short(value), ensure_ascii=False)
                    attributes[f"gen_ai.tool.call.{key}"] = text
        error = "tool_error" if result and not result.success else None
        name = f"execute_tool {one_line(call.tool_name)}"
        return self._span(name, parent, use.start, use.end or agent_end, attributes, error=error)

    def _grader(self, trial: Span, result: GraderResult, trial_end: int) -> None:
        start = nanoseconds(result.started_at) or trial_end
        end = start + int((result.duration_ms or 0) * _MS)
        attributes: dict[str, str | float | None] = {
            "gen_ai.evaluation.name": grader_name(result),
            "gen_ai.evaluation.explanation": _short(result.evidence) if self._content else None,
            "trialrun.grader.type": result.grader_type,
        }
        if not result.errored:
            attributes["gen_ai.evaluation.score.value"] = result.score
            attributes["gen_ai.evaluation.score.label"] = "pass" if result.passed else "fail"
        name = f"grade {one_line(result.configured_name or result.grader_type or result.name)}"
        error = "grader" if result.errored else None
        self._span(name, trial, start, end, attributes, error=error, why=result.evidence)


def _model_attributes(trajectory: Trajectory, model: str) -> Attributes:
    known = (provider for word, provider in _PROVIDERS.items() if word in model.lower())
    return {
        "gen_ai.provider.name": next(known, trajectory.metadata.executor),
        "gen_ai.request.model": None if model == "unknown" else model,
        "gen_ai.conversation.id": trajectory.metadata.session_id or None,
    }
