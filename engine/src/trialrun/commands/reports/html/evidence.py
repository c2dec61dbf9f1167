"""Preparing a conversation and a diff for their templates."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from markupsafe import Markup

from trialrun.base.patches import PatchFile, PatchLine, parse_patch
from trialrun.base.text import cut_middle, shorten
from trialrun.commands.reports.html.highlight import highlight, language_of
from trialrun.record.stored import dig

_LONGEST_TEXT = 20_000
_MOST_DIFF_LINES = 5_000
_MOST_LINES_A_FILE = 1_500
_MOST_COLOURED_LINES = 1_500
_SPEAKERS = {"user_message": "User", "assistant_message": "Agent"}
_BOOKKEEPING = ("turn_start", "turn_end", "token_usage")
_TELLING_KEYS = ("command", "cmd", "path", "file_path", "pattern", "query", "url", "skill")


@dataclass(slots=True)
class Step:
    kind: str
    """`user`, `agent`, `tool` or `note`."""
    name: str
    text: str = ""
    """A message, or the one line that a folded step shows."""
    parts: list[tuple[str, str]] = field(default_factory=list)
    tone: str | None = None
    status: str | None = None
    agent: str | None = None
    at: float | None = None
    duration: float | None = None


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return cut_middle(text, _LONGEST_TEXT)


def _gist(value: Any) -> str:
    if isinstance(value, dict):
        value = next((value[key] for key in _TELLING_KEYS if key in value), value)
    text = value if isinstance(value, str) else json.dumps(value or "", ensure_ascii=False)
    return "" if text == '""' else shorten(" ".join(text[:400].split()), 160)


def _parts(label: str, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict) and 0 < len(value) <= 12:
        return [(key, _text(item)) for key, item in value.items()]
    return [] if value in (None, {}) else [(label, _text(value))]


def _milliseconds(event: Any) -> float | None:
    try:
        return datetime.fromisoformat(dig(event, "timestamp")).timestamp() * 1000
    except (TypeError, ValueError, OverflowError):
        return None


def _note(kind: str, data: Any) -> Step:
    if kind == "reasoning":
        content = dig(data, "content")
        return Step("note", "Reasoning", _gist(content), [("", _text(content))])
    if kind == "error":
        return Step("note", "Error", _gist(dig(data, "message")), _parts("", data), "warning")
    name = {"skill_activation": "Skill", "system": "System"}.get(kind, kind)
    about = dig(data, "name") or dig(data, "message") or dig(data, "eventType") or data
    return Step("note", name, _gist(about), _parts("", data))


def steps(events: list[Any]) -> list[Step]:
    """Each tool call is joined with its result."""
    found: list[Step] = []
    waiting: dict[str, list[Step]] = {}
    start = None
    for event in events:
        kind, data, now = str(dig(event, "type")), dig(event, "data"), _milliseconds(event)
        start = now if start is None else start
        at = None if now is None or start is None else now - start
        call = f"{dig(event, 'agentId')} {dig(data, 'toolCallId') or dig(data, 'toolName')}"
        if kind in _BOOKKEEPING or (kind in _SPEAKERS and dig(data, "content") == ""):
            continue
        if kind in _SPEAKERS:
            step = Step(_SPEAKERS[kind].lower(), _SPEAKERS[kind], _text(dig(data, "content")))
        elif kind == "tool_call":
            arguments = dig(data, "arguments")
            step = Step("tool", str(dig(data, "toolName")), _gist(arguments))
            step.parts, step.tone, step.status = (
                _parts("arguments", arguments),
                "muted",
                "no result",
            )
            waiting.setdefault(call, []).append(step)
        elif kind == "tool_result":
            asked = waiting[call].pop(0) if waiting.get(call) else None
            step = asked or Step("tool", str(dig(data, "toolName")), "(no call was recorded)")
            failed = dig(data, "success") is False
            step.tone, step.status = ("bad", "failed") if failed else ("good", "succeeded")
            step.parts.append(("result", _text(dig(data, "result"))))
            if asked:
                asked.duration = None if at is None or asked.at is None else at - asked.at
                continue
        else:
            step = _note(kind, data) if isinstance(event, dict) else _note("event", event)
        step.agent, step.at = dig(event, "agentId"), at
        found.append(step)
    return found


def diff_files(patch: str) -> Iterator[tuple[PatchFile, list[tuple[PatchLine, Markup]]]]:
    """Each file with the lines to show, which are fewer than it has once the page is full."""
    shown = 0
    for file in parse_patch(patch):
        lines = file.lines[: min(_MOST_LINES_A_FILE, _MOST_DIFF_LINES - shown)]
        language = language_of(file.path) if shown < _MOST_COLOURED_LINES else None
        code = "\n".join("" if one.kind in ("hunk", "note") else one.text for one in lines)
        shown += len(lines)
        yield file, list(zip(lines, highlight(code, language), strict=False))
