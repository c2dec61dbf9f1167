"""Putting a question to a judge model, through whichever provider is configured."""

from trialrun.judging.asking import ask
from trialrun.judging.host import JudgeHost
from trialrun.judging.settings import JudgeSettings, check, provider_name
from trialrun.judging.standalone import Judge, find_judge

__all__ = ["Judge", "JudgeHost", "JudgeSettings", "ask", "check", "find_judge", "provider_name"]
