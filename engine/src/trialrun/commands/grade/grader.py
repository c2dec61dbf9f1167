"""Grading one entry of a stream, as far as the text that is printed for it."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from trialrun.commands.grade.console import Console
from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.evidence import Evidence
from trialrun.commands.grade.output import atif_line, outcome_record
from trialrun.commands.grade.subjects import Subject, Unreadable, read_subject
from trialrun.commands.grade.targets import Target, Targets
from trialrun.plan.model import Plan
from trialrun.run.backends import open_backend
from trialrun.run.signals import Interrupt
from trialrun_core import TrialResult
from trialrun_core.loader import kinds


class Graded(NamedTuple):
    """Small enough to come from another process. With no result, the entry was no trial."""

    result: TrialResult | None = None
    """Only what an eval's verdict needs of it."""
    line: bytes = b""
    text: str = ""
    target: int | None = None
    variant: str = "main"
    model: str | None = None
    problem: str | None = None
    """Why the entry could not be read."""


class EntryGrader:
    def __init__(
        self, plan: Plan, targets: Targets, evidence: Evidence, output: str | None, console: Console
    ) -> None:
        self._plan, self._targets, self._evidence = plan, targets, evidence
        self._output, self._console = output, console
        self._run_id = str(uuid.uuid4())
        self._reading_files = set(filter(self._reads_files, targets.all))
        judged = any(one.planned.judge_calls for one in targets.all)
        self.waits = bool(self._reading_files or plan.backend or judged)
        # Graders that never wait are quicker one trial at a time, which stays in the cache.
        self.width = plan.workers if self.waits else 1
        self._turn = asyncio.Semaphore(self.width)
        self._in_use: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def opened(
        self, interrupt: Interrupt | None = None
    ) -> AsyncIterator[Callable[[Entry], Awaitable[Graded]]]:
        # Where there may be lanes, they are children that a reaper must leave alone.
        self._session = await open_backend(self._plan, owns_process=self.waits, interrupt=interrupt)
        try:
            yield self.grade
        finally:
            await self._session.close()

    async def grade(self, entry: Entry) -> Graded:
        async with self._turn:
            try:
                subject = read_subject(entry, self._plan.configurer.plugins)
            except Unreadable as error:
                return Graded(problem=str(error))
            if subject is None:
                return Graded()
            target = self._targets.find(subject)
            return self._written(subject, target, await self._result(subject, target))

    async def _result(self, subject: Subject, target: Target | None) -> TrialResult:
        trial = subject.trial
        if target is None or trial.status == "skipped":
            passed = False if trial.status == "error" else None
            result = trial.to_result().model_copy(update={"grade": None, "passed": passed})
            return self._plan.redactor.model(result)
        replay = self._evidence.replay_of(subject, target)
        work = target.planned.work.model_copy(update={"replay": replay})
        # Commands that share a folder would disturb each other.
        shared = replay.workspace if target in self._reading_files else None
        async with self._in_use[shared] if shared else nullcontext():
            return (await self._session.run(work, None, self._console)).result

    def _written(self, subject: Subject, target: Target | None, result: TrialResult) -> Graded:
        trial, line = subject.trial, b""
        name = target.stimulus.name if target else trial.stimulus
        if self._output == "atif":
            line = atif_line(result.model_copy(update={"item_id": trial.item_id or ""}))
        elif self._output:
            run_id = self._plan.options.run_id or trial.run_id or self._run_id
            fields = {**subject.fields, "runId": run_id, "stimulus": name}
            before, after = trial.trajectory, result.trajectory
            same = before and after and before.events is after.events
            events = subject.events_json if same else None
            line = outcome_record(self._plan.redactor.value(fields), result, events)
        number = f" (trial {trial.trial_index + 1})" if trial.total_trials > 1 else ""
        text = self._console.describe(f"{name or subject.kind}{number}", result)
        place = target.number if target else None
        return Graded(_for_verdict(result), line, text, place, trial.variant, trial.model)

    def _reads_files(self, target: Target) -> bool:
        get, entries = self._plan.configurer.get, target.stimulus.graders
        return any(get(kinds.GRADER, one.type, one.config).may_read_workspace for one in entries)


def _for_verdict(result: TrialResult) -> TrialResult:
    grade = result.grade
    if grade:
        failed = tuple(one for one in grade.details if one.required and not one.passed)
        grade = grade.model_copy(update={"details": failed})
    return result.model_copy(update={"trajectory": None, "grade": grade})
