"""Getting one slot its result, through as many attempts as it takes."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from trialrun.base.text import shorten, timestamp
from trialrun.model.metrics import UsageTally
from trialrun.model.work import Outcome, Replay
from trialrun.plan.model import Plan, Slot
from trialrun.record.replays import load_checkpoint
from trialrun.record.writer import RunFolder
from trialrun.run.backends import Session
from trialrun.run.budget import Budget
from trialrun.run.reporting.hub import Hub
from trialrun.run.throttle import LONGEST_WAIT_SECONDS, Throttle
from trialrun_core import Grade, Phase, PhaseDetail, TrialItem, TrialResult

DEFAULT_RETRIES = 2
_FIRST_WAIT_SECONDS = 2.0
_LONGEST_BACKOFF_SECONDS = 60.0


class Shared(NamedTuple):
    """What all trials of a run use."""

    plan: Plan
    folder: RunFolder
    session: Session
    hub: Hub
    budget: Budget
    throttle: Throttle
    warn: Callable[[str, str, TrialItem], None]
    earlier_grades: Mapping[str, Grade] | None
    """On a resumed run, the grades that are being replaced, by item id."""


class TrialRun:
    """It is also the `Watcher` of its attempts."""

    def __init__(self, shared: Shared, slot: Slot, item: TrialItem) -> None:
        self._shared, self._slot, self._item = shared, slot, item
        self._slowdowns = 0

    def phase(self, phase: Phase, detail: PhaseDetail | None = None) -> None:
        self._shared.hub.send("on_trial_phase", self._slot.id, phase, detail)

    def spent(self, tokens: int, dollars: float | None) -> None:
        self._shared.budget.add(tokens, dollars)

    def rate_limited(self, seconds: float | None) -> None:
        self._shared.throttle.slow_down(seconds, self._slowdowns)

    def warn(self, message: str) -> None:
        self._shared.warn("trial-warning", message, self._item)

    async def result(self) -> TrialResult:
        """Call it with a place in the throttle, which it gives back."""
        shared, options, began = self._shared, self._shared.plan.options, time.monotonic()
        started_at = timestamp()
        retries = DEFAULT_RETRIES if options.max_retries is None else options.max_retries
        saved, wasted, failures = self._checkpoint(), UsageTally(), 0
        replay = saved or shared.plan.replay_of(self._slot)
        while True:
            outcome = await self._attempt(replay)
            result = outcome.result
            wait = 0.0
            if saved and outcome.needs_agent:
                self.warn("its saved evidence is not enough to grade, so the agent runs again")
                shared.folder.drop_checkpoints(self._slot, result.attempt)
                saved = replay = None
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
                self._shared.warn(
                    "trial-retry", f"retrying: {shorten(result.error or '', 200)}", self._item
                )
                if replay is None and result.trajectory:
                    wasted.merge(result.trajectory.metrics.token_usage)
            wasted.merge(result.judge_usage)
            await asyncio.sleep(wait)
            await shared.throttle.enter()

        spent = wasted.usage() if wasted.calls else None
        duration_ms = round((time.monotonic() - began) * 1000)
        whole = {"retry_usage": spent, "started_at": started_at, "duration_ms": duration_ms}
        return result.model_copy(update=whole)

    async def _attempt(self, replay: Replay | None) -> Outcome:
        shared, slot = self._shared, self._slot
        self._slowdowns, outcome = shared.throttle.slowdowns, None
        try:
            attempt = shared.folder.new_attempt(slot)
            trial_dir = shared.folder.attempt_dir(slot, attempt)
            own = {"item": self._item, "attempt": attempt, "trial_dir": trial_dir}
            work = slot.stimulus.work.model_copy(
                update={**own, "workspace": slot.workspace, "replay": replay}
            )
            outcome = await shared.session.run(work, shared.folder.path / trial_dir, self)
        finally:
            shared.throttle.leave(succeeded=outcome is not None and not outcome.rate_limited)
        trajectory = outcome.result.trajectory
        shared.budget.note_unpriced(outcome.result.judge_usage)
        if trajectory and replay is None:
            usage = trajectory.metrics.token_usage
            shared.budget.note_unpriced(usage)
            if shared.budget.is_limited and (
                usage.partial or not (usage.call_count or usage.cost_usd)
            ):
                message = (
                    "the agent reports no usage, or only part, so the budget cannot count it all"
                )
                shared.warn("usage-unknown", message, self._item)
        return outcome

    def _checkpoint(self) -> Replay | None:
        """What the agent did before the run was interrupted, if only grading remains."""
        folder, grades = self._shared.folder, self._shared.earlier_grades
        if grades is None:
            return None
        found, attempt = None, 1
        while (folder.path / (trial_dir := folder.attempt_dir(self._slot, attempt))).is_dir():
            found = load_checkpoint(folder.path, trial_dir, grades.get(self._slot.id)) or found
            attempt += 1
        if found and self._shared.plan.options.in_place:
            return found.model_copy(update={"workspace": self._slot.workspace})
        return found


def _wait_before_retry(outcome: Outcome, failures: int) -> float:
    if outcome.retry_after is not None:
        return min(outcome.retry_after, LONGEST_WAIT_SECONDS)
    backoff = _FIRST_WAIT_SECONDS * 2.0 ** min(max(failures - 1, 0), 10)
    return min(backoff * random.uniform(0.5, 1.5), _LONGEST_BACKOFF_SECONDS)
