"""What an experiment can say of a difference: before it runs, and after."""

from collections.abc import Callable
from pathlib import Path

from trialrun.commands.experiment.planning import ExperimentPlan
from trialrun.model import defaults
from trialrun.plan.model import Plan
from trialrun.plan.options import EvalOptions
from trialrun_core import PluginError
from trialrun_core.loader import kinds
from trialrun_stats import detectable_change

_TOO_SMALL = "plan is too small to detect any change in pass rate; add runs or graded stimuli"


def _detectable(planned: ExperimentPlan) -> float | None:
    # A variant may have its own number of runs. The smaller side limits what can be seen.
    runs: dict[tuple[str, str], int] = {}
    for one in planned.described:
        for stimulus in one.plan.stimuli:
            item = stimulus.work.item
            if item.stimulus.graders and not stimulus.skip_reason:
                key = one.file, item.stimulus.name
                runs[key] = min(item.total_trials, runs.get(key, item.total_trials))
    treatments = len(planned.experiment.variants) - 1
    return detectable_change(list(runs.values()), treatments) if runs else None


def size_warning(planned: ExperimentPlan) -> str | None:
    return f"this {_TOO_SMALL}" if _detectable(planned) is None else None


def power_note(planned: ExperimentPlan) -> str:
    if (change := _detectable(planned)) is None:
        return f"This {_TOO_SMALL}."
    return (
        f"The smallest change in pass rate that this plan can detect is {change * 100:.0f} points."
    )


def comparison(
    plan: Plan, model: str | None, effort: str | None, *, judged: bool
) -> Callable[[Path], int]:
    """Checked now, so that a missing package or key shows before the trials are paid for."""
    command, judge = plan.configurer.plugins.get(kinds.COMMAND, defaults.COMPARE_COMMAND), None
    compare = kinds.COMMAND.method(command, "compare_variants")
    if compare is None:
        raise PluginError(
            f'--compare: command "{command.name}" lacks compare_variants(folder, judge)'
        )
    if judged or model or effort:
        from trialrun.stages.judging.standalone import Judge, agreed_settings

        effort = EvalOptions.of(judge_reasoning_effort=effort).judge_reasoning_effort
        settings = agreed_settings(
            [one.loaded.spec for one in plan.evals], model, effort, plan.project
        )
        judge = Judge(settings, plan.configurer.plugins, plan.redactor)
    return lambda run_dir: int(compare(run_dir, judge))
