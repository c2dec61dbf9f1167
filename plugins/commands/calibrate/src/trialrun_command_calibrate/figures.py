"""What the labels say of a judge. These models are also what `--json` prints."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from trialrun_command_calibrate.sheet import Labels
from trialrun_command_calibrate.verdicts import Verdict
from trialrun_core import Spend
from trialrun_core.models import Model
from trialrun_stats import Confusion, judge_agreement, self_disagreement, wilson_interval

Verdicts = Mapping[str, Verdict]


class Disagreement(Model):
    trial: str
    label: str
    judge: str
    reason: str


class Figures(Model):
    trials: int
    models: tuple[str, ...]
    weighted: bool
    agreement: float
    agreement_interval: tuple[float, float]
    kappa: float | None
    kappa_interval: tuple[float, float] | None
    false_passes: int
    false_fails: int
    false_pass_rate: float | None
    false_fail_rate: float | None
    disagreements: tuple[Disagreement, ...]


class Repeats(Model):
    rounds: int
    trials: int
    self_disagreement: float
    unstable: tuple[str, ...]
    kappas: tuple[float | None, ...]


class Calibration(Figures):
    grader: str
    before: Figures | None = None
    repeats: Repeats | None = None
    spend: Spend | None = None
    run_dirs: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()


def measure(verdicts: Verdicts, labels: Labels, stored: Verdicts) -> Figures | None:
    """`stored` holds the verdicts that a sample was drawn by. None if no label has a verdict."""
    pairs = {
        trial: (passed, label)
        for trial, label in sorted(labels.by_trial.items())
        if trial in verdicts and (passed := verdicts[trial].passed) is not None
    }
    if not pairs:
        return None
    table = Confusion.of(pairs.values())
    strata = _strata(pairs, stored, labels.stratified)
    wrong = [
        Disagreement(
            trial=trial, label=_word(label), judge=_word(passed), reason=verdicts[trial].reason
        )
        for trial, (passed, label) in pairs.items()
        if passed != label
    ]
    return Figures(
        trials=len(pairs),
        models=tuple(sorted({verdicts[trial].model or "" for trial in pairs} - {""})),
        weighted=bool(strata),
        false_passes=int(table.false_passes),
        false_fails=int(table.false_fails),
        disagreements=tuple(sorted(wrong, key=lambda one: one.judge == "fail")),
        **asdict(judge_agreement(strata or [(table, len(pairs))])),
    )


def _strata(
    pairs: Mapping[str, tuple[bool, bool]], stored: Verdicts, stratified: bool
) -> list[tuple[Confusion, float]]:
    """By the stored verdict. Empty if the labelled trials need no weights, or can have none."""
    sides = {trial: stored[trial].passed if trial in stored else None for trial in pairs}
    seen, sizes = Counter(sides.values()), Counter(one.passed for one in stored.values())
    sizes[None] = seen[None]  # No sample is drawn from these, so each stands for itself.
    if not (seen[True] and seen[False]) or all(seen[side] == sizes[side] for side in seen):
        return []
    low, high = wilson_interval(seen[True], seen[True] + seen[False])
    if not stratified and low <= sizes[True] / (sizes[True] + sizes[False]) <= high:
        return []
    return [
        (Confusion.of(pair for trial, pair in pairs.items() if sides[trial] is side), sizes[side])
        for side in seen
    ]


def repeats(rounds: Sequence[Verdicts], labels: Labels, stored: Verdicts) -> Repeats | None:
    """None unless some trial was judged twice."""
    said: dict[str, list[bool]] = {}
    for verdicts in rounds:
        for trial, verdict in verdicts.items():
            if verdict.passed is not None:
                said.setdefault(trial, []).append(verdict.passed)
    said = {trial: each for trial, each in said.items() if len(each) > 1}
    if not said:
        return None
    figures = (measure(verdicts, labels, stored) for verdicts in rounds)
    return Repeats(
        rounds=len(rounds),
        trials=len(said),
        self_disagreement=self_disagreement(list(said.values())),
        unstable=tuple(sorted(trial for trial, each in said.items() if len(set(each)) > 1)),
        kappas=tuple(one.kappa if one else None for one in figures),
    )


def _word(passed: bool) -> str:
    return "pass" if passed else "fail"
