"""Runs trials on this machine."""

import itertools
import os
import tempfile
from pathlib import Path

from trialrun.calling import blocking
from trialrun.patterns.search import Searcher
from trialrun.plugins import Configurer
from trialrun.process.sandbox import Sandbox
from trialrun.process.scope import Processes
from trialrun.record.errors import writing
from trialrun.redaction import Redactor
from trialrun.trial.attempt import Attempt
from trialrun.trial.setup import staging_of
from trialrun.trial.state import Services, TrialState
from trialrun.trial.work import Outcome, Watcher, WorkItem
from trialrun.workspace.differ import Differ
from trialrun.workspace.git import Git
from trialrun.workspace.pool import TEMP_PREFIX, Pool, remove_temp_dir
from trialrun.workspace.trial_folder import Storage, TrialFolder


class Worker:
    def __init__(
        self,
        configurer: Configurer,
        redactor: Redactor,
        *,
        sandbox: Sandbox | None = None,
        owns_process: bool = False,
    ) -> None:
        """With `owns_process`, any child of this process that outlives the run is ended."""
        with writing(tempfile.gettempdir()):
            self.temp_dir = Path(tempfile.mkdtemp(prefix=TEMP_PREFIX)).resolve()
            (self.temp_dir / ".trialrun").touch()
        self._numbers = itertools.count()
        self.services = Services(
            configurer=configurer,
            redactor=redactor,
            processes=Processes(self.temp_dir, sandbox or Sandbox(), adopt_orphans=owns_process),
            storage=Storage(self.temp_dir, Pool(self.temp_dir), Differ(self.temp_dir)),
            searcher=Searcher(),
            git=Git(),
        )

    async def run(self, work: WorkItem, folder: Path | None, watcher: Watcher) -> Outcome:
        """Make one attempt, and write its files to `folder`. Cancel the task to stop it.

        A trial's failure is in the outcome. Only `RecordError` is raised.
        """
        name = f"{next(self._numbers)}-{os.urandom(4).hex()}"
        trial_folder = TrialFolder(self.services.storage, name, staging_of(work), work.workspace)
        trial = TrialState(self.services, work, watcher, trial_folder)
        if work.replay is None:
            return await Attempt(trial, folder).run()
        from trialrun.trial.replay import ReplayAttempt

        return await ReplayAttempt(trial, folder).run()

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
