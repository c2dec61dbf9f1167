"""The built-in facts that a trial's line holds. Each decoder checks its own fields alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import Field, StrictBool, TypeAdapter, ValidationError

from trialrun.commands.reports.errors import Damage
from trialrun.commands.reports.folder import dig
from trialrun.commands.reports.plans import SpecPlan
from trialrun.record import Line, StoredTrial
from trialrun_core import Blame, CommandLog, Event, Grade, ToolCall, ToolResult, UnknownEvent, Usage
from trialrun_core.models import Model
from trialrun_core.report import Read
from trialrun_core.results import TrialStatus
from trialrun_core.trajectory import Alterations

Amount = Annotated[float, Field(ge=0, lt=1e15, strict=True)]
_DIAGNOSTIC_EVENTS = ("error", "system", "cost_unavailable")
_SHELL_TOOLS = ("bash", "shell", "powershell")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def validated(kind: Any, value: Any, where: str, *path: str) -> Any:
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, (*path, *problem["loc"])))
        raise Damage(f"{where}: {field}: {problem['msg']}") from None


def unavailable(why: str) -> Read:
    return Read(state="unavailable", issues=(why,))


def read(value: Any, *, uncollected: str | None = None, undecoded: str | None = None) -> Read:
    return Read(
        state="read",
        value=value,
        collection="partial" if uncollected else "complete",
        decoding="partial" if undecoded else "complete",
        issues=tuple(issue for issue in (uncollected, undecoded) if issue),
    )


@dataclass
class Trial:
    line: Line
    document: dict[str, Any]
    spec: SpecPlan
    stimulus: str

    def raw(self, *path: str) -> Any:
        """None if absent. A parent of the wrong type is damage, and not absence."""
        found: Any = self.document
        for depth, key in enumerate(path):
            if found is None:
                break
            if not isinstance(found, dict):
                raise Damage(f"{self.line.where}: {'.'.join(path[:depth])}: should be an object")
            found = found.get(key)
        return found

    def get(self, kind: Any, *path: str) -> Any:
        found = self.raw(*path)
        return None if found is None else validated(kind, found, self.line.where, *path)

    @cached_property
    def grade(self) -> Grade | None:
        grade: Grade | None = self.get(Grade, "gradeResult") or self.get(Grade, "grade")
        return grade

    @cached_property
    def events(self) -> tuple[Event, ...] | None:
        events: tuple[Event, ...] | None = self.get(tuple[Event, ...], "trajectory", "events")
        return events

    @cached_property
    def alterations(self) -> Alterations:
        return self.get(Alterations, "trajectory", "alterations") or Alterations()

    def cut(self, evidence: str) -> str | None:
        return f"the stored {evidence} were cut" if evidence in self.alterations.cut else None


class _Ending(Model):
    status: TrialStatus
    passed: StrictBool | None = None
    blame: Blame | None = None


class _Outcome(Model):
    status: TrialStatus
    attempts: int = 1
    blame: Blame | None = None
    error: str | None = None
    failure: str | None = None
    skip_reason: str | None = None


def verdict(trial: Trial) -> Read:
    ending: _Ending = validated(_Ending, trial.document, trial.line.where)
    if ending.status == "skipped":
        return read("skipped")
    if ending.status == "error" or ending.blame:
        return read("errored")
    passed = ending.passed
    if passed is None and trial.grade:  # Vally stores no verdict.
        if trial.grade.errored:
            return read("errored")
        passed = StoredTrial(status=ending.status, grade=trial.grade).verdict(trial.spec.threshold)
    if passed is None:
        return unavailable("it was not graded")
    return read("passed" if passed else "failed")


def outcome(trial: Trial) -> Read:
    found = validated(_Outcome, trial.document, trial.line.where).to_dict()
    if isinstance(reason := dig(trial.document, "trajectory", "endReason"), str):
        found["endReason"] = reason
    return read(found)


def assertions(trial: Trial) -> Read:
    if trial.grade is None:
        return unavailable("it was not graded")
    threshold = trial.spec.threshold
    return read(trial.grade.to_dict() | ({} if threshold is None else {"threshold": threshold}))


def _usage(trial: Trial, *path: str) -> dict[str, Any] | None:
    """None if nothing was reported, which the record writes as zeros."""
    found: Usage | None = trial.get(Usage, *path)
    if found is None:
        return None
    value = found.to_dict()
    for key, amount in (*value.items(), ("costUsd", found.cost_usd)):
        if isinstance(amount, int | float) and not isinstance(amount, bool):
            validated(Amount, amount, trial.line.where, *path, key)
    value["totalTokens"] = found.total_tokens or found.input_tokens + found.output_tokens
    return value if found.call_count or value["totalTokens"] or found.cost_usd else None


def usage(trial: Trial) -> Read:
    found = _usage(trial, "trajectory", "metrics", "tokenUsage")
    if found is None:
        return unavailable("the agent reported no usage")
    some = "the agent reported only part of its usage" if found.get("partial") else None
    return read(found, uncollected=some)


def overhead(trial: Trial) -> Read:
    found = {"judge": _usage(trial, "judgeUsage"), "retries": _usage(trial, "retryUsage")}
    return read({key: value for key, value in found.items() if value})


def timing(trial: Trial) -> Read:
    duration = trial.get(Amount, "durationMs")
    phases = trial.get(dict[str, Amount], "timings")
    wall = dig(trial.document, "trajectory", "metrics", "wallTimeMs")
    if not phases and wall is not None:
        phases = {"agent": trial.get(Amount, "trajectory", "metrics", "wallTimeMs")}
    if duration is None or trial.document.get("status") == "skipped":
        return unavailable("it was not timed")
    return read({"durationMs": duration, "phases": phases or {}})


def metrics(trial: Trial) -> Read:
    if trial.raw("trajectory", "metrics") is None:
        return unavailable("it has no trajectory")
    keys = ("turnCount", "toolCallCount", "errorCount", "wallTimeMs")
    given = [key for key in keys if trial.get(Amount, "trajectory", "metrics", key) is not None]
    return read({key: trial.raw("trajectory", "metrics", key) for key in given})


def exchange(trial: Trial) -> Read:
    if trial.raw("trajectory") is None:
        return unavailable("it has no trajectory")
    found = {
        "prompt": trial.get(str, "trajectory", "stimulus", "prompt") or "",
        "output": trial.get(str, "trajectory", "output") or "",
    }
    if rubric := trial.get(list[str], "trajectory", "stimulus", "rubric"):
        found["rubric"] = rubric
    cut = "the stored output was cut" if "output" in trial.alterations.cut else None
    return read(found, uncollected=cut)


def _unknown_kinds(trial: Trial) -> str | None:
    pairs = zip(trial.events or (), trial.raw("trajectory", "events") or (), strict=True)
    kinds = sorted({raw["type"] for event, raw in pairs if isinstance(event, UnknownEvent)})
    return f"events of an unknown kind or shape: {', '.join(kinds[:5])}" if kinds else None


def conversation(trial: Trial) -> Read:
    if trial.events is None:
        return unavailable("it has no trajectory")
    events = trial.raw("trajectory", "events")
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
            ("trial", trial.get(str, "error")),
            ("diff", trial.get(str, "trajectory", "diffError")),
            ("diff", trial.get(str, "trajectory", "workspacePatchCaptureError")),
        )
        if message
    ]
    if redacted := trial.alterations.redacted:
        message = f"secrets were redacted from the {', '.join(redacted)}"
        found.append({"type": "system", "data": {"eventType": "redaction", "message": message}})
    return read(found, uncollected=trial.cut("events"), undecoded=_unknown_kinds(trial))


def _shell_calls(events: tuple[Event, ...]) -> Iterator[dict[str, Any]]:
    known = [event.data for event in events]
    results = {data.tool_call_id: data for data in known if isinstance(data, ToolResult)}
    for call in (data for data in known if isinstance(data, ToolCall)):
        if call.kind == "shell" or (call.kind is None and call.tool_name.lower() in _SHELL_TOOLS):
            command = dig(call.arguments, "command") or dig(call.arguments, "cmd") or call.arguments
            text = " ".join(map(str, command)) if isinstance(command, list) else str(command)
            result = results.get(call.tool_call_id) if call.tool_call_id else None
            yield {"phase": "agent", "command": text} | (
                {"success": result.success} if result else {}
            )


def commands(trial: Trial) -> Read:
    logs = trial.get(tuple[CommandLog, ...], "commands")
    if logs is None and trial.events is None:
        return unavailable("it has no trajectory")
    logged = [log.to_dict() | {"success": log.exit_code == 0} for log in logs or ()]
    found = [*logged, *_shell_calls(trial.events or ())]
    found.sort(key=lambda one: ("setup", "agent", "grading").index(one["phase"]))
    return read(found, uncollected=trial.cut("events"))


DECODERS = {
    f"trialrun.{decoder.__name__}": decoder
    for decoder in (
        *(verdict, outcome, assertions, usage, overhead, timing, metrics),
        *(exchange, conversation, diagnostics, commands),
    )
}
