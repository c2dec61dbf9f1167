"""Put questions to a scripted judge."""

import asyncio
import re

from support.model_server import Call, Reply
from trialrun import judging
from trialrun.inputs.plugins import new_plugins
from trialrun_core import ProviderSettings
from trialrun_core.judge import JudgeRequest

KEY = "made-up-judge-key-1234"
SECRET = "hunter2-very-secret"
SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "integer", "minimum": 1, "maximum": 5}},
    "required": ["score"],
}
APIS = {
    "completions": {"type": "openai"},
    "responses": {"type": "openai", "wireApi": "responses"},
    "messages": {"type": "anthropic"},
}


class Host:
    """It redacts `SECRET`, and keeps what it is told."""

    def __init__(self, scratch=None):
        self.plugins, self.scratch = new_plugins(), scratch
        self.usages, self.rate_limits = [], []
        self.on_usage, self.on_rate_limit = self.usages.append, self.rate_limits.append

    def redact(self, text):
        return text.replace(SECRET, "[REDACTED:TOKEN]")


def block(server, api="completions", **keys):
    """A provider block for the scripted model."""
    return {"baseUrl": f"{server.url}/v1", **APIS[api], **keys}


def ask(provider, host=None, *, settings=None, **request):
    if isinstance(provider, dict):
        provider = ProviderSettings.model_validate(provider)
    settings = {"model": "judge-model"} if settings is None else settings
    request = JudgeRequest(**{"prompt": "Score it.", "answer_schema": SCHEMA, **request})
    settings = judging.JudgeSettings(provider=provider, **settings)
    return asyncio.run(judging.ask(request, settings, host or Host()))


def submit(**answer):
    return Reply(Call("submit_grade", answer))


def grade_answer(overall, scores=None):
    """What `prompt` and `panel` expect. `scores` maps criteria to their scores."""
    return {
        "rubric_scores": [
            {"criterion": name, "score": score, "reasoning": f"about {name}"}
            for name, score in (scores or {}).items()
        ],
        "overall_score": overall,
        "overall_reasoning": "all things considered",
    }


def question(request):
    return next(text for role, text in request.conversation if role == "user")


def documents(request):
    """The evidence that the question shows whole, by name."""
    found = re.findall(r'<(evidence-\w+) name="([^"]+)">\n(.*?)\n</\1>', question(request), re.S)
    return {name: text for _, name, text in found}
