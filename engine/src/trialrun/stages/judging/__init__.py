"""Putting a question to a judge model, through whichever provider is configured."""

from trialrun.stages.judging.asking import ask
from trialrun.stages.judging.host import JudgeHost
from trialrun.stages.judging.settings import JudgeSettings, check, provider_name
from trialrun.stages.judging.standalone import Judge, find_judge

__all__ = ["Judge", "JudgeHost", "JudgeSettings", "ask", "check", "find_judge", "provider_name"]
