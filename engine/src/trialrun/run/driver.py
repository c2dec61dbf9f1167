"""The one driver. Commands differ in the slots that they feed it, and in where results go."""

import asyncio
import itertools
import shlex
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from typing import NamedTuple, Protocol

from trialrun.base.calling import blocking
from trialrun.plan.model import Plan, Slot
from trialrun.plan.reuse import Reused
from trialrun.record.errors import RecordError
from trialrun.run.backends import OpenBackend, open_backend
from trialrun.run.budget import Budget
from trialrun.run.copies import copy_trial
from trialrun.run.progress import Progress
from trialrun.run.signals import Interrupt, run_interruptibly
from trialrun.run.sink import Finished, Sink
from trialrun.run.throttle import Throttle
from trialrun.run.trials import Shared, TrialRun
from trialrun_core import (
    Artifacts,
    RunStatus,
    RunSummary,
    Spend,
    TrialItem,
    TrialResult,
    TrialrunError,
)
from trialrun_core.loader import describe_exception
from trialrun_core.verdicts import result_of

Feed = AsyncIterator[Slot | Finished]

_SYNC_SECONDS = 1.0


class RunEnding(NamedTuple):
    status: RunStatus
    summary: RunSummary
    artifacts: Artifacts
    exit_code: int
    error: BaseException | None
    """What aborted the run."""


class Pacer(Protocol):
    """Chooses which trials start, by how the others went."""

    def feed(self, trials: Iterable[Slot | Finished]) -> Feed: ...

    def ended(self, slot: Slot, result: TrialResult | None) -> None:
        """Called for all that it fed. None if the trial was held back."""


async def feed_of(trials: Iterable[Slot | Finished]) -> Feed:
    for trial in trials:
        yield trial


def drive(plan: Plan, sink: Sink, feed: Feed, *, owns_process: bool) -> RunEnding:
    """Run trials that have no run folder."""

    async def main(interrupt: Interrupt) -> RunEnding:
        session = await open_backend(plan, owns_process=owns_process, interrupt=interrupt)
        return await Driver(plan, sink, session).run(feed, interrupt)

    return run_interruptibly(main)


class Driver:
    """It takes the session over, and closes it."""

    def __init__(
        self,
        plan: Plan,
        sink: Sink,
        session: OpenBackend,
        earlier: Spend | None = None,
        pacer: Pacer | None = None,
    ) -> None:
        """`earlier` is what a resumed run has spent so far."""
        options, self._pacer = plan.options, pacer
        self._plan, self._sink, self._resumed = plan, sink, earlier is not None
        self._progress = Progress(plan, sink)
        self._hub = self._progress.hub
        self._budget = Budget(
            options.max_cost, options.max_total_tokens, earlier, plan.spent_elsewhere
        )
        self._throttle = Throttle(plan.workers, session.capacity)
        self._shared = Shared(plan, sink, session, self._progress, self._budget, self._throttle)
        self._feeding, self._numbers = asyncio.Lock(), itertools.count()
        self._turn, self._recorded = asyncio.Condition(), 0
        self._stop_reason: str | None = None
        self._first_failure: str | None = None
        self._error: BaseException | None = None
        self._drained = self._held_back = False

    async def run(self, feed: Feed, interrupt: Interrupt) -> RunEnding:
        self._progress.start(resumed=self._resumed)
        work = asyncio.create_task(self._run_all(feed, interrupt))
        upkeep = asyncio.create_task(self._keep_up())
        await asyncio.wait([work, upkeep, interrupt.heard], return_when=asyncio.FIRST_COMPLETED)
        work.cancel()
        upkeep.cancel()
        for ended in await asyncio.gather(work, upkeep, return_exceptions=True):
            if isinstance(ended, Exception):
                self._abort(ended)
        try:
            await self._shared.session.close()
        except (OSError, TrialrunError) as error:
            self._progress.warn("cleanup-failed", f"could not clean up: {error}")
        return await self._finish(interrupt)

    async def _run_all(self, feed: Feed, interrupt: Interrupt) -> None:
        plan = self._plan
        async with asyncio.TaskGroup() as pool:
            for _ in range(min(plan.workers, len(plan.slots) or plan.workers)):
                pool.create_task(self._work_through(feed, interrupt))
        self._drained = True

    async def _work_through(self, feed: Feed, interrupt: Interrupt) -> None:
        while True:
            async with self._feeding:
                trial, number = await anext(feed, None), next(self._numbers)
            if trial is None:
                return
            slot = trial if isinstance(trial, Slot) else trial.slot
            item = slot.item()
            shown = self._progress.shown(item)
            finished = (
                await self._carry_out(trial, item, shown) if isinstance(trial, Slot) else trial
            )
            if finished and interrupt.number and finished.result.status == "error":
                finished = (
                    None  # The signal may have reached the agent too. That is not its failure.
                )
            if self._pacer:
                self._pacer.ended(slot, finished.result if finished else None)
            if self._plan.in_order:
                await self._wait_for_turn(number)
            if finished is None:
                if interrupt.number or self._budget.reached() or self._first_failure:
                    return
                continue  # Its service is blocked, and others may not be.
            self._progress.add(finished, shown)
            await self._hub.make_room()

    async def _wait_for_turn(self, number: int) -> None:
        async with self._turn:
            await self._turn.wait_for(lambda: self._recorded == number)
            self._recorded += 1
            self._turn.notify_all()

    async def _carry_out(self, slot: Slot, item: TrialItem, shown: TrialItem) -> Finished | None:
        """None if it may not start."""
        result = slot.source if isinstance(slot.source, TrialResult) else None
        if reason := slot.stimulus.skip_reason:
            result = TrialResult(item_id=slot.id, status="skipped", skip_reason=reason)
        if isinstance(slot.source, Reused) and slot.source.grade_again is None:
            await asyncio.sleep(0)  # Or a long row of them would keep a signal waiting.
            if (result := self._copy(slot, item)) is None and self._plan.runs_agents:
                slot = replace(slot, source=None)
        if result is None:
            await self._throttle.enter()
            if self._first_failure:
                self._throttle.leave(succeeded=False)
                self._stop_reason = self._stop_reason or self._first_failure
                return None
            costs_money = slot.source is None or slot.judge_calls
            if costs_money and self._budget.reached():
                self._throttle.leave(succeeded=False)
                self._stop_at_budget()
                return None
            # Grading alone owes a result for each input. It does not ask a blocked judge again.
            if self._plan.runs_agents and self._shared.blocks.stop(slot):
                self._throttle.leave(succeeded=False)
                self._held_back = True
                return None
        self._hub.send("on_trial_start", shown)
        result = result or await TrialRun(self._shared, slot, item).result()
        if result is None:
            self._stop_at_budget()
            return None
        fails_fast = self._plan.options.fail_fast and not self._resumed
        if fails_fast and result_of(result) in ("failed", "timed out", "errored"):
            name = shown.stimulus.name
            self._first_failure = self._first_failure or f'--fail-fast, as "{name}" did not pass'
        return Finished(slot, result, self._sink.line(slot, shown, result))

    def _copy(self, slot: Slot, item: TrialItem) -> TrialResult | None:
        try:
            return copy_trial(self._plan, self._sink, slot, item)
        except RecordError:
            raise
        except (OSError, TrialrunError) as error:
            self._progress.warn("reuse", f"a stored trial cannot be reused: {error}", item)
            return None

    def _stop_at_budget(self) -> None:
        reason = f"the run reached its budget: {self._budget.reached()}"
        self._stop_reason = self._stop_reason or reason

    async def _keep_up(self) -> None:
        synced, done = 0, self._progress.done
        while True:
            await asyncio.sleep(min(_SYNC_SECONDS, self._plan.options.shutdown_timeout.seconds))
            self._hub.check()
            if synced != len(done):
                synced = len(done)
                await blocking(self._sink.sync)

    def _abort(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        known = isinstance(error, TrialrunError)
        reason = str(error) if known else f"Trialrun itself failed: {describe_exception(error)}"
        self._error, self._stop_reason = error, self._plan.redactor.text(reason)

    async def _finish(self, interrupt: Interrupt) -> RunEnding:
        plan, sink = self._plan, self._sink
        self._explain_blocks()
        status: RunStatus = "failed" if self._stop_reason else "completed"
        unfinished = len(self._progress.done) < len(plan.slots) if plan.slots else not self._drained
        if interrupt.number and unfinished:
            status, self._stop_reason = "cancelled", "the run was interrupted"
        summary = self._summary()
        artifacts = await self._hub.finish_files(summary, sink.artifacts(), status, sink.path)
        try:
            sink.finish(status, summary, artifacts)
        except RecordError as error:
            if status == "completed":
                self._abort(error)
                status, summary = "failed", self._summary()
        await self._hub.finish(summary, artifacts, status)
        plan.configurer.plugins.close()

        broken = status != "completed" or summary.errors or any(one.error for one in summary.evals)
        failed = broken or (plan.options.require_pass and not summary.passed)
        exit_code = 128 + interrupt.number if interrupt.number else int(bool(failed))
        return RunEnding(status, summary, artifacts, exit_code, self._error)

    def _explain_blocks(self) -> None:
        reason = self._shared.blocks.reason()
        if self._held_back:
            self._stop_reason = self._stop_reason or f"more trials would fail alike: {reason}"
        elif reason and self._plan.runs_agents and not self._stop_reason:
            command = f"trialrun resume {shlex.quote(str(self._sink.path))}"
            message = f"a model service turned trials away; once it is ready, run: {command}"
            self._progress.warn("service-blocked", message)

    def _summary(self) -> RunSummary:
        return self._progress.summary(self._budget.spend(), self._stop_reason)
