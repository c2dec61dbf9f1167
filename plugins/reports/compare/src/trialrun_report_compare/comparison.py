"""One treatment against the baseline. The report and `trialrun compare` both show this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from trialrun_core.report import Run
from trialrun_report_compare.arms import Arm, Key, keyed
from trialrun_report_compare.skill_graders import only_the_skill_grader_moved
from trialrun_report_compare.trials import Trial, count_of
from trialrun_stats import (
    MIN_EFFECT,
    Decision,
    Interval,
    MeanChange,
    Side,
    Stratum,
    collapsed,
    decide,
    mean_change,
    runs_needed,
    similar_tasks_interval,
)

MEASURES = ("score", "totalTokens", "costUsd", "wallTimeMs")
_Held = Sequence[tuple[Run, Trial]]


@dataclass(frozen=True)
class Task:
    """One stimulus of one eval, with its trials on both sides."""

    key: Key
    name: str
    baseline: Sequence[Trial]
    treatment: Sequence[Trial]
    reused: Sequence[Trial] = ()
    """The treatment's trials that are the baseline's own work. They are not in `treatment`."""

    @cached_property
    def stratum(self) -> Stratum:
        return Stratum(count_of(self.baseline), count_of(self.treatment))

    @property
    def skipped(self) -> bool:
        """Neither side was meant to run it."""
        return all(trial.result == "skipped" for trial in (*self.baseline, *self.treatment))

    @property
    def all_reused(self) -> bool:
        return bool(self.reused and not self.treatment)

    @cached_property
    def pairs(self) -> list[tuple[Trial, Trial]]:
        """Trials of the same number. The verdict has no need of them: it uses every trial."""
        others = {trial.slot.trial_index: trial for trial in self.treatment if trial.ran}
        own = (trial for trial in self.baseline if trial.ran)
        return [(one, others[n]) for one in own if (n := one.slot.trial_index) in others]

    def values(self, measure: str) -> tuple[list[float], list[float]]:
        baseline, treatment = (
            [trial.values[measure] for trial in side if measure in trial.values]
            for side in (self.baseline, self.treatment)
        )
        return baseline, treatment


class Comparison:
    def __init__(
        self, baseline: Arm, treatment: Arm, *, treatments: int = 1, min_effect: float = MIN_EFFECT
    ) -> None:
        self.baseline, self.treatment = baseline, treatment
        self.treatments, self.min_effect = treatments, min_effect
        self._notes: list[str] = []
        ours, theirs = keyed(baseline, treatment), keyed(treatment, baseline)
        keys = sorted({*ours, *theirs})
        several = len({key.spec for key in keys}) > 1
        self.tasks = [
            self._task(key, several, ours.get(key, ()), theirs.get(key, ())) for key in keys
        ]

    def _task(self, key: Key, several_specs: bool, ours: _Held, theirs: _Held) -> Task:
        sides = [[trial for _, trial in held] for held in (ours, theirs)]
        if ours and theirs:
            arms = self.baseline, self.treatment
            about = [
                self.baseline.about.get(ours[0][0].id),
                self.treatment.about.get(theirs[0][0].id),
            ]
            thresholds = [(one or {}).get("threshold") for one in about]
            for own, other in ((0, 1), (1, 0)):
                lost = (about[own] or {}).get("status", "unknown") == "unknown"
                if lost and (borrowed := thresholds[other]) is not None:
                    # Without this, one side would have to pass every grader, and the other not.
                    thresholds[own] = borrowed
                    sides[own] = [trial.against(borrowed) for trial in sides[own]]
                    if any(trial.grade for trial in sides[own]):
                        self._notes.append(
                            f"{arms[own].name} has no threshold on record for {key.spec}, "
                            f"so it is held to the other side's, {borrowed:g}"
                        )
            if thresholds[0] != thresholds[1]:
                old, new = ("none" if one is None else f"{one:g}" for one in thresholds)
                self._notes.append(
                    f"the threshold of {key.spec} went from {old} to {new}, "
                    "which by itself can move the pass rate"
                )
        name = f"{key.spec} / " * several_specs + key.stimulus + f" [{key.model}]" * bool(key.model)
        same = self._same_work(name, *sides)
        ids = {trial.slot.id for trial in same}
        return Task(key, name, sides[0], [t for t in sides[1] if t.slot.id not in ids], same)

    def _same_work(self, name: str, ours: Sequence[Trial], theirs: Sequence[Trial]) -> list[Trial]:
        """Work set against itself always agrees, which is no evidence. If it differs, it is."""
        works = {trial.work_id: trial for trial in ours if trial.work_id}
        twins = [(works[one.work_id], one) for one in theirs if one.work_id in works]
        twins = [pair for pair in twins if any(trial.reused for trial in pair)]
        if any(one.result != other.result for one, other in twins):
            self._notes.append(f"the same work on {name} was graded differently on the two sides")
            return []
        return [other for _, other in twins]

    @cached_property
    def usable(self) -> list[Task]:
        return [task for task in self.tasks if task.stratum.usable]

    @cached_property
    def unusable(self) -> list[Task]:
        """Both sides were meant to run them, and one has nothing to show for it."""
        aside = {task.key for task in self.one_sided}
        rest = (task for task in self.tasks if not (task.key in aside or task.all_reused))
        return [task for task in rest if not (task.stratum.usable or task.skipped)]

    @cached_property
    def one_sided(self) -> list[Task]:
        """Those that a side never planned. Without its plan, it may only have stopped short."""
        ours, theirs = ("unknown" not in a.says("status") for a in (self.baseline, self.treatment))
        return [
            task
            for task in self.tasks
            if (ours and not task.baseline) or (theirs and not (task.treatment or task.reused))
        ]

    @cached_property
    def collapsed(self) -> list[Task]:
        """Those whose own fall makes the verdict `worse`."""
        falls = collapsed([task.stratum for task in self.usable], self.decision.confidence)
        return [task for task, fell in zip(self.usable, falls, strict=True) if fell]

    @cached_property
    def unplanned(self) -> list[tuple[Arm, Run]]:
        """Evals that could not start, so that not even their stimuli are known."""
        arms = self.baseline, self.treatment
        return [(arm, run) for arm in arms for run in arm.runs if run.issues and not run.slots]

    @property
    def overlaps(self) -> bool:
        return any(task.baseline and (task.treatment or task.reused) for task in self.tasks)

    @cached_property
    def regraded(self) -> bool:
        """Whether one side is the other's work, graded again, or both are the same run's."""

        def sources(arm: Arm) -> set[str | None]:
            return {one.get("gradedFrom", one).get("runId") for one in arm.about.values()}

        ours, theirs = self.baseline, self.treatment
        same = (sources(ours) & sources(theirs)) - {None}
        apart = ours.says("runId") != theirs.says("runId")
        return bool(same) and apart and "regraded" in ours.says("work") | theirs.says("work")

    @cached_property
    def decision(self) -> Decision:
        decision = self._on_all_trials
        return decision._replace(verdict="underpowered") if self.rests_on_reuse else decision

    @cached_property
    def rests_on_reuse(self) -> bool:
        """A reused trial may predate a change that no fingerprint sees, so it rules none out."""
        reused = any(trial.reused for task in self.usable for trial in task.treatment)
        if not reused or self._on_all_trials.verdict != "no-difference":
            return False
        strata = [
            Stratum(task.stratum.baseline, count_of([t for t in task.treatment if not t.reused]))
            for task in self.usable
        ]
        fresh = decide(strata, min_effect=self.min_effect, treatments=self.treatments)
        return fresh.verdict != "no-difference"

    @cached_property
    def _on_all_trials(self) -> Decision:
        strata = [task.stratum for task in (*self.usable, *self.unusable)]
        strata += [Stratum(Side(0, 0), Side(0, 0)) for _ in self.unplanned]
        decision = decide(strata, min_effect=self.min_effect, treatments=self.treatments)
        if not strata and any(task.all_reused for task in self.tasks):
            return decision._replace(verdict="underpowered")  # Nothing is missing, or known.
        return decision

    @property
    def p_value(self) -> float | None:
        """Corrected for the number of treatments, so that it is read against 0.05."""
        change = self.decision.change
        return min(change.p_value * self.treatments, 1.0) if change else None

    @cached_property
    def runs_needed(self) -> int | None:
        if self._on_all_trials.verdict != "underpowered" or not self.usable:
            return None
        strata = [task.stratum for task in self.usable]
        return runs_needed(strata, min_effect=self.min_effect, treatments=self.treatments)

    @cached_property
    def similar_tasks(self) -> Interval | None:
        strata = [task.stratum for task in self.usable]
        return similar_tasks_interval(strata, self.decision.confidence)

    @cached_property
    def changes(self) -> dict[str, MeanChange]:
        """Of the measures that both sides have."""
        found = {
            measure: mean_change(
                [task.values(measure) for task in self.tasks],
                self.decision.confidence,
                span=1 if measure == "score" else None,
            )
            for measure in MEASURES
        }
        return {measure: change for measure, change in found.items() if change}

    @cached_property
    def moved(self) -> list[Task]:
        """The stimuli whose pass rate differs, by how much, and losses before gains."""
        moves = [(round(task.stratum.change, 12), task) for task in self.usable]
        moves.sort(key=lambda move: (-abs(move[0]), move[0]))
        return [task for change, task in moves if change]

    def left_out(self) -> Iterator[tuple[str, Task, Trial]]:
        """Each trial that the verdict does not count, after the role of its side."""
        for task in self.tasks:
            for role, trials in (("baseline", task.baseline), ("treatment", task.treatment)):
                for trial in trials:
                    if trial.passed is None or not (task.stratum.usable or task.all_reused):
                        yield role, task, trial

    @cached_property
    def warnings(self) -> list[str]:
        arms = self.baseline, self.treatment
        found = [issue for arm in arms for issue in arm.issues]
        found += [
            f"{arm.name}: {run.spec}: {issue}"
            for arm in arms
            for run in arm.runs
            for issue in run.issues
        ]
        ours, theirs = ({trial.slot.attempt_id for trial in arm.trials} for arm in arms)
        if (ours & theirs) - {None}:
            found.append("some trials are on both sides, so the runs are not independent")
        if len(regraded := [arm.name for arm in arms if "regraded" in arm.says("work")]) == 1:
            found.append(f"only {regraded[0]} was re-graded, so a change may be the graders'")
        if self.regraded:
            found.append("both sides hold the same work, so this says nothing of the agent")
        found += [
            f"no agent ran in {arm.name}: its trials are scripts that test the graders"
            for arm in arms
            if "scripted" in arm.says("work")
        ]
        found += only_the_skill_grader_moved(self)
        return list(dict.fromkeys(found + self._notes))
