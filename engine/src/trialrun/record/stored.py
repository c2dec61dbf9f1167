"""A `trial-result` line, read back."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import AliasChoices, Field, ValidationError

from trialrun.model.fingerprint import Fingerprint
from trialrun_core import Blame, CommandLog, Fact, Grade, Stimulus, Trajectory, TrialResult, Usage
from trialrun_core.models import EMPTY, JsonMap, Map, Model
from trialrun_core.results import ReusedFrom, TrialStatus
from trialrun_core.verdicts import Result, result_of, verdict


class StoredTrial(Model):
    """Ours or Vally's, in any of its older forms. Only `status` is sure to be there."""

    run_id: str | None = None
    item_id: str | None = None
    eval_name: str | None = None
    eval_file_path: str | None = None
    variant: str = "main"
    model: str | None = None
    stimulus: str | None = None
    trial_index: int = 0
    total_trials: int = 1
    status: TrialStatus
    passed: bool | None = None
    """Vally does not store it. `open_run` fills it in, as `verdict` works it out."""
    started_at: str | None = None
    duration_ms: int | float = 0
    attempts: int = 1
    error: str | None = None
    blame: Blame | None = None
    blocked: bool | None = None
    failure: str | None = None
    skip_reason: str | None = None
    workspace_path: str | None = None
    trial_dir: str | None = None
    timings: Map[float] = EMPTY
    commands: tuple[CommandLog, ...] = ()
    judge_usage: Usage | None = None
    retry_usage: Usage | None = None
    fingerprint: Fingerprint | None = None
    """None if no agent of ours made it, or if its inputs could not be read."""
    reused_from: ReusedFrom | None = None
    shard_key: str | None = None
    experiment: JsonMap | None = None
    grade: Grade | None = Field(default=None, validation_alias=AliasChoices("gradeResult", "grade"))
    trajectory: Trajectory | None = None

    def verdict(self, threshold: float | None) -> bool | None:
        """None if skipped or not graded. `threshold` serves records that hold no verdict."""
        if self.passed is not None or self.status == "skipped":
            return self.passed
        if self.status == "error":
            return False
        return verdict(self.grade, threshold) if self.grade else None

    @property
    def result(self) -> Result:
        """How it counts in the tally. For Vally's records, `open_run` applies the threshold."""
        return result_of(self, self.grade)

    def to_result(self, facts: Mapping[str, Fact] = EMPTY) -> TrialResult:
        shared = {name: value for name, value in self if name in TrialResult.model_fields}
        shared |= {"item_id": self.item_id or "", "attempt": self.attempts, "facts": facts}
        return TrialResult(**shared)


def is_trial(document: Mapping[str, Any]) -> bool:
    """Outcome lines and older results have no `type`."""
    kind = document.get("type")
    return kind == "trial-result" or (kind is None and "status" in document)


def parse_trial(document: Mapping[str, Any]) -> StoredTrial:
    """Raises `pydantic.ValidationError` if the line is not a whole trial."""
    try:
        trial = StoredTrial.model_validate(document)
    except ValidationError as error:
        if any(problem["loc"][:2] != ("trajectory", "stimulus") for problem in error.errors()):
            raise
        trial = StoredTrial.model_validate(_with_plain_stimulus(document))

    implied, found = implied_identity(document), dict[str, Any]()
    if trial.stimulus is None and "stimulus" in implied:
        found["stimulus"] = implied["stimulus"]
    if "trialIndex" in implied and "trialIndex" not in document:
        found["trial_index"] = implied["trialIndex"]
    return trial.model_copy(update=found) if found else trial


def implied_identity(document: Mapping[str, Any]) -> dict[str, Any]:
    """Older records name the stimulus and the trial only further in."""
    grade = document.get("gradeResult") or document.get("grade")
    found: dict[str, Any] = {}
    name = dig(document, "trajectory", "stimulus", "name") or dig(grade, "stimulusName")
    if isinstance(name, str):
        found["stimulus"] = name
    if suffix := re.search(r"__trial-([0-9]{1,5})$", str(dig(grade, "trajectoryId"))):
        found["trialIndex"] = int(suffix[1])
    return found


def dig(document: Any, *keys: str) -> Any:
    """The value under those keys, or None if the document has another shape."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _with_plain_stimulus(document: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the parts of the embedded stimulus that today's spec format would refuse."""
    trajectory = document["trajectory"]
    stimulus = trajectory.get("stimulus")
    if isinstance(stimulus, dict):
        try:
            Stimulus.model_validate(stimulus)
        except ValidationError as error:
            refused = {problem["loc"][0] for problem in error.errors()}
            stimulus = {key: value for key, value in stimulus.items() if key not in refused}
    return {**document, "trajectory": {**trajectory, "stimulus": stimulus}}
