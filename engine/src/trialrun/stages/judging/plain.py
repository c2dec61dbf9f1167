"""A question for the judge's provider that asks for no verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trialrun_core.judge import JudgeRequest


@dataclass(frozen=True, slots=True, kw_only=True)
class PlainRequest(JudgeRequest):
    """It has no evidence and no tools. The answer is `{"text": whatever the model writes}`."""

    answer_schema: Mapping[str, Any] = field(default_factory=dict)
    answer_tool: str = ""
