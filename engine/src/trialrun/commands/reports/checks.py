"""The fact `check_result`: what `gate`, `audit` or `skill test` found, and its nested trials."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any, Literal, get_args

from pydantic import ValidationError

from trialrun.base.text import shorten
from trialrun.commands.reports.decoders import read, unavailable
from trialrun.record import StoredRun, StoredSlot, open_run
from trialrun.record.audit import read_audit
from trialrun.record.errors import Damage
from trialrun.record.gate import read_gate
from trialrun.record.manifest import AUDIT_TRIALS, GATE_BASELINE, GATE_CONFIRMING, SKILL_TEST
from trialrun.record.parts import TrialParts
from trialrun.record.reader import first_problem, is_run_folder
from trialrun_core import TrialrunError
from trialrun_core.models import JsonMap, Model
from trialrun_core.report import Read
from trialrun_core.report.sample import Check

_LONGEST = 400


class _SkillTest(Model):
    version: Literal[1]
    skills: tuple[JsonMap, ...]


def check_of(run: StoredRun) -> Check | None:
    return next((check for check in get_args(Check) if run.label == check), None)


def check_result(run: StoredRun) -> Read:
    check = check_of(run)
    if check is None:
        return unavailable("it is no gate, audit or skill test")
    # While a run is resumed, and if it is killed then, the file is an earlier attempt's.
    if "running" in (run.status, run.progress.state):
        return unavailable(f"the {check} has not ended")
    try:
        found = {"gate": _gate, "audit": _audit, "skill test": _skill_test}[check](run)
    except (OSError, TrialrunError) as error:
        raise Damage(str(error).replace(f"{run.path}/", "")) from None
    if found is None:
        return unavailable(f"the {check} gave no verdict")
    assert run.manifest
    return read(_without(f"{run.manifest.invocation.cwd.rstrip('/')}/", found))


def _gate(run: StoredRun) -> dict[str, Any] | None:
    if (gate := read_gate(run.path)) is None:
        return None
    found = gate.to_dict()
    if gate.baseline:
        found["baseline"]["folder"] = PurePath(found["baseline"].pop("path")).name
    return found | {"trials": [*_nested(run, GATE_CONFIRMING), *_nested(run, GATE_BASELINE)]}


def _audit(run: StoredRun) -> dict[str, Any] | None:
    audit = read_audit(run.path)
    return audit.to_dict() | {"trials": [*_nested(run, AUDIT_TRIALS)]} if audit else None


def _skill_test(run: StoredRun) -> dict[str, Any]:
    try:
        return _SkillTest.model_validate_json(run.files.file(SKILL_TEST).read_bytes()).to_dict()
    except ValidationError as error:
        raise Damage(f"{SKILL_TEST} is damaged: {first_problem(error)}") from None


def _nested(run: StoredRun, part: str) -> Iterator[dict[str, Any]]:
    for one in open_run(run.path / part).evals if is_run_folder(run.path / part) else ():
        for slot in (slot for slot in one.slots if slot.attempt_id):
            about = {"part": part, "evalName": one.name, "stimulus": slot.stimulus}
            about |= {"model": one.model} if one.model else {}
            place = {"itemId": slot.item_id, "trialIndex": slot.trial_index}
            yield about | place | {"locator": f"@{slot.attempt_id}"} | _gist(slot)


def _gist(slot: StoredSlot) -> dict[str, str]:
    """Enough to explain it where its own page is not at hand, as in an export."""
    with suppress(Damage):
        parts = TrialParts(slot.line())
        graders = parts.grade.details if parts.grade else ()
        unmet = "; ".join(f"{one.name}: {one.evidence}" for one in graders if not one.passed)
        why, output = parts.error or parts.circumstances.failure or unmet, parts.output or ""
        texts = {"why": shorten(why, _LONGEST), "output": shorten(output, _LONGEST)}
        return {"result": slot.result} | texts
    return {"result": "damaged", "why": slot.problem or "", "output": ""}


def _without(home: str, value: Any) -> Any:
    """With paths from where the run was started, so that a shared report names no home folder."""
    if isinstance(value, dict):
        return {key: _without(home, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(home, item) for item in value]
    return value.replace(home, "") if isinstance(value, str) and home != "/" else value
