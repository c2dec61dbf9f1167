"""The part of a context that executors and graders have in common."""

from pathlib import Path
from typing import Any

from trialrun.process.sandbox import Role
from trialrun.process.scope import Scope
from trialrun.trial.state import TrialState


class BaseContext:
    def __init__(self, trial: TrialState, config: Any, role: Role, scope: Scope) -> None:
        self._trial, self._role = trial, role
        self.config = config
        self.stimulus = trial.work.item.stimulus
        self.spec_dir = trial.work.spec_dir
        self.assets_dir = trial.folder.assets
        self.fact = trial.facts.add
        self.warn = trial.warn
        self.search = trial.services.searcher.search
        self.spawn = scope.spawn
        self.launcher = scope.launcher

    @property
    def scratch(self) -> Path:
        return self._trial.folder.scratch(self._role)
