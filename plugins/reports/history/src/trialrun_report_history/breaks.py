"""The runs at which a stimulus began to fail or to crash, and at which it recovered."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from trialrun_core.report import Slot
from trialrun_report_history.timeline import Step, by_experiment, by_stimulus
from trialrun_stats import Side
from trialrun_stats.changes import Fall, find_falls


@dataclass(slots=True)
class Break:
    track: Sequence[Step]
    """All the steps of its stimulus in its experiment."""
    at: Step
    fall: Fall | None
    """None if every trial errored, which needs no test."""
    crash: bool = False
    """What fell is the share of trials that ended without an error."""
    rise: Step | None = None
    """Where it recovered, in full or in part."""
    recovered: bool = False

    @property
    def stimulus(self) -> str:
        return self.at.trials[0].slot.stimulus

    @property
    def verb(self) -> str:
        if self.fall is None:
            return "crashed"
        if self.crash:
            return "began to crash" if self.fall.certain else "may have begun to crash"
        return "broke" if self.fall.certain else "may have broken"

    @property
    def last_pass(self) -> Slot | None:
        earlier = (step for step in reversed(self.track) if step.number < self.at.number)
        trials = (trial for step in earlier for trial in reversed(step.fresh))
        return next((trial.slot for trial in trials if trial.result == "passed"), None)

    @property
    def first_failure(self) -> Slot:
        bad = ("errored",) if self.crash else ("failed", "timed out")
        later = (step for step in self.track if step.number >= self.at.number)
        return next(trial.slot for step in later for trial in step.fresh if trial.result in bad)


def _falls(track: Sequence[Step], counts: Sequence[Side], *, crash: bool) -> Iterator[Break]:
    steps = [step for step, count in zip(track, counts, strict=True) if count.trials]
    for fall in find_falls([count for count in counts if count.trials]):
        rise = None if fall.rise is None else steps[fall.rise]
        yield Break(track, steps[fall.start], fall, crash, rise, fall.recovered)


def _crashes(track: Sequence[Step]) -> list[Break]:
    """A crash lasts from a run in which every trial errors to one in which none does."""
    tallies = [step.evidence for step in track]
    if not any(one.errors for one in tallies):
        return []
    counts = [Side(sound := one.judged + one.ungraded, sound + one.errors) for one in tallies]
    found, covered = list[Break](), set[int]()
    for step, count in zip(track, counts, strict=True):
        if not count.trials:
            continue
        if found and not (last := found[-1]).recovered:
            last.recovered = count.passed == count.trials
            last.rise = step if last.recovered else (last.rise or step) if count.passed else None
        elif count.passed:
            continue
        else:
            found.append(Break(track, step, None, crash=True))
        covered.add(step.number)
    partial = _falls(track, counts, crash=True)
    return found + [one for one in partial if one.at.number not in covered]


def find_breaks(steps: Iterable[Step]) -> list[Break]:
    """Those that have not recovered come first, and then the newest."""
    found: list[Break] = []
    for own in by_experiment(steps).values():
        for track in by_stimulus(own).values():
            counts = [Side(step.evidence.passed, step.evidence.judged) for step in track]
            found += [*_falls(track, counts, crash=False), *_crashes(track)]
    return sorted(found, key=lambda one: (one.recovered, -one.at.number))
