"""The sample that a report sees, and the record behind it, which a report never does."""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from trialrun.base.text import storable
from trialrun.commands.reports.cache import OpenRun, RunCache, Seen
from trialrun.commands.reports.checks import check_of
from trialrun.commands.reports.errors import Misuse, choices
from trialrun.record import StoredEval, StoredRun, StoredSlot
from trialrun.record.manifest import RESULTS
from trialrun.record.parts import TrialParts
from trialrun.record.warnings import warnings_of
from trialrun_core.report import Run, Sample, Slot
from trialrun_core.report.sample import SlotState


class Attempt(NamedTuple):
    run: StoredRun
    slot: StoredSlot
    seen: Seen


@dataclass(frozen=True, slots=True)
class SampledRuns:
    sample: Sample
    runs: dict[str, tuple[StoredRun, StoredEval]]
    attempts: dict[str, Attempt]
    gaps: tuple[str, ...]
    """Reasons to doubt that the sample lists every planned trial."""


def open_record(
    paths: Sequence[Path],
    experiments: Collection[str],
    stimuli: Collection[str],
    trials: Collection[str],
    cache: RunCache,
) -> SampledRuns:
    opened: dict[str, OpenRun] = {}
    for path in dict.fromkeys(path.resolve() for path in paths):
        name = plain = storable(path.parent.name if path.name == RESULTS else path.name)
        copy = 1
        while name in opened:
            copy += 1
            name = f"{plain}-{copy}"
        opened[name] = cache.read(path)
    folders = {name: one.run for name, one in opened.items()}

    runs, homes = [], {}
    attempts: dict[str, Attempt] = {}
    for name, (folder, seen) in opened.items():
        for experiment in folder.evals:
            spec, variant, model = experiment.name, experiment.variant, experiment.model
            label = Run(id="", folder=name, spec=spec, variant=variant, model=model).experiment
            run_id = f"{_slug(name, 28)}-{_slug(label, 40)}-{_digest(name, spec, variant, model)}"
            width = len(str(max((one.trial_index for one in experiment.slots), default=0)))
            slots = []
            for stored in experiment.slots:
                left_out = (experiments and label not in experiments) or (
                    stimuli and stored.stimulus not in stimuli
                )
                attempt, place = stored.attempt_id, stored.place
                if (
                    place
                    and attempt in attempts
                    and not _alike(attempts[attempt].seen, seen[place])
                ):
                    attempt = hashlib.sha256(f"{attempt}{run_id}".encode()).hexdigest()[:16]
                left_out = left_out or (trials and f"@{attempt}" not in trials)
                slots.append(_slot(run_id, stored, attempt, width, excluded=bool(left_out)))
                if attempt and place:
                    attempts.setdefault(attempt, Attempt(folder, stored, seen[place]))
            failures = [one.failure for one in experiment.specs if one.failure]
            if experiments and label not in experiments and not slots:
                continue  # It has no slot to mark as excluded.
            homes[run_id] = folder, experiment
            runs.append(
                Run(
                    id=run_id,
                    folder=name,
                    spec=spec,
                    variant=variant,
                    model=model,
                    check=check_of(folder),
                    slots=tuple(sorted(slots, key=lambda slot: slot.id)),
                    issues=(*(f"it could not run: {why}" for why in failures), *experiment.issues),
                )
            )

    sample = Sample(
        runs=tuple(sorted(runs, key=lambda run: run.id)),
        folders=tuple(folders),
        issues=tuple(f"{name}: {why}" for name, one in folders.items() for why in warnings_of(one)),
    )
    _check_filter("--experiment", experiments, [run.experiment for run in sample.runs])
    _check_filter("--eval", stimuli, [slot.stimulus for slot in sample.slots])
    for locator in trials:
        if locator[1:] not in attempts:
            raise Misuse(f'the selected runs have no trial "{locator}"')
    if experiments and stimuli and not sample.denominator:
        raise Misuse("no trial matches both --experiment and --eval")
    gaps = [f"{name}: {one.damage}" for name, one in folders.items() if one.damage]
    gaps += [f"{run.experiment} has no trials" for run in runs if run.issues and not run.slots]
    return SampledRuns(sample, homes, attempts, tuple(gaps))


def _alike(one: Seen, other: Seen) -> bool:
    """Whether two records of an attempt say the same. A tool may have rescored one."""
    if one.line_hash == other.line_hash:
        return True
    return TrialParts(one.brief_line()).gist == TrialParts(other.brief_line()).gist


def _slot(run_id: str, one: StoredSlot, attempt: str | None, width: int, *, excluded: bool) -> Slot:
    # Damage within a line is the affair of the facts that it touches.
    state: SlotState = "included" if one.place else "invalid" if one.problem else "not-recorded"
    name, index = one.stimulus, one.trial_index
    return Slot(
        id=f"{_stimulus_id(run_id, name)}-{index:0{width}}",
        run_id=run_id,
        stimulus=name,
        trial_index=index,
        state="excluded" if excluded else state,
        attempt_id=attempt,
        issues=(one.problem,) if one.problem and not one.place else (),
    )


@lru_cache(maxsize=256)
def _stimulus_id(run_id: str, name: str) -> str:
    return f"{_slug(name, 56)}-{_digest(run_id, name)}"


def _check_filter(flag: str, wanted: Collection[str], there: Sequence[str]) -> None:
    for name in wanted:
        if name not in there:
            raise Misuse(f'{flag}: the selected runs have no "{name}"; they have {choices(there)}')


def _slug(text: str, limit: int) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:limit].strip("-") or "x"


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]
