"""The parts of a trial's page that are built from its events, spec and usage."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import PurePath
from typing import Any

from trialrun_report_standard.nodes import column, node, one_line, table
from trialrun_report_standard.trials import Node, errored

_MOST_SPANS = 300
_TELLING_KEYS = ("command", "cmd", "path", "file_path", "pattern", "query", "url")
Steps = Sequence[int | None]
"""The number of each event's step."""


def data_of(event: Node) -> Node:
    """An event of an unknown shape may hold anything."""
    data = event.get("data")
    return data if isinstance(data, dict) else {}


def flat(value: Any) -> str:
    """Unlike JSON, it leaves a string's line breaks and colours as they are."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {flat(item)}" for key, item in value.items())
    if isinstance(value, list):
        return " ".join(map(flat, value))
    return value if isinstance(value, str) else json.dumps(value)


def _call_text(data: Node) -> str:
    about = data.get("arguments") or ""
    if isinstance(about, dict):
        about = next((about[key] for key in _TELLING_KEYS if key in about), about)
    return one_line(f"{data.get('toolName')} {flat(about)}", 120)


def _moment(event: Node) -> float | None:
    try:
        return datetime.fromisoformat(event["timestamp"]).timestamp() * 1000
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _tool_spans(events: Sequence[Node], steps: Steps, agent_start: float) -> list[Node]:
    spans: list[Node] = []
    waiting: dict[str, Node] = {}
    origin = None
    for event, step in zip(events, steps, strict=True):
        if (now := _moment(event)) is None:
            continue
        origin = now if origin is None else origin
        at, data = agent_start + max(now - origin, 0), data_of(event)
        key = f"{event.get('agentId')} {data.get('toolCallId')}"
        if event["type"] == "tool_call":
            depth = 2 if event.get("agentId") else 1
            waiting[key] = {
                "label": _call_text(data),
                "start": at,
                "duration": None,
                "depth": depth,
                "anchor": f"step-{step}",
            }
            spans.append(waiting[key])
        elif event["type"] == "tool_result" and (span := waiting.pop(key, None)):
            span["duration"] = max(round(at - span["start"]), 0)
            span |= {"tone": "bad"} if data.get("success") is False else {}
    return spans


def timeline(timing: Node, events: Sequence[Node], steps: Steps) -> Node:
    """The phases follow one another, and tool calls are placed from the agent's first event."""
    items = [{"label": "Whole trial", "start": 0, "duration": timing["durationMs"]}]
    start, cut = 0.0, None
    for phase in ("setup", "agent", "grading"):
        if (duration := timing["phases"].get(phase)) is not None:
            items.append({"label": phase.capitalize(), "start": start, "duration": duration})
        if phase == "agent":
            spans = _tool_spans(events, steps, start)
            items += spans[:_MOST_SPANS]
            if len(spans) > _MOST_SPANS:
                cut = f"The first {_MOST_SPANS} of {len(spans):,} tool calls."
        start += duration or 0
    return node("waterfall", items=items, description=cut)


def grader_state(grader: Node) -> tuple[str, str]:
    if errored(grader):
        return "errored", "warning"
    return ("passed", "good") if grader["passed"] else ("failed", "bad")


def graders_table(graders: Sequence[Node]) -> Node:
    rows = []
    for grader in graders:
        word, tone = grader_state(grader)
        kind = (
            grader.get("graderType") if grader.get("graderType") not in (grader["name"],) else None
        )
        about = ", ".join(filter(None, (kind, grader.get("required") and "required")))
        name = {"value": grader["name"], "note": about or None}
        score = None if word == "errored" else grader["score"]
        rows.append([{"value": word, "tone": tone}, name, score, one_line(grader["evidence"], 600)])
    return table(["Result", "Grader", column("Score", "number"), "Evidence"], rows)


def spec_source(source: Node, graders: Sequence[Node]) -> Node:
    """The stimulus as it was written, with each grader's result under its line."""
    lines, offset = source["text"].split("\n"), source["firstLine"]
    first, last = source.get("stimulusLines") or (offset, offset + len(lines) - 1)
    name = PurePath(source["file"]).name
    notes = [
        {"line": place["line"], "tone": grader_state(one)[1], "text": one_line(one["evidence"])}
        for one in graders
        if "line" in (place := one.get("location", {})) and PurePath(place["file"]).name == name
    ]
    text = "\n".join(lines[first - offset : last - offset + 1]).rstrip()
    return node("code", title=name, language="yaml", text=text, first_line=first, notes=notes)


def usage_table(own: Node | None, others: Node) -> Node | None:
    names = {"user": "Simulated user", "judge": "Judges", "retries": "Earlier attempts"}
    parts = {"Agent": own, **{name: others.get(key) for key, name in names.items()}}
    keys = ("callCount", "inputTokens", "cacheReadTokens", "outputTokens", "costUsd")
    rows = [
        [
            {"value": name, "note": ", ".join(used["byModel"]) or None},
            *(used.get(key) for key in keys),
        ]
        for name, used in parts.items()
        if used
    ]
    counts = ("Model calls", "Input tokens", "Of them cached", "Output tokens")
    columns = [
        column("Used by"),
        *(column(name, "number") for name in counts),
        column("Cost", "usd"),
    ]
    return table(columns, rows) if rows else None


def commands_table(commands: Sequence[Node]) -> Node | None:
    def state(command: Node) -> Node | None:
        if "success" not in command:
            return None
        word = f"exit {command['exitCode']}" if "exitCode" in command else None
        good = command["success"]
        return {"value": word or ("ok" if good else "failed"), "tone": "good" if good else "bad"}

    rows = [[one["phase"], one_line(one["command"], 400), state(one)] for one in commands]
    return table(["Phase", "Command", "Result"], rows) if rows else None


def diagnostics_table(events: Sequence[Node]) -> Node | None:
    rows = [
        [
            " ".join(filter(None, (event["type"], data.get("type") or data.get("eventType")))),
            one_line(data.get("message") or data.get("reason") or flat(data), 600),
        ]
        for event in events
        if (data := data_of(event)).get("type") != "trial"  # That one heads the page.
    ]
    return table(["Kind", "Message"], rows) if rows else None


def transcript_lines(events: Sequence[Node], steps: Steps) -> Iterator[str]:
    width, last = len(str(len(events))) + 2, 0
    indent = " " * (width + 8)
    for event, step in zip(events, steps, strict=True):
        if step is None:
            continue
        kind, data = event["type"], data_of(event)
        if kind == "tool_result":
            word = "failed" if data.get("success") is False else "ok"
            late = "" if step == last else f" (step {step})"
            yield f"{indent}{word}{late}: {one_line(flat(data.get('result')), 120)}"
            continue
        if kind == "tool_call":
            name, text = "tool", _call_text(data)
        elif kind in ("user_message", "assistant_message"):
            name = "user" if kind == "user_message" else "agent"
            text = flat(data.get("content"))[:4000].replace("\n", f"\n{indent}")
        else:
            about = data.get("content") or data.get("name") or data.get("message") or data
            name, text = "note", one_line(f"{kind}: {flat(about)}", 120)
        last = step
        yield f"{step:{width}} {name:6} {text}"
