"""A grader that requires a skill fails wherever the skill is absent, however good the work."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from trialrun_report_compare.trials import Trial
from trialrun_stats import Side, Stratum, decide

if TYPE_CHECKING:
    from trialrun_report_compare.comparison import Comparison


def _by_other_graders(trials: Sequence[Trial]) -> Side:
    judged = [one for one in trials if one.passed is not None]
    passed = sum(one.skill_check.others if one.skill_check else bool(one.passed) for one in judged)
    return Side(passed, len(judged))


def only_the_skill_grader_moved(comparison: "Comparison") -> list[str]:
    """A warning, if the change is gone once such graders are left out."""
    tasks, decision = comparison.usable, comparison.decision
    if not (decision.change and decision.change.estimate):
        return []
    rose = decision.change.estimate > 0
    lower = (trial for task in tasks for trial in (task.baseline if rose else task.treatment))
    checks = [trial.skill_check for trial in lower if trial.skill_check]
    if not checks or any(one.passed for one in checks):
        return []
    strata = [Stratum(*map(_by_other_graders, (task.baseline, task.treatment))) for task in tasks]
    rest = decide(strata, min_effect=comparison.min_effect, treatments=comparison.treatments)
    claim = "better" if rose else "worse"
    if not rest.change or (rest.change.estimate and not decision.verdict == claim != rest.verdict):
        return []
    arm = comparison.baseline if rose else comparison.treatment
    return [
        "only skill-invocation tells the sides apart, and it cannot pass without the skill: "
        f"it never did in {arm.name}. By the other graders, the pass rate went from "
        f"{rest.change.baseline:.0%} to {rest.change.treatment:.0%} ({rest.verdict})"
    ]
