"""Runs trials on this machine."""

import itertools
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trialrun.base.calling import blocking, to_the_end
from trialrun.base.patterns.search import Searcher
from trialrun.base.process.confinement import Confinement
from trialrun.base.process.janitor import TEMP_PREFIX, remove_temp_dir
from trialrun.base.process.sandbox import Sandbox
from trialrun.base.process.scope import Processes
from trialrun.base.process.view import View
from trialrun.base.redaction import Redactor
from trialrun.inputs.plugins import Configurer
from trialrun.model.work import Outcome, Watcher, WorkItem
from trialrun.record.errors import writing
from trialrun.stages.state import Services, TrialState
from trialrun.stages.workspace.differ import Differ
from trialrun.stages.workspace.pool import Pool
from trialrun.stages.workspace.trial_folder import Storage, TrialFolder
from trialrun.trial.attempt import Attempt
from trialrun.trial.output import TrialOutput
from trialrun.trial.setup import staging_of
from trialrun_core import Blame, TrialResult, TrialrunError


async def _attempt(trial: TrialState, folder: Path | None) -> Outcome:
    if trial.work.replay is not None:
        from trialrun.trial.replay import ReplayAttempt

        return await ReplayAttempt(trial, folder).run()
    if trial.work.golden is not None:
        from trialrun.trial.golden import GoldenAttempt

        return await GoldenAttempt(trial, folder).run()
    return await Attempt(trial, folder).run()


class Worker:
    def __init__(
        self,
        configurer: Configurer,
        redactor: Redactor,
        *,
        sandbox: Callable[[], Sandbox] | None = None,
        view: View | None = None,
        owns_process: bool = False,
    ) -> None:
        """`sandbox` makes one for each trial.

        With `owns_process`, any child of this process that outlives the run is ended.
        """
        with writing(tempfile.gettempdir()):
            self.temp_dir = Path(tempfile.mkdtemp(prefix=TEMP_PREFIX)).resolve()
            (self.temp_dir / ".trialrun").touch()
        self._numbers, self._sandbox, view = itertools.count(), sandbox, view or View()
        self._view = replace(view, records=view.records | {self.temp_dir})
        self.services = Services(
            configurer=configurer,
            redactor=redactor,
            processes=Processes(self.temp_dir, adopt_orphans=owns_process),
            storage=Storage(self.temp_dir, Pool(self.temp_dir), Differ(self.temp_dir)),
            searcher=Searcher(),
        )

    async def run(self, work: WorkItem, folder: Path | None, watcher: Watcher) -> Outcome:
        """Make one attempt, and write its files to `folder`. Cancel the task to stop it.

        A trial's failure is in the outcome. Only `RecordError` is raised.
        """
        name = f"{next(self._numbers)}-{os.urandom(4).hex()}"
        trial_folder = TrialFolder(
            self.services.storage, name, staging_of(work), work.workspace, in_place=work.in_place
        )
        if self._sandbox is None:
            return await _attempt(TrialState(self.services, work, watcher, trial_folder), folder)

        sandbox = self._sandbox()
        confinement = Confinement(sandbox, self._view, trial_folder.root, watcher.warn)
        services = self.services._replace(processes=self.services.processes.confined(confinement))
        try:
            try:
                await sandbox.open()
            except (OSError, TrialrunError) as error:
                return not_run(work, folder, services.redactor, "setup", str(error))
            return await _attempt(TrialState(services, work, watcher, trial_folder), folder)
        finally:
            await to_the_end(confinement.tidy(sandbox.close()))

    def kill(self) -> None:
        """End every process at once."""
        self.services.processes.kill_all()

    async def close(self) -> None:
        try:
            await self.services.searcher.close()
            self.kill()
            await blocking(remove_temp_dir, self.temp_dir)
        finally:
            self.services.processes.close()


def not_run(
    work: WorkItem,
    folder: Path | None,
    redactor: Redactor,
    blame: Blame,
    error: str,
    *,
    retryable: bool = False,
) -> Outcome:
    """Record an attempt that its backend could not carry out."""
    result = TrialResult(
        item_id=work.item.id,
        status="error",
        passed=False,
        attempt=work.attempt,
        trial_dir=work.trial_dir,
        blame=blame,
        error=redactor.text(error),
    )
    TrialOutput(folder, work, redactor).save_result(result)
    return Outcome(result=result, retryable=retryable)
