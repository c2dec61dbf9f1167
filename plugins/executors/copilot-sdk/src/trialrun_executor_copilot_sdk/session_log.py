"""Reading the `events.jsonl` that Copilot keeps for a session."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from trialrun_core import Event, SessionLog, TrialrunError, parse_event
from trialrun_executor_copilot_sdk.events import Json, Translator
from trialrun_executor_copilot_sdk.install import user_home

__all__ = ["log_path", "read_events", "read_log"]


def log_path(home: Path, session_id: str) -> Path:
    return home / "session-state" / session_id / "events.jsonl"


def read_events(path: Path) -> Iterator[tuple[int, Json]]:
    """Yield each event with its line number. Skipping a bad line could hide a tool call."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    event = json.loads(line)
                except ValueError:
                    event = None
                if not isinstance(event, dict) or not isinstance(event.get("type"), str):
                    raise _bad_line(path, number)
                yield number, event
    except OSError as error:
        raise TrialrunError(f"cannot read the Copilot session {path}: {error.strerror}") from None


def _bad_line(path: Path, number: int) -> TrialrunError:
    return TrialrunError(
        f"{path}:{number}: not a Copilot session event; check that this is the session's "
        "events.jsonl, and that the session has ended"
    )


def _locate(source: Mapping[str, Any]) -> Path:
    match source.get("sessionPath"), source.get("sessionId"):
        case str(named), None if named:
            path = Path(named).expanduser()
            return path / "events.jsonl" if path.is_dir() else path
        case None, str(session_id) if session_id not in ("", "..") and "/" not in session_id:
            return log_path(user_home(), session_id)
    raise TrialrunError(
        'a Copilot session needs exactly one of "sessionPath" (its events.jsonl) '
        'and "sessionId" (its folder\'s name)'
    )


def _is_prompt(event: Json) -> bool:
    """Copilot also sends itself user messages, as for a skill's text or to go on working."""
    data = event["data"]
    return data.get("source") in (None, "user") and not data.get("isAutopilotContinuation")


def _totals_as_usage(shutdown: Json) -> list[Json]:
    totals = shutdown["data"].get("modelMetrics") or {}
    return [
        {**shutdown, "type": "assistant.usage", "data": {"model": model, **total["usage"]}}
        for model, total in totals.items()
    ]


def _with_idling(lines: list[tuple[int, Json]]) -> Iterator[tuple[int, Json]]:
    """The CLI does not store the event that ends a prompt."""
    idle = {"type": "session.idle"}
    for number, event in lines:
        said = event["type"] == "user.message" and isinstance(event.get("data"), dict)
        if said and not event.get("agentId") and _is_prompt(event):
            yield number, idle
        yield number, event
    yield lines[-1][0], idle


def read_log(source: Mapping[str, Any]) -> SessionLog:
    path = _locate(source)
    lines = list(read_events(path))
    kinds = {event["type"] for _, event in lines}
    if "user.message" not in kinds:
        raise TrialrunError(f"{path} holds no prompt; give the events.jsonl of a Copilot session")
    totals = None
    if not kinds & {"assistant.usage", "session.usage_record"}:
        # The totals run on when a session is resumed, so the last ones are the whole.
        totals = next((e for _, e in reversed(lines) if e["type"] == "session.shutdown"), None)

    translator, turn = Translator(), -1
    events: list[Event] = []
    start: Json = {}
    for number, stored in _with_idling(lines):
        try:
            if stored["type"] == "session.start":
                start = stored["data"]
            elif stored["type"] == "user.message" and not translator.agent(stored):
                if not _is_prompt(stored):
                    continue
                turn += 1
            for event in _totals_as_usage(stored) if stored is totals else [stored]:
                for data in translator.translate(event):
                    where = {"turn": max(turn, 0), "agentId": translator.agent(event)}
                    when = event.get("timestamp")
                    document = {"type": data.tag, "data": data, "timestamp": when, **where}
                    events.append(parse_event(document))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise _bad_line(path, number) from None

    used = (e.data.model for e in events if e.type == "token_usage" and not e.agent_id)
    skills = (event.data.name for event in events if event.type == "skill_activation")
    return SessionLog(
        session_id=start.get("sessionId") or path.parent.name,
        events=events,
        model=next(used, start.get("selectedModel")),
        work_dir=(start.get("context") or {}).get("cwd"),
        skills_loaded=list(dict.fromkeys(skills)),
    )
