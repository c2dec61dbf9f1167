"""Taking up a run folder that already holds results."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_json

from trialrun.base import posix
from trialrun.plan.model import Plan, Slot, cheapest_first
from trialrun.plan.reuse import add_reuse
from trialrun.record.errors import writing
from trialrun.record.manifest import CHECKPOINT, SUPERSEDED
from trialrun.record.parts import TrialParts
from trialrun.record.reader import Line, RunReader, read_lines
from trialrun.record.replays import Checkpoint, SavedFiles
from trialrun.record.run import StoredRun, open_run
from trialrun.record.stored import StoredTrial
from trialrun.record.writer import replace_file
from trialrun.run.budget import Budget
from trialrun.run.folder import RunFolder
from trialrun.run.sink import Finished
from trialrun.run.start import Prepared
from trialrun_core import Grade, Location, Spend, TrialrunError, Usage


def take_up(folder: RunFolder, plan: Plan) -> Prepared:
    """The results that the folder holds come first, and then the trials that it lacks."""
    run = open_run(folder.path)
    with contextlib.suppress(ValueError):
        folder.earlier_facts = run.files.facts()
    usages, folder.earlier_grades = _usages(run.files)
    settled = {stored.item_id or "" for stored in run.recorded}
    for slot in plan.slots:
        if (saved := folder.saved(slot)) and (replay := saved.load()):
            settled.add(slot.id)
            if not replay.reused_from:
                usages[slot.id, replay.trajectory.id] = replay.trajectory.metrics.token_usage
                usages[slot.id, replay.trajectory.id, "user"] = replay.trajectory.user_usage
    if plan.options.reuse:
        plan = add_reuse(plan, settled, set(_work_ids(run.files)))
    return Prepared(folder, _trials(run, folder, plan), _spend(folder, list(usages.values())))


def _trials(run: StoredRun, folder: RunFolder, plan: Plan) -> Iterator[Slot | Finished]:
    waiting = {slot.id: slot for slot in plan.slots}
    for line in (stored.line() for stored in run.recorded):
        trial, facts = line.trial(), {}
        with contextlib.suppress(ValueError, TrialrunError):
            facts = run.files.facts(trial.trial_dir)
        where = Location(file=str(run.path / line.file), line=line.number)
        yield Finished(waiting.pop(trial.item_id or ""), trial.to_result(facts), line.raw, where)
    slots = [replace(slot, source=folder.saved(slot) or slot.source) for slot in waiting.values()]
    yield from cheapest_first(slots)


def _spend(folder: RunFolder, usages: list[Usage | None]) -> Spend:
    """The ledger also knows of trials that were cut short. Older runs have only their results."""
    counted = Budget(None, None)
    for usage in usages:
        counted.add_usage(usage)
    seen, paid = counted.spend(), folder.ledger.total()
    tokens = max(seen.total_tokens - paid.total_tokens, 0)
    dollars = round(max((seen.cost_usd or 0) - (paid.cost_usd or 0), 0), 12)
    if tokens or dollars:
        folder.ledger.add(tokens, dollars or None)
    costs = [one.cost_usd for one in (seen, paid) if one.cost_usd is not None]
    totals = {"total_tokens": paid.total_tokens + tokens, "cost_usd": max(costs, default=None)}
    return seen.model_copy(update=totals)


def _trial_in(line: Line) -> StoredTrial | None:
    try:
        return line.trial() if line.is_trial else None
    except TrialrunError:
        return None


def sort_out(run: StoredRun, plan: Plan, *, errors: bool) -> None:
    """Leave one result for each finished slot, and move every other line aside."""
    slots, kept = {slot.id: slot for slot in plan.slots}, set[tuple[str, int]]()
    for stored in run.recorded:
        trial = _trial_in(line := stored.line())
        if trial is None or trial.item_id not in slots:
            continue
        if _is_stale(trial, slots[trial.item_id]):
            _save_for_grading(run.files, trial)
        elif not (trial.blocked or (errors and trial.result in ("errored", "timed out"))):
            kept.add((line.file, line.number))
    for name in run.files.result_files:
        path = run.path / name
        dropped, ends_well = set(), True
        with path.open("rb") as stream:
            for line in read_lines(stream, name):
                ends_well = line.raw.endswith(b"\n")
                if (name, line.number) not in kept:
                    dropped.add(line.number)
                    if not line.is_summary:
                        _set_aside(run.path / SUPERSEDED, line)
        if dropped or not ends_well:
            _rewrite(path, dropped)


def _is_stale(trial: StoredTrial, slot: Slot) -> bool:
    """Whether a program that one of its graders names has changed since it was graded."""
    then = trial.grade.details if trial.grade else ()
    pairs = zip(then, slot.stimulus.work.grader_fingerprints, strict=False)
    return any(result.fingerprint not in (None, now) for result, now in pairs)


def _save_for_grading(run: RunReader, trial: StoredTrial) -> None:
    if trial.trajectory and trial.trial_dir:
        facts = SavedFiles(run.path).facts(trial.trial_dir)
        checkpoint = Checkpoint(
            trajectory=trial.trajectory, facts=facts, reused_from=trial.reused_from
        )
        replace_file(run.file(f"{trial.trial_dir}/{CHECKPOINT}"), checkpoint.to_json())


def _set_aside(aside: Path, line: Line) -> None:
    text = line.raw.rstrip(b"\r\n")
    if line.problem:
        text = to_json({"type": "damaged-line", "text": text.decode(errors="replace")})
    with writing(aside), aside.open("a+b") as file:
        # This file may have a torn last line too.
        torn = file.tell() and posix.read_at(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * bool(torn) + text + b"\n")


def _rewrite(path: Path, dropped: set[int]) -> None:
    draft = path.with_name(f".{path.name}.new")
    with writing(path):
        with path.open("rb") as old, draft.open("wb") as new:
            for line in read_lines(old, path.name):
                if line.number not in dropped:
                    new.write(line.raw.rstrip(b"\r\n") + b"\n")
            new.flush()
            os.fsync(new.fileno())
        draft.replace(path)


def _usages(run: RunReader) -> tuple[dict[tuple[object, ...], Usage | None], dict[str, Grade]]:
    """What all results so far have used, and the grades of those that were set aside."""
    spent: dict[tuple[object, ...], Usage | None] = {}
    grades: dict[str, Grade] = {}
    for reader in _with_superseded(run):
        for trial in filter(None, map(_trial_in, reader.lines())):
            if trial.grade and trial.item_id and reader is not run:
                grades[trial.item_id] = trial.grade
            # A re-graded trial repeats its trajectory, and a kill can repeat a line.
            if trial.trajectory and not trial.reused_from:
                spent[trial.item_id, trial.trajectory.id] = trial.trajectory.metrics.token_usage
                spent[trial.item_id, trial.trajectory.id, "user"] = trial.trajectory.user_usage
            spent[trial.item_id, trial.attempts, "judge"] = trial.judge_usage
            spent[trial.item_id, trial.attempts, "retries"] = trial.retry_usage
    return spent, grades


def _work_ids(run: RunReader) -> Iterator[str]:
    """The run must not take any of these a second time, from whichever folder."""
    for line in (line for reader in _with_superseded(run) for line in reader.lines()):
        with contextlib.suppress(TrialrunError):
            yield TrialParts(line).work_id


def _with_superseded(run: RunReader) -> list[RunReader]:
    aside = run.path / SUPERSEDED
    return [RunReader(aside), run] if aside.is_file() else [run]
