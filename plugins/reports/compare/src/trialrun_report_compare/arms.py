"""The sides of a comparison, and which of their trials belong together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trialrun_core.report import Run, Sample
from trialrun_report_compare.trials import Trial

UNKNOWN = "(unknown)"
"""How the report host names an eval or a stimulus that a record does not."""


@dataclass(frozen=True)
class Arm:
    """The baseline, or one treatment."""

    name: str
    runs: Sequence[Run]
    trials: Sequence[Trial] = ()
    about: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each run's provenance, by its id."""
    issues: Sequence[str] = ()

    def says(self, key: str) -> set[Any]:
        return {one[key] for one in self.about.values() if key in one}


class Key(NamedTuple):
    spec: str
    stimulus: str
    model: str
    """Empty if each side has a single model, which may then be what varies."""


def split(sample: Sample) -> list[Arm]:
    """An arm for each variant of each folder, in order; failing that, for each model."""
    runs = [
        run
        for run in sample.runs
        if not run.slots or any(slot.state != "excluded" for slot in run.slots)
    ]
    runs.sort(key=lambda run: (sample.folders.index(run.folder), run.variant, run.model or ""))
    varies = [key for key in ("folder", "variant") if len({getattr(r, key) for r in runs}) > 1]
    if not varies and all(len(one) > 1 for one in _models(runs).values()):
        varies = ["model"]
    groups = defaultdict(list)
    for run in runs:
        groups[" · ".join(getattr(run, key) or "default" for key in varies)].append(run)
    return [Arm(name or own[0].folder, own) for name, own in groups.items()]


def recorded_baseline(arms: Sequence[Arm]) -> Arm | None:
    """The variant that an experiment names. Only the first folder can hold the baseline."""
    own = [arm for arm in arms if arm.runs[0].folder == arms[0].runs[0].folder]
    named = {name for arm in own for name in arm.says("baseline")}
    return next((arm for arm in own if {arm.runs[0].variant} == named), None)


def possible_matches(arms: Sequence[Arm]) -> list[list[tuple[Arm, Arm]]]:
    """Each way in which `matches` could pair the arms, depending on which is the baseline."""
    folder = arms[0].runs[0].folder
    first = {arm.runs[0].variant: arm for arm in arms if arm.runs[0].folder == folder}
    later = [arm for arm in arms if arm.runs[0].folder != folder]
    if len(first) > 1 and sorted(first) == sorted(arm.runs[0].variant for arm in later):
        # Two runs of one experiment: each variant is set against itself.
        return [[(first[arm.runs[0].variant], arm) for arm in later]]
    own = arms[: len(arms) - len(later)]
    return [[(baseline, arm) for arm in arms if arm is not baseline] for baseline in own]


def matches(arms: Sequence[Arm]) -> list[tuple[Arm, Arm]]:
    """Each treatment, after its baseline."""
    ways, baseline = possible_matches(arms), recorded_baseline(arms)
    return next((way for way in ways if way[0][0] is baseline), ways[0])


def _models(runs: Iterable[Run]) -> dict[str, set[str | None]]:
    found = defaultdict(set)
    for run in runs:
        found[run.spec].add(run.model)
    return found


def _spec_of_stimuli(arm: Arm) -> dict[str, str]:
    """For the stimuli that just one eval has."""
    specs = defaultdict(set)
    for run in arm.runs:
        for slot in run.slots:
            specs[slot.stimulus].add(run.spec)
    return {stimulus: own.pop() for stimulus, own in specs.items() if len(own) == 1}


def keyed(arm: Arm, other: Arm) -> dict[Key, list[tuple[Run, Trial]]]:
    """The arm's trials, under keys that the other arm's counterparts get too."""
    models = [_models(one.runs) for one in (arm, other)]
    runs, guesses = {run.id: run for run in arm.runs}, _spec_of_stimuli(other)
    found = defaultdict(list)
    for trial in sorted(arm.trials, key=lambda trial: trial.slot.trial_index):
        run, stimulus = runs[trial.slot.run_id], trial.slot.stimulus
        # Vally's re-graded lines do not name their eval.
        spec = guesses.get(stimulus, UNKNOWN) if run.spec == UNKNOWN else run.spec
        several = any(len(one.get(spec, one.get(UNKNOWN, ()))) > 1 for one in models)
        found[Key(spec, stimulus, (run.model or "default") if several else "")].append((run, trial))
    return found
