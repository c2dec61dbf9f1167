"""A trigger query as a stimulus."""

from typing import Any

from trialrun_core import Skill, TrialrunError
from trialrun_core.eval_provider import EvalProviderContext
from trialrun_eval_provider_skill.checks import CHECK_KEYS
from trialrun_eval_provider_skill.entries import Entry

STEPS = 5
"""An agent often looks around before it loads a skill, so it gets this many tool calls."""
LABEL_KEYS = ("should_trigger", "expected_use_skill")
_WORDS = {
    **dict.fromkeys(("true", "yes", "trigger", "should-trigger", "use"), True),
    **dict.fromkeys(("false", "no", "none", "skip", "no-trigger", "not-trigger"), False),
    **dict.fromkeys(("should-not-trigger", "do-not-trigger", ""), False),
}


def _word(value: Any) -> bool | None:
    if isinstance(value, int) and value in (0, 1):
        return bool(value)
    if isinstance(value, str):
        return _WORDS.get("-".join(value.lower().replace("_", " ").split()))
    return None


def should_trigger(entry: Entry, skill: Skill) -> bool | None:
    for key in LABEL_KEYS:
        if key in entry.fields:
            value = entry.fields[key]
            if value is None or (isinstance(value, str) and _word(value) is None):
                return value in (skill.name, skill.path.name)  # It names the skill that should.
            return _word(value)
    return None


def is_query(entry: Entry) -> bool:
    """In a file of cases: it says whether the skill should load, and nothing else."""
    fields = entry.fields
    if "query" in fields and isinstance(fields.get("expected"), bool):
        return True
    checks = any(map(fields.get, (*CHECK_KEYS, "expected_output", "expected")))
    return any(key in fields for key in LABEL_KEYS) and not checks


def invocation_grader(skill: Skill, should: bool) -> dict[str, Any]:
    config = {"required" if should else "disallowed": [skill.name]}
    return {"type": "skill-invocation", "config": config}


def query_stimulus(ctx: EvalProviderContext, entry: Entry, skill: Skill) -> dict[str, Any]:
    should, expected = should_trigger(entry, skill), entry.fields.get("expected")
    if should is None:
        should = True if expected in (skill.name, skill.path.name) else _word(expected)
    if should is None:
        raise TrialrunError(
            f"{ctx.path}: {entry.path} does not say whether the skill should load; "
            'add "should_trigger": true or false'
        )
    return {
        "prompt": entry.prompt,
        "tags": {"kind": "trigger"},
        "stop_when": {"skill": skill.name, "tool_calls": STEPS},
        "graders": [invocation_grader(skill, should)],
    }
