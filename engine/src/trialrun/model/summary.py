"""Scores and verdicts of stimuli and evals. Only each trial's totals are held."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from trialrun.model.verdict import mean
from trialrun_core import (
    EvalSummary,
    PlannedEval,
    StimulusSummary,
    TrialItem,
    TrialResult,
    TrialSummary,
)
from trialrun_core.summary import MultiTrial, PassRates, SkippedStimulus, StimulusScore
from trialrun_core.verdicts import failed_a_required_grader, reaches


class EvalTally:
    def __init__(self, planned: PlannedEval, trial_count: int, *, skip_grade: bool = False) -> None:
        self._planned, self._skip_grade = planned, skip_grade
        self.waiting = trial_count
        self._trials: dict[str, list[TrialSummary]] = defaultdict(list)
        self._graded: set[str] = set()
        self._skipped: list[SkippedStimulus] = []
        self._failed_required = False

    def add(self, item: TrialItem, result: TrialResult) -> None:
        name, trajectory = item.stimulus.name, result.trajectory
        self.waiting -= 1
        if result.status == "skipped":
            self._skipped.append(
                SkippedStimulus(stimulus_name=name, reason=result.skip_reason or "")
            )
            return
        if not self._skip_grade and (item.stimulus.graders or result.grade):
            self._graded.add(name)
        # A limit has no score to lower where there are no graders, so it fails the eval itself.
        ungraded_failure = result.failure is not None and not item.stimulus.graders
        # In a negative control, a trial passes because its graders failed.
        failed_required = failed_a_required_grader(result.grade) and not result.passed
        self._failed_required |= failed_required or ungraded_failure
        self._trials[name].append(
            TrialSummary(
                item_id=item.id,
                trial_index=item.trial_index,
                status=result.status,
                passed=result.passed,
                score=result.grade.score if result.grade else None,
                reward=result.grade and result.grade.reward,
                duration_ms=result.duration_ms,
                metrics=trajectory.metrics if trajectory else None,
                blame=result.blame,
                error=result.error and result.error[:500],
            )
        )

    def summary(self) -> EvalSummary:
        planned = self._planned
        stimuli = [
            _stimulus_summary(name, self._trials[name], unscored=name not in self._graded)
            for name in planned.planned_stimulus_names
            if name in self._trials
        ]
        trials = [trial for own in self._trials.values() for trial in own]
        errors = Counter(trial.blame for trial in trials if trial.blame)
        threshold = None if self._skip_grade or not trials else planned.threshold
        score = None
        if threshold is None:
            passed = all(trial.passed is not False for trial in trials)
        else:
            scores = [one.multi_trial.score for one in stimuli]
            scored = [one.aggregate_score for one in scores if not one.unscored]
            score = mean(scored) if scored else 0.0
            passed = bool(scored) and reaches(score, threshold)
        spoiled = errors or self._failed_required or self.waiting or planned.failure
        return EvalSummary(
            eval_name=planned.eval_name,
            eval_file_path=planned.eval_file_path,
            variant=planned.variant,
            model=planned.model,
            passed=passed and not spoiled,
            error=planned.failure,
            overall_score=score,
            threshold=threshold,
            scoring_applied=threshold is not None,
            stimuli_run=len(stimuli),
            stimuli_total=planned.input_stimulus_count,
            stimuli_skipped=len(self._skipped) or None,
            duration_ms=sum(trial.duration_ms for trial in trials),
            had_execution_errors=any(trial.status == "error" for trial in trials),
            errors=errors,
            trials_unrun=self.waiting,
            skipped_stimuli=tuple(self._skipped),
            stimuli=tuple(stimuli),
        )


def _stimulus_summary(
    name: str, trials: Sequence[TrialSummary], *, unscored: bool
) -> StimulusSummary:
    count, passes = len(trials), sum(trial.passed is True for trial in trials)
    rate = passes / count
    score = StimulusScore(
        aggregate_score=mean([trial.score or 0 for trial in trials]),
        multi_trial=PassRates(
            per_trial_pass_rate=rate, pass_at_k=min(passes, 1), pass_to_the_k=rate**count, k=count
        ),
        unscored=unscored,
        flaky=0 < passes < count,
        flakiness_percent=100 * min(passes, count - passes) / count,
    )
    ordered = tuple(sorted(trials, key=lambda trial: trial.trial_index))
    return StimulusSummary(stimulus_name=name, multi_trial=MultiTrial(trials=ordered, score=score))
