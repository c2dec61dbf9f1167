"""Where trials run."""

from pathlib import Path
from typing import Protocol

from trialrun.plan.model import Plan
from trialrun.trial.work import Outcome, Watcher, WorkItem
from trialrun.trial.worker import Worker
from trialrun_core import TrialrunError


class Session(Protocol):
    """An open backend. `Worker` is the local one."""

    @property
    def temp_dir(self) -> Path | None: ...

    async def run(self, work: WorkItem, folder: Path | None, watcher: Watcher) -> Outcome: ...

    def kill(self) -> None: ...

    async def close(self) -> None: ...


async def open_backend(plan: Plan, *, owns_process: bool) -> Session:
    chosen = plan.project.config.defaults.backend
    name = plan.options.backend or (chosen.name if chosen else "local")
    if name != "local" or plan.options.backend_args:
        raise TrialrunError(f'no backend "{name}" takes these arguments')
    return Worker(plan.configurer, plan.redactor, owns_process=owns_process)
