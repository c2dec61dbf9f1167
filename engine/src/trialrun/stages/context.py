"""The part of a context that executors and graders have in common."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from trialrun.base.process.sandbox import Role
from trialrun.base.process.scope import Scope
from trialrun.base.redaction import Redactor
from trialrun.stages.state import TrialState
from trialrun_core import Match
from trialrun_core.context import EnvChanges

T = TypeVar("T")


def _learn_and_start(
    redactor: Redactor,
    start: Callable[..., T],
    *arguments: Any,
    env: EnvChanges | None = None,
    **options: Any,
) -> T:
    redactor.learn_variables(env or {})
    return start(*arguments, env=env, **options)


class BaseContext:
    def __init__(self, trial: TrialState, config: Any, role: Role, scope: Scope) -> None:
        self._trial, self._role = trial, role
        self.config = config
        self.stimulus = trial.work.item.stimulus
        self.settings = trial.work.item.run
        self.spec_dir = trial.work.spec_dir
        self.assets_dir = trial.folder.assets
        self.fact = trial.facts.add
        self.warn = trial.warn
        self.spawn = self.learning_secrets(scope.spawn)
        self.launcher = self.learning_secrets(scope.launcher)

    async def search(self, pattern: str, text: str) -> Match | None:
        return await self._trial.services.searcher.search(pattern, text)

    def learning_secrets(self, start: Callable[..., T]) -> Callable[..., T]:
        """A plugin may pass on a key from neither spec nor host, such as a stored login."""
        # Not through `self`: a cycle would keep the trial's evidence until the next collection.
        return partial(_learn_and_start, self._trial.services.redactor, start)

    @property
    def scratch(self) -> Path:
        return self._trial.folder.scratch(self._role)
