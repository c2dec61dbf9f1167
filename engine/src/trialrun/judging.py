"""Putting a question to a judge model, through whichever provider is configured."""

from trialrun.stages.judging import (
    Judge,
    JudgeHost,
    JudgeSettings,
    ask,
    check,
    find_judge,
    provider_name,
)

__all__ = ["Judge", "JudgeHost", "JudgeSettings", "ask", "check", "find_judge", "provider_name"]
