"""The built-in facts that a trial's line holds. Each decoder checks its own fields alone."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from trialrun.record import Line, StoredSlot
from trialrun.record.errors import Damage
from trialrun.record.parts import TrialParts
from trialrun.record.stored import dig
from trialrun_core import Event, ToolCall, ToolResult, UnknownEvent, Usage
from trialrun_core.report import Read

_DIAGNOSTIC_EVENTS = ("error", "system", "cost_unavailable")
_SHELL_TOOLS = ("bash", "shell", "powershell")


@lru_cache(maxsize=64)
def unavailable(why: str) -> Read:
    return Read(state="unavailable", issues=(why,))


def read(value: Any, *, uncollected: str | None = None, undecoded: str | None = None) -> Read:
    if not (uncollected or undecoded):
        return Read(state="read", value=value)
    return Read(
        state="read",
        value=value,
        collection="partial" if uncollected else "complete",
        decoding="partial" if undecoded else "complete",
        issues=tuple(filter(None, (uncollected, undecoded))),
    )


class Trial(TrialParts):
    def __init__(self, slot: StoredSlot, line: Line) -> None:
        super().__init__(line)
        self.slot = slot

    def cut(self, evidence: str) -> str | None:
        return f"the stored {evidence} were cut" if evidence in self.alterations.cut else None


def result(trial: Trial) -> Read:
    if trial.slot.problem:
        raise Damage(trial.slot.problem)
    return read(trial.slot.result)


def verdict(trial: Trial) -> Read:
    found = result(trial).value
    if found == "ungraded":
        return unavailable("it was not graded")
    return read("errored" if found == "timed out" else found)


def outcome(trial: Trial) -> Read:
    found = trial.circumstances.to_dict()
    if trial.reused_from:
        found["reused"] = True
    if (reason := trial.end_reason) is not None:
        found["endReason"] = reason
    return read(found)


def origin(trial: Trial) -> Read:
    return read({"workId": trial.work_id, "reused": trial.reused_from is not None})


def assertions(trial: Trial) -> Read:
    if (grade := trial.grade) is None:
        return unavailable("it was not graded")
    found = grade.to_dict()
    if (threshold := trial.slot.spec.threshold) is not None:
        found["threshold"] = threshold
    return read(found)


def _usage(found: Usage | None) -> dict[str, Any] | None:
    """None if nothing was reported, which the record writes as zeros."""
    if found is None:
        return None
    total = found.total_tokens or found.input_tokens + found.output_tokens
    reported = found.call_count or total or found.cost_usd
    return found.to_dict() | {"totalTokens": total} if reported else None


def usage(trial: Trial) -> Read:
    found = _usage(trial.agent_usage)
    if found is None:
        return unavailable("the agent reported no usage")
    some = "the agent reported only part of its usage" if found.get("partial") else None
    return read(found | ({"reused": True} if trial.reused_from else {}), uncollected=some)


def overhead(trial: Trial) -> Read:
    found = {"judge": _usage(trial.judge_usage), "retries": _usage(trial.retry_usage)}
    if (user := trial.user_usage) and not trial.reused_from:
        found["user"] = _usage(user)
    return read({key: value for key, value in found.items() if value})


def timing(trial: Trial) -> Read:
    duration, phases = trial.duration_ms, trial.timings
    if not phases and (wall := trial.wall_time_ms) is not None:
        phases = {"agent": wall}
    if duration is None or trial.slot.result == "skipped":
        return unavailable("it was not timed")
    return read({"durationMs": duration, "phases": phases or {}})


def metrics(trial: Trial) -> Read:
    counts = trial.counts
    if counts is None:
        return unavailable("it has no trajectory")
    return read(counts, uncollected=trial.cut("metrics"))


def exchange(trial: Trial) -> Read:
    if not trial.has_trajectory:
        return unavailable("it has no trajectory")
    found: dict[str, Any] = {"prompt": trial.prompt or "", "output": trial.output or ""}
    if rubric := trial.rubric:
        found["rubric"] = rubric
    cut = "the stored output was cut" if "output" in trial.alterations.cut else None
    return read(found, uncollected=cut)


def _unknown_kinds(trial: Trial) -> str | None:
    pairs = zip(trial.events or (), trial.events_as_stored, strict=True)
    kinds = sorted({raw["type"] for event, raw in pairs if type(event) is UnknownEvent})
    return f"events of an unknown kind or shape: {', '.join(kinds[:5])}" if kinds else None


def conversation(trial: Trial) -> Read:
    if trial.events is None:
        return unavailable("it has no trajectory")
    events = trial.events_as_stored
    return read(events, uncollected=trial.cut("events"), undecoded=_unknown_kinds(trial))


def diagnostics(trial: Trial) -> Read:
    found = [
        event.to_dict()
        for event in trial.events or ()
        if event.type in _DIAGNOSTIC_EVENTS and not isinstance(event, UnknownEvent)
    ]
    found += [
        {"type": "error", "data": {"type": kind, "message": message}}
        for kind, message in (
            ("trial", trial.error),
            ("diff", None if "./" in trial.alterations.left_out else trial.diff_error),
            ("diff", trial.patch_error),
        )
        if message
    ]
    if redacted := trial.alterations.redacted:
        message = f"secrets were redacted from the {', '.join(redacted)}"
        found.append({"type": "system", "data": {"eventType": "redaction", "message": message}})
    return read(found, uncollected=trial.cut("events"), undecoded=_unknown_kinds(trial))


def _shell_calls(events: tuple[Event, ...]) -> Iterator[dict[str, Any]]:
    known = [event.data for event in events]  # `isinstance` is slow on a model.
    results = {data.tool_call_id: data for data in known if type(data) is ToolResult}
    for call in (data for data in known if type(data) is ToolCall):
        if call.kind == "shell" or (call.kind is None and call.tool_name.lower() in _SHELL_TOOLS):
            command = dig(call.arguments, "command") or dig(call.arguments, "cmd") or call.arguments
            text = " ".join(map(str, command)) if isinstance(command, list) else str(command)
            result = results.get(call.tool_call_id) if call.tool_call_id else None
            yield {"phase": "agent", "command": text} | (
                {"success": result.success} if result else {}
            )


def commands(trial: Trial) -> Read:
    logs = trial.commands
    if logs is None and trial.events is None:
        return unavailable("it has no trajectory")
    logged = [log.to_dict() | {"success": log.exit_code == 0} for log in logs or ()]
    found = [*logged, *_shell_calls(trial.events or ())]
    found.sort(key=lambda one: ("setup", "agent", "grading").index(one["phase"]))
    return read(found, uncollected=trial.cut("events"))


DECODERS = {
    f"trialrun.{decoder.__name__}": decoder
    for decoder in (
        *(result, verdict, outcome, assertions, usage, overhead, timing, metrics),
        *(exchange, conversation, diagnostics, commands, origin),
    )
}
NEED_EVENTS = {f"trialrun.{one.__name__}" for one in (conversation, diagnostics, commands)}
"""The others are given a line without its events, and what they return is kept with it."""
