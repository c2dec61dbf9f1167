"""Putting a question to a judge model, through whichever provider is configured."""

from trialrun.judging.asking import ask
from trialrun.judging.host import JudgeHost
from trialrun.judging.settings import JudgeSettings, check, provider_name

__all__ = ["JudgeHost", "JudgeSettings", "ask", "check", "provider_name"]
