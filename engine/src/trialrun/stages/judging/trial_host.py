"""Asking from within a trial: in its sandbox, and at its run's expense."""

from pathlib import Path

from trialrun.model.metrics import UsageTally
from trialrun.model.work import Block
from trialrun.stages.judging.asking import JudgeBlocked, ask
from trialrun.stages.judging.settings import settings_of
from trialrun.stages.state import TrialState
from trialrun_core import TokenUsage
from trialrun_core.judge import JudgeAnswer, JudgeRequest


async def ask_in_trial(trial: TrialState, request: JudgeRequest, spent: UsageTally) -> JudgeAnswer:
    try:
        if why := trial.work.blocked_judges.get(trial.work.judge_named(request.model)):
            raise JudgeBlocked(why)
        return await ask(request, settings_of(trial.work), _Host(trial, spent))
    except JudgeBlocked as error:
        trial.blocks.append(Block(message=str(error), of_judge=True, model=request.model))
        raise


class _Host:
    def __init__(self, trial: TrialState, spent: UsageTally) -> None:
        self._trial, self._spent = trial, spent
        self.plugins = trial.services.configurer.plugins
        self.redact = trial.services.redactor.text
        self.on_rate_limit = trial.watcher.rate_limited
        self.launcher = trial.scope("judge", lambda: self.scratch).launcher

    @property
    def scratch(self) -> Path:
        return self._trial.folder.scratch("judge")

    def on_usage(self, call: TokenUsage) -> None:
        self._spent.add(call)
        self._trial.spent(call)
