"""A trial's line, typed one part at a time, so that damage to one part costs no other."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from operator import attrgetter
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from pydantic import ConfigDict, Field, StrictBool, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from trialrun.base.hashing import short_hash
from trialrun.model.fingerprint import Fingerprint
from trialrun.record.errors import Damage
from trialrun.record.reader import Line
from trialrun.record.stored import dig, implied_identity
from trialrun_core import Blame, CommandLog, Event, Grade, Usage
from trialrun_core.models import Model
from trialrun_core.results import ReusedFrom, TrialStatus
from trialrun_core.trajectory import Alterations

T = TypeVar("T")
_MOST_RUNS = 1_000_000  # The limit of --runs.
_MOST_AMOUNT = 1e15
Amount = Annotated[float, Field(ge=0, lt=_MOST_AMOUNT, strict=True)]
_WHO = ("runId", "evalName", "variant", "model", "stimulus", "trialIndex")
_HEAD_FIELD = re.compile(
    rb'"(itemId|evalName|evalFilePath|variant|model|stimulus|trialIndex|totalTrials)"'
    rb'\s*:\s*("(?:[^"\\]|\\.)*"|\d+(?=\s*,))'
)


@dataclass(frozen=True, slots=True)
class Identity:
    """Which planned trial a line is about. One is held for every trial, so it is no model."""

    __pydantic_config__ = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    item_id: str | None = None
    shard_key: str | None = None
    eval_name: str | None = None
    eval_file_path: str | None = None
    variant: str = "main"
    model: str | None = None
    stimulus: str | None = None
    trial_index: Annotated[int, Field(ge=0, le=_MOST_RUNS)] = 0
    total_trials: Annotated[int, Field(ge=1, le=_MOST_RUNS)] = 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Identity, _identity_fields(self)  # Several times as quick as a dataclass's own.


_identity_fields = attrgetter(*Identity.__match_args__)


class Ending(NamedTuple):
    """No more than decides a trial's result, since it is held for every trial."""

    status: str
    passed: bool | None
    blame: str | None
    error: str | None


class _Verdict(Model):
    status: TrialStatus
    passed: StrictBool | None = None
    blame: Blame | None = None


class Circumstances(Model):
    status: TrialStatus
    attempts: int = 1
    blame: Blame | None = None
    error: str | None = None
    failure: str | None = None
    skip_reason: str | None = None


@dataclass(frozen=True, eq=False)
class _Kind:
    """Stands for a type as a key, since a type with constraints is slow to hash."""

    type: Any


@cache
def _validator(kind: Any) -> Callable[[Any], Any]:
    adapter = TypeAdapter[Any](kind.type if isinstance(kind, _Kind) else kind)
    adapter.rebuild()  # Our models put it off.
    return adapter.validator.validate_python


def _identity(fields: Mapping[str, Any]) -> Identity:
    identity: Identity = _validator(Identity)(fields)
    return identity


def validated(kind: Any, value: Any, where: str, *path: str) -> Any:
    try:
        return _validator(kind)(value)
    except ValidationError as error:
        raise _damage(error, where, path) from None


def _damage(error: ValidationError, where: str, path: tuple[str, ...]) -> Damage:
    problem = error.errors()[0]
    field = ".".join(map(str, (*path, *problem["loc"])))
    return Damage(f"{where}: {field}: {problem['msg']}")


_AMOUNT = _Kind(Amount)


class _Part(Generic[T]):
    """The value at a path in the line, checked when it is read. None if it is absent."""

    def __init__(self, kind: Any, *path: str) -> None:
        self._kind, self._path = _Kind(kind), path

    def __get__(self, parts: "TrialParts", _owner: object) -> T | None:
        if self._path[0] not in parts._document:
            return None
        found: T | None = parts.checked(self._kind, *self._path)
        return found


class TrialParts:
    """Reading a damaged part raises `Damage`, which names the line and the field."""

    error = _Part[str](str, "error")
    duration_ms = _Part[float](Amount, "durationMs")
    timings = _Part[dict[str, float]](dict[str, Amount], "timings")
    commands = _Part[tuple[CommandLog, ...]](tuple[CommandLog, ...], "commands")
    trial_dir = _Part[str](str, "trialDir")
    fingerprint = _Part[Fingerprint](Fingerprint, "fingerprint")
    reused_from = _Part[ReusedFrom](ReusedFrom, "reusedFrom")
    prompt = _Part[str](str, "trajectory", "stimulus", "prompt")
    rubric = _Part[list[str]](list[str], "trajectory", "stimulus", "rubric")
    output = _Part[str](str, "trajectory", "output")
    wall_time_ms = _Part[float](Amount, "trajectory", "metrics", "wallTimeMs")
    diff = _Part[str](str, "trajectory", "diff")
    diff_path = _Part[str](str, "trajectory", "diffPath")
    diff_error = _Part[str](str, "trajectory", "diffError")
    patch_error = _Part[str](str, "trajectory", "workspacePatchCaptureError")

    def __init__(self, line: Line) -> None:
        self.line = line
        self._document, self._where = line.document or {}, line.where

    def _stored(self, *path: str) -> Any:
        """None if absent. A parent of the wrong type is damage, and not absence."""
        return self.checked(None, *path)

    def _loose(self, *path: str) -> Any:
        """For what only labels a trial, where damage reads as absence."""
        return dig(self._document, *path)

    def checked(self, kind: Any, *path: str) -> Any:
        """With None as its kind, it is given as it is stored."""
        found: Any = self._document
        for depth, key in enumerate(path):
            if not isinstance(found, dict):
                raise Damage(f"{self._where}: {'.'.join(path[:depth])}: should be an object")
            if (found := found.get(key)) is None:
                return None
        try:
            return found if kind is None else _validator(kind)(found)
        except ValidationError as error:
            raise _damage(error, self._where, path) from None

    @property
    def is_about_a_trial(self) -> bool:
        return self.line.is_trial or "itemId" in self._document

    def identity(self) -> Identity:
        """Raises `pydantic.ValidationError`."""
        fields = self._document
        named = "stimulus" in fields and "trialIndex" in fields
        return _identity(fields if named else implied_identity(fields) | fields)

    def salvaged_identity(self) -> Identity | None:
        """What a line still says when it is not JSON, or when `identity` refuses it."""
        fields = self._document or _head_fields(self.line.raw)
        try:
            return _identity(fields)
        except ValidationError as error:
            refused = {problem["loc"][0] for problem in error.errors()}
        with suppress(ValidationError):
            return _identity({k: v for k, v in fields.items() if k not in refused})
        return None

    @property
    def ending(self) -> Ending:
        found, error = validated(_Verdict, self._document, self._where), self._document.get("error")
        start = error[:200] if isinstance(error, str) else None
        return Ending(found.status, found.passed, found.blame, start)

    @property
    def circumstances(self) -> Circumstances:
        found: Circumstances = validated(Circumstances, self._document, self._where)
        return found

    @property
    def end_reason(self) -> str | None:
        reason = dig(self._document, "trajectory", "endReason")
        return reason if isinstance(reason, str) else None

    @cached_property
    def grade(self) -> Grade | None:
        grade: Grade | None = self.checked(Grade, "gradeResult") or self.checked(Grade, "grade")
        return grade

    @property
    def has_trajectory(self) -> bool:
        return self._stored("trajectory") is not None

    @cached_property
    def events(self) -> tuple[Event, ...] | None:
        events: tuple[Event, ...] | None = self.checked(tuple[Event, ...], "trajectory", "events")
        return events

    @property
    def events_as_stored(self) -> list[Mapping[str, Any]]:
        """With the fields that this release does not know. Read `events` first, to check them."""
        return self._stored("trajectory", "events") or []

    @cached_property
    def alterations(self) -> Alterations:
        return self.checked(Alterations, "trajectory", "alterations") or Alterations()

    @property
    def counts(self) -> dict[str, float] | None:
        """The counts among its metrics that the line gives, under their stored names."""
        if (metrics := self._stored("trajectory", "metrics")) is None:
            return None
        keys = ("turnCount", "toolCallCount", "errorCount", "wallTimeMs")
        given = (k for k in keys if self.checked(_AMOUNT, "trajectory", "metrics", k) is not None)
        return {key: metrics[key] for key in given}

    def _usage(self, *path: str) -> Usage | None:
        found: Usage | None = self.checked(Usage, *path)
        for name, amount in vars(found).items() if found else ():
            if type(amount) in (int, float) and not 0 <= amount < _MOST_AMOUNT:
                validated(Amount, amount, self._where, *path, to_camel(name))
        return found

    @property
    def agent_usage(self) -> Usage | None:
        return self._usage("trajectory", "metrics", "tokenUsage")

    @property
    def judge_usage(self) -> Usage | None:
        return self._usage("judgeUsage")

    @property
    def user_usage(self) -> Usage | None:
        return self._usage("trajectory", "userUsage")

    @property
    def retry_usage(self) -> Usage | None:
        return self._usage("retryUsage")

    @property
    def provenance(self) -> dict[str, str]:
        """Where it came from, under the names of `Provenance`'s fields."""
        experiment, agent = self._document.get("experiment"), self._loose("trajectory", "metadata")
        found = {"run_id": self._document.get("runId")}
        if isinstance(experiment, dict):
            found |= {
                "variant": experiment.get("variant"),
                "baseline": experiment.get("baseline"),
                "experiment_name": experiment.get("name"),
                "experiment_run_id": experiment.get("runId"),
            }
        if isinstance(agent, dict):
            found |= {"executor": agent.get("executor"), "agent_model": agent.get("model")}
        return {k: v for k, v in found.items() if isinstance(v, str) and v != "unknown"}

    @property
    def origin(self) -> ReusedFrom:
        """Where its agent ran."""
        return self.reused_from or ReusedFrom(
            run_id=self.checked(str, "runId") or "",
            item_id=self.checked(str, "itemId") or "",
            work_id=self.work_id,
            ran_at=min(filter(None, self._start_times), default=""),
        )

    @property
    def work_id(self) -> str:
        """Names the agent's work, in every run that holds it."""
        if known := self.reused_from:
            return known.work_id
        # An agent chooses its own session id, which need not be unique. A merge changes the item's.
        (began, started), session = self._start_times, self.checked(str, "trajectory", "id")
        return short_hash([*map(self._document.get, _WHO), began or started or "", session])

    @property
    def _start_times(self) -> tuple[str | None, str | None]:
        """The agent's and the trial's. A resume may grade a trial long after its agent ran."""
        began = self.checked(str, "trajectory", "metadata", "startedAt")
        return began, self.checked(str, "startedAt")

    @property
    def marks(self) -> list[Any]:
        """What tells this attempt from any other at the same trial."""
        line = self._document
        found = map(line.get, ("runId", "attempts", "durationMs"))
        return [*found, dig(line, "trajectory", "id"), dig(line, "gradeResult", "timestamp")]

    @property
    def gist(self) -> str:
        """What came of it, to tell it from a copy that a tool has rescored."""
        said = [self._loose(key) for key in ("status", "passed", "error")]
        said += [self._loose("gradeResult", key) for key in ("passed", "score")]
        said += [self._loose("trajectory", key) for key in ("output", "metrics")]
        return json.dumps(said, sort_keys=True)


def _head_fields(raw: bytes) -> dict[str, Any]:
    """The fields of `Identity` at the start of a line that is not JSON."""
    head = re.split(rb'"(?:gradeResult|trajectory)"', raw[:8192], maxsplit=1)[0]
    fields: dict[str, Any] = {}
    for key, value in _HEAD_FIELD.findall(head):
        with suppress(ValueError):
            fields.setdefault(key.decode(), json.loads(value))
    return fields
