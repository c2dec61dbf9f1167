"""The model that judges, or that plays the user."""

from typing import Any

from trialrun.model.work import WorkItem
from trialrun.plan.fingerprints.hasher import Hasher
from trialrun.plan.model import Plan
from trialrun_core import TrialrunError
from trialrun_core.loader import kinds


def judge_inputs(plan: Plan, hasher: Hasher, work: WorkItem, named: str | None = None) -> list[Any]:
    """As variables and defaults resolve it. `named` is a model in place of the eval's."""
    from trialrun.stages.judging import settings
    from trialrun_core.judge import JudgeRequest

    chosen, request = (
        settings.settings_of(work),
        JudgeRequest(prompt="", answer_schema={}, model=named),
    )
    try:
        endpoint = settings.find_endpoint(chosen)
        model = settings.find_model(request, chosen, endpoint)
        code = hasher.code(kinds.PROVIDER, settings.find_provider(chosen, plan.configurer.plugins))
    except TrialrunError:  # It is set up on the workers alone.
        return [chosen.model, chosen.reasoning_effort, chosen.provider]
    return [endpoint, model, code]
