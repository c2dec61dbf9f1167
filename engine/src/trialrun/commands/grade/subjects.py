"""Reading one document of the input: a record, ATIF, or a pointer to an agent's session log."""

import os
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from trialrun.base.text import parse_json
from trialrun.commands.grade.entries import Entry
from trialrun.model.metrics import last_answer, metrics_of
from trialrun.record.reader import first_problem
from trialrun.record.stored import StoredTrial, parse_trial
from trialrun_core import Event, SessionLog, Stimulus, Trajectory, TrialrunError, UserMessage
from trialrun_core.loader import Plugins, describe_exception, kinds
from trialrun_core.trajectory import TrajectoryMetadata

_EVIDENCE = ("trajectory", "gradeResult", "grade")
_DISPENSABLE = ("gradeResult", "grade", "passed", "timings", "commands", "judgeUsage")
_EVENTS_START, _AFTER_EVENTS = re.compile(rb'"events": ?\['), b'"metrics":'
_MARK = os.urandom(8).hex()


class Unreadable(TrialrunError):
    """A document that is nothing that can be graded."""


@dataclass(slots=True)
class Subject:
    where: str
    kind: Literal["record", "ATIF", "session log"]
    trial: StoredTrial
    fields: dict[str, Any] = field(default_factory=dict)
    """A record's own keys, less its evidence and grade."""
    events_json: bytes | None = None
    """The trajectory's events as the input spelled them."""
    invalid: bool = False
    """The error in `trial` is about the input, and is not the agent's."""

    def refuse(self, why: str) -> "Subject":
        error = {"status": "error", "error": f"{self.where}: {why}", "blame": "harness"}
        self.trial, self.invalid = self.trial.model_copy(update=error), True
        return self


def read_subject(entry: Entry, plugins: Plugins) -> Subject | None:
    """None for a summary or the like. Raises `Unreadable` if it does not say what it is."""
    if entry.problem:
        raise Unreadable(f"{entry.where}: {entry.problem}")
    if quick := _read_quickly(entry):
        return quick
    try:
        document = parse_json(entry.raw.rstrip())
    except ValueError as error:
        raise Unreadable(f"{entry.where}: not JSON: {error}") from None
    if not isinstance(document, dict):
        raise Unreadable(f"{entry.where}: not a JSON object")
    if _is_record(document):
        return _from_record(entry.where, document)
    if "schema_version" in document:
        return _from_atif(entry.where, document)
    if "sessionKind" in document:
        return _from_log(entry.where, document, plugins)
    if "events" in document and "stimulus" in document:
        return _from_record(entry.where, {"trajectory": document})
    if document.get("type") in ("run-summary", "experiment-run-summary", "comparison"):
        return None
    if isinstance(document.get("type"), str) and not {"trajectory", "itemId"} & document.keys():
        return None
    raise Unreadable(f"{entry.where}: not a trial's record, ATIF or a session log's pointer")


def _is_record(document: dict[str, Any]) -> bool:
    kind = document.get("type")
    untyped = kind is None and ("status" in document or "trajectory" in document)
    return kind == "trial-result" or untyped


@cache
def _events_adapter() -> TypeAdapter[tuple[Event, ...]]:
    return TypeAdapter(tuple[Event, ...])


def _read_quickly(entry: Entry) -> Subject | None:
    """Validate the events straight from their bytes, which can then be written out as they are.

    Their place is a guess. It is right if those bytes parse, and a mark that is put in their
    stead turns up as the trajectory's events.
    """
    raw = entry.raw
    opening = _EVENTS_START.search(raw)
    if opening is None:
        return None
    start = opening.end() - 1
    end = raw.rfind(b"]", start, max(raw.rfind(_AFTER_EVENTS), 0)) + 1
    if not end:
        return None
    try:
        document = parse_json(b'%b"%b"%b' % (raw[:start], _MARK.encode(), raw[end:]))
        if document["trajectory"]["events"] != _MARK or not _is_record(document):
            return None
        events = _events_adapter().validate_json(events_json := raw[start:end])
    except (KeyError, TypeError, ValueError):
        return None
    subject = _from_record(entry.where, document, events)
    subject.events_json = events_json
    return subject


def _from_record(
    where: str, document: dict[str, Any], events: tuple[Event, ...] | None = None
) -> Subject:
    document.setdefault("status", "success")
    fields = {key: value for key, value in document.items() if key not in _EVIDENCE}
    written = document.get("trajectory")
    if events is not None and written:
        written["events"] = ()
    try:
        trial = _parse_leniently(document)
    except ValidationError as error:
        return Subject(where, "record", _identity(fields), fields).refuse(first_problem(error))

    subject = Subject(where, "record", trial, fields)
    if trial.trajectory is None or written is None:
        return subject.refuse("it has no trajectory") if trial.status == "success" else subject
    if "events" not in written and trial.status == "success":
        # Taken for none, they would pass every check that something did not happen.
        return subject.refuse("its trajectory has no events")
    if events is None:
        # Plain JSON is written several times faster than the models that were made of it.
        subject.events_json = to_json(written.get("events", ()), inf_nan_mode="null")
        events = trial.trajectory.events
    changes: dict[str, Any] = {"events": events}
    if not written.get("metrics"):
        changes["metrics"] = metrics_of(events)
    if "output" not in written:
        changes["output"] = last_answer(event for event in events if not event.agent_id)
    trajectory = trial.trajectory.model_copy(update=changes)
    subject.trial = trial.model_copy(update={"trajectory": trajectory})
    return subject


def _parse_leniently(document: dict[str, Any]) -> StoredTrial:
    """A trajectory is worth grading even if its old grade, say, is malformed."""
    try:
        return parse_trial(document)
    except ValidationError as error:
        faulty = {problem["loc"][0] for problem in error.errors()}
    spared = {key for key, value in document.items() if value is None or key in _DISPENSABLE}
    return parse_trial({k: v for k, v in document.items() if k not in faulty & spared})


def _identity(fields: dict[str, Any]) -> StoredTrial:
    try:
        return StoredTrial.model_validate({**fields, "status": "error"})
    except ValidationError:
        return StoredTrial(status="error")


def _from_atif(where: str, document: dict[str, Any]) -> Subject:
    from trialrun.inputs.atif.reading import convert
    from trialrun.inputs.atif.schema import parse

    try:
        source = parse(document)
        trajectory = convert(source)
    except TrialrunError as error:
        return Subject(where, "ATIF", StoredTrial(status="error")).refuse(str(error))
    failure, name = source.ours.trial_error, source.ours.stimulus
    trial = StoredTrial(
        status="error" if failure else "success",
        error=failure,
        stimulus=name,
        trajectory=trajectory,
    )
    return Subject(where, "ATIF", trial)


def _from_log(where: str, document: dict[str, Any], plugins: Plugins) -> Subject:
    name, subject = str(document["sessionKind"]), Subject(where, "session log", _identity({}))
    try:
        executor = plugins.get(kinds.EXECUTOR, name)
        if not hasattr(executor, "read_log"):
            return subject.refuse(f'executor "{name}" cannot read session logs')
        log = executor.read_log(document)
        if not isinstance(log, SessionLog):
            return subject.refuse(f'the read_log of executor "{name}" returned no SessionLog')
        subject.trial = StoredTrial(status="success", trajectory=_log_trajectory(log, name))
    except Exception as error:
        known = isinstance(error, TrialrunError)
        return subject.refuse(str(error) if known else describe_exception(error))
    return subject


def _log_trajectory(log: SessionLog, executor: str) -> Trajectory:
    own = [event for event in log.events if not event.agent_id]
    prompts = (event.data.content for event in own if isinstance(event.data, UserMessage))
    stamps = [event.timestamp for event in log.events if event.timestamp]
    return Trajectory(
        id=log.session_id,
        stimulus=Stimulus(name="session", prompt=next(prompts, "")),
        events=tuple(log.events),
        metrics=metrics_of(log.events),
        output=last_answer(own),
        work_dir=log.work_dir or "",
        metadata=TrajectoryMetadata(
            model=log.model or "unknown",
            executor=executor,
            session_id=log.session_id,
            skills_loaded=tuple(log.skills_loaded),
            started_at=stamps[0] if stamps else None,
            completed_at=stamps[-1] if stamps else None,
        ),
    )
