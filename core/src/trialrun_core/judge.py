"""Asking a model for a verdict, and the providers that carry the question."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialrun_core.trajectory import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeTool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON Schema."""
    call: Callable[[Mapping[str, Any]], Awaitable[str]]


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeRequest:
    prompt: str
    answer_schema: Mapping[str, Any]
    system: str = ""
    tools: Sequence[JudgeTool] = ()
    model: str | None = None
    reasoning_effort: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeAnswer:
    value: Mapping[str, Any]
    model: str
    usage: Usage
