"""Getting one slot its result, through as many attempts as it takes."""

import asyncio
import random
import time
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from trialrun.base.text import shorten, timestamp
from trialrun.model.metrics import UsageTally
from trialrun.model.work import Golden, Outcome, Replay
from trialrun.plan.model import Plan, Slot
from trialrun.run.backends import OpenBackend
from trialrun.run.blocks import Blocks
from trialrun.run.budget import Budget
from trialrun.run.copies import complete_regraded
from trialrun.run.progress import Progress
from trialrun.run.sink import Sink
from trialrun.run.throttle import LONGEST_WAIT_SECONDS, Throttle
from trialrun_core import Phase, PhaseDetail, TrialItem, TrialResult
from trialrun_core.models import freeze

DEFAULT_RETRIES = 2
_FIRST_WAIT_SECONDS = 2.0
_LONGEST_BACKOFF_SECONDS = 60.0


@dataclass(frozen=True)
class Shared:
    """What all trials of a run use."""

    plan: Plan
    sink: Sink
    session: OpenBackend
    progress: Progress
    budget: Budget
    throttle: Throttle
    blocks: Blocks = field(default_factory=Blocks)
    folders_in_use: dict[Path, asyncio.Lock] = field(default_factory=dict)


class TrialRun:
    """It is also the `Watcher` of its attempts."""

    def __init__(self, shared: Shared, slot: Slot, item: TrialItem) -> None:
        self._shared, self._slot, self._item = shared, slot, item
        self._slowdowns = 0

    def phase(self, phase: Phase, detail: PhaseDetail | None = None) -> None:
        self._shared.progress.hub.send("on_trial_phase", self._slot.id, phase, detail)

    def spent(self, tokens: int, dollars: float | None) -> None:
        self._shared.budget.add(tokens, dollars)
        self._shared.sink.spent(tokens, dollars)

    def rate_limited(self, seconds: float | None) -> None:
        self._shared.throttle.slow_down(seconds, self._slowdowns)

    def warn(self, message: str) -> None:
        self._shared.progress.warn("trial-warning", message, self._item)

    async def result(self) -> TrialResult | None:
        """Call it with a place in the throttle, which it gives back.

        None if the trial turned out to need its agent, and the budget has no room for that.
        """
        shared, options, began = self._shared, self._shared.plan.options, time.monotonic()
        started_at = timestamp()
        retries = DEFAULT_RETRIES if options.max_retries is None else options.max_retries
        source, wasted, failures = _load(self._slot), UsageTally(), 0
        while True:
            if source is None and self._slot.source and shared.budget.reached():
                shared.throttle.leave(succeeded=False)
                return None
            outcome = await self._attempt(source)
            result = outcome.result
            wait = 0.0
            if outcome.needs_agent and shared.plan.runs_agents:
                self.warn("its saved evidence is not enough to grade, so the agent runs again")
                shared.sink.drop_saved(self._slot, result.attempt)
                source = None
            else:
                # A 429 that was already on its way when the pool slowed costs no retry.
                limited = outcome.rate_limited
                failures += not limited or shared.throttle.slow_down(
                    outcome.retry_after, self._slowdowns
                )
                allowed = retries > 0 and failures <= retries and self._item.retry_eligible
                if not (outcome.retryable and allowed) or shared.budget.reached():
                    break
                wait = _wait_before_retry(outcome, failures)
                self._shared.progress.warn(
                    "trial-retry", f"retrying: {shorten(result.error or '', 200)}", self._item
                )
                # An agent that finished before its worker was lost is not paid for again.
                if source is None and (saved := shared.sink.saved(self._slot)):
                    source = saved.load()
                if source is None and result.trajectory:
                    wasted.merge(result.trajectory.metrics.token_usage)
                    wasted.merge(result.trajectory.user_usage)
            wasted.merge(result.judge_usage)
            await asyncio.sleep(wait)
            await shared.throttle.enter()

        spent = wasted.usage() if wasted.calls else None
        duration_ms = round((time.monotonic() - began) * 1000)
        whole = {"retry_usage": spent, "started_at": started_at, "duration_ms": duration_ms}
        result = result.model_copy(update=whole)
        if isinstance(source, Replay) and source.reused_from:
            result = result.model_copy(update={"reused_from": source.reused_from})
            return complete_regraded(shared.plan, shared.sink, self._slot, result)
        return result

    async def _attempt(self, source: Replay | Golden | None) -> Outcome:
        shared, slot = self._shared, self._slot
        self._slowdowns, outcome = shared.throttle.slowdowns, None
        try:
            attempt, trial_dir = shared.sink.new_attempt(slot)
            own = {"item": self._item, "attempt": attempt, "trial_dir": trial_dir}
            if judges := shared.blocks.judges(slot.stimulus.work):
                own["blocked_judges"] = freeze(judges)
            evidence = {"golden" if isinstance(source, Golden) else "replay": source}
            work = slot.stimulus.work.model_copy(
                update={**own, "workspace": slot.workspace, **evidence}
            )
            folder = shared.sink.path / trial_dir if trial_dir else None
            async with self._sole_use(work.replay.workspace if work.replay else None):
                outcome = await shared.session.run(work, folder, self)
        finally:
            shared.throttle.leave(succeeded=outcome is not None and not outcome.rate_limited)
        for block in outcome.blocks:
            shared.blocks.add(slot.stimulus.work, block)
        trajectory = outcome.result.trajectory
        shared.budget.note_unpriced(outcome.result.judge_usage)
        if trajectory and source is None:
            usage = trajectory.metrics.token_usage
            shared.budget.note_unpriced(usage)
            shared.budget.note_unpriced(trajectory.user_usage)
            if trajectory.alterations and "metrics" in trajectory.alterations.cut:
                shared.budget.lost_count = True
            if shared.budget.is_limited and (
                usage.partial or not (usage.call_count or usage.cost_usd)
            ):
                message = (
                    "the agent reports no usage, or only part, so the budget cannot count it all"
                )
                shared.progress.warn("usage-unknown", message, self._item)
        return outcome

    def _sole_use(self, folder: Path | None) -> AbstractAsyncContextManager[None]:
        """Commands that share a folder would disturb each other."""
        shared, entries = self._shared, self._item.stimulus.graders
        if folder and any(
            one.may_read_workspace for one in shared.plan.configurer.graders(entries)
        ):
            return shared.folders_in_use.setdefault(folder, asyncio.Lock())
        return nullcontext()


def _load(slot: Slot) -> Replay | Golden | None:
    source = slot.source
    assert not isinstance(source, TrialResult)
    return source if source is None or isinstance(source, Golden) else source.load()


def _wait_before_retry(outcome: Outcome, failures: int) -> float:
    if outcome.retry_after is not None:
        return min(outcome.retry_after, LONGEST_WAIT_SECONDS)
    backoff = _FIRST_WAIT_SECONDS * 2.0 ** min(max(failures - 1, 0), 10)
    return min(backoff * random.uniform(0.5, 1.5), _LONGEST_BACKOFF_SECONDS)
