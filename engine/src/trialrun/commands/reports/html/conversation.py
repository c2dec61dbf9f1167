"""A conversation's steps as HTML. There are too many for a template, so escape each string."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from html import escape as _escape
from typing import Any

from markupsafe import Markup

from trialrun.base.text import cut_middle, parse_json, shorten
from trialrun.commands.reports.colours import uncoloured
from trialrun.commands.reports.html.nodes import Conversation, StepNote
from trialrun.commands.reports.html.signs import BADGES
from trialrun_core.report import format_value, step_numbers

_LONGEST_TEXT = 20_000
_SPEAKERS = {"user_message": "User", "assistant_message": "Agent"}
_NOTES = {"skill_activation": "Skill", "system": "System"}
_TELLING_KEYS = ("command", "cmd", "path", "file_path", "pattern", "query", "url", "skill")
_STATUS = {
    "good": '<span class="unseen">succeeded </span>',
    "bad": "<span>failed </span>",
    "muted": "<span>no result </span>",
}


@dataclass(slots=True)
class _Step:
    kind: str
    """`user`, `agent`, `tool` or `note`."""
    name: str
    text: str = ""
    """A message, or the one line that a folded step shows."""
    parts: str = ""
    """HTML."""
    tone: str = ""
    agent: Any = None
    at: float | None = None
    duration: float | None = None


def escape(text: str) -> str:
    """For an element's content only."""
    return _escape(text, quote=False)


def _outline(value: Any, indent: str = "", depth: int = 0) -> Iterator[str]:
    """JSON as lines in the manner of YAML, so that a string shows its own line breaks."""
    keyed = isinstance(value, dict)
    for key, item in value.items() if keyed else enumerate(value):
        label, inner = f"{indent}{key}:" if keyed else f"{indent}-", f"{indent}  "
        if isinstance(item, dict | list) and item and depth < 24:
            first, *rest = _outline(item, inner, depth + 1)
            yield from (label, first) if keyed else (f"{label} {first.removeprefix(inner)}",)
            yield from rest
        elif not (isinstance(item, str) and item):
            yield f"{label} {json.dumps(item, ensure_ascii=False)}"
        elif "\n" in item:
            yield f"{label} |\n{inner}" + item.removesuffix("\n").replace("\n", f"\n{inner}")
        else:
            yield f"{label} {item}"


def _readable(value: Any) -> str:
    if isinstance(value, str):
        return value
    nested = value and isinstance(value, dict | list)
    return "\n".join(_outline(value)) if nested else json.dumps(value)


def _gist(value: Any) -> str:
    if isinstance(value, dict):
        value = next((value[key] for key in _TELLING_KEYS if key in value), value)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = " ".join(value)
    return shorten(" ".join(uncoloured(_readable(value or "")[:800]).split()), 160)


def _part(label: str, value: Any) -> str:
    title = f'<p class="note">{escape(label)}</p>\n' if label else ""
    return f"{title}<pre>\n{escape(cut_middle(_readable(value), _LONGEST_TEXT))}</pre>\n"


def _parts(label: str, value: Any) -> str:
    if isinstance(value, dict) and 0 < len(value) <= 12:
        return "".join([_part(key, item) for key, item in value.items()])
    return "" if value in (None, {}) else _part(label, value)


def _call(data: dict[str, Any]) -> _Step:
    arguments = data.get("arguments")
    if isinstance(arguments, str) and arguments.startswith("{"):  # As a model wrote them.
        with suppress(ValueError):
            arguments = parse_json(arguments)
    name = str(data.get("toolName"))
    return _Step("tool", name, _gist(arguments), _parts("arguments", arguments), "muted")


def _note(kind: str, data: Any) -> _Step:
    fields = data if isinstance(data, dict) else {}
    if kind == "reasoning":
        content = fields.get("content")
        return _Step("note", "Reasoning", _gist(content), _part("", content))
    if kind == "error":
        return _Step("note", "Error", _gist(fields.get("message")), _parts("", data), "warning")
    about = fields.get("name") or fields.get("message") or fields.get("eventType") or data
    return _Step("note", _NOTES.get(kind, kind), _gist(about), _parts("", data))


def _milliseconds(event: Any) -> float | None:
    try:
        return datetime.fromisoformat(event["timestamp"]).timestamp() * 1000
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _steps(events: list[Any]) -> list[_Step]:
    found: list[_Step] = []
    start = None
    for event, number in zip(events, step_numbers(events), strict=True):
        now = _milliseconds(event)
        start = now if start is None else start
        if number is None:
            continue
        if not isinstance(event, dict):
            found.append(_note("event", event))
            continue
        at = None if now is None or start is None else now - start
        kind, raw = str(event.get("type")), event.get("data")
        data = raw if isinstance(raw, dict) else {}
        if kind == "tool_call":
            step = _call(data)
        elif kind == "tool_result":
            if asked := number <= len(found):
                step = found[number - 1]
                step.duration = None if at is None or step.at is None else at - step.at
            else:
                step = _Step("tool", str(data.get("toolName")), "(no call was recorded)")
            step.tone = "bad" if data.get("success") is False else "good"
            step.parts += _part("result", data.get("result"))
            if asked:
                continue
        elif speaker := _SPEAKERS.get(kind):
            step = _Step(speaker.lower(), speaker, _readable(data.get("content")))
        else:
            step = _note(kind, raw)
        step.agent, step.at = event.get("agentId"), at
        found.append(step)
    return found


def _remarks(notes: Sequence[StepNote]) -> str:
    # The node's model allows nothing in a tone or an anchor that would need escaping.
    return "".join(
        f'<p class="remark {one.tone}"'
        + (f' id="{one.anchor}">' if one.anchor else ">")
        + f"{BADGES[one.tone]}{escape(one.text)}</p>\n"
        for one in notes
    )


def _prose(text: str) -> str:
    return f'<p class="prose">{escape(cut_middle(text, _LONGEST_TEXT))}</p>\n'


def _noted_message(text: str, notes: Sequence[StepNote]) -> str:
    """It is cut between its noted lines, and so never loses one."""
    lines, done = text.split("\n"), 0
    placed = [one for one in notes if one.line and 0 < one.line <= len(lines)]
    html = _remarks([one for one in notes if one not in placed])
    for number in sorted({one.line or 0 for one in placed}):
        own = [one for one in placed if one.line == number]
        html += _prose("\n".join(lines[done : number - 1]) + "\n") * (done < number - 1)
        line = escape(cut_middle(lines[number - 1], _LONGEST_TEXT))
        html += f'<p class="prose noted {own[0].tone}">{line}</p>\n{_remarks(own)}'
        done = number
    return html + _prose("\n".join(lines[done:])) * (done < len(lines))


def _message(step: _Step, notes: Sequence[StepNote]) -> str:
    name = escape(f"{step.name} · {step.agent}") if step.agent else step.name
    at = "" if step.at is None else f"at {format_value(round(step.at), 'duration')}"
    text = _noted_message(step.text, notes) if notes else _prose(step.text)
    head = f'<p class="speaker">{name} <span class="note">{at}</span></p>'
    return f'<div class="message">{head}\n{text}</div>'


def _fold(step: _Step, notes: Sequence[StepNote]) -> str:
    name = escape(f"{step.agent} · {step.name}" if step.agent else step.name)
    took = "" if step.duration is None else format_value(round(step.duration), "duration")
    return (
        f"{_remarks(notes) if notes else ''}<details{' open' if notes else ''}><summary>"
        f'{BADGES.get(step.tone, "")}<b>{name}</b> <span class="gist">{escape(step.text)}</span> '
        f'<span class="note">{_STATUS.get(step.tone, "")}{took}</span></summary>\n'
        f"{step.parts}</details>"
    )


def steps_html(node: Conversation, prefix: str) -> Markup:
    """A step's id is `prefix` and its number."""
    noted: dict[int, list[StepNote]] = {}
    for note in node.notes:
        noted.setdefault(note.step, []).append(note)
    items = []
    for number, step in enumerate(_steps(node.events), 1):
        draw = _message if step.kind in ("user", "agent") else _fold
        items.append(
            f'<li id="{prefix}-{number}" class="{step.kind}-step{" subagent" * bool(step.agent)}">'
            f'<a class="step" href="#{prefix}-{number}" aria-label="Step {number}">{number}</a>\n'
            f"{draw(step, noted.get(number, ()))}</li>\n"
        )
    return Markup("".join(items))
