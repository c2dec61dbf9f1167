"""The worker pool: it takes a plan's slots in order, and records and reports each result."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from trialrun.base.calling import blocking
from trialrun.base.text import timestamp
from trialrun.base.version import VERSION
from trialrun.model.facts import Facts, facts_json
from trialrun.model.summary import EvalTally
from trialrun.plan.model import Plan, Slot
from trialrun.record.errors import RecordError
from trialrun.record.manifest import FACTS, RESULTS
from trialrun.record.writer import RunFolder, replace_file
from trialrun.run.backends import Session
from trialrun.run.budget import Budget
from trialrun.run.reporting.hub import Hub
from trialrun.run.result import RunResult
from trialrun.run.signals import Interrupt
from trialrun.run.throttle import Throttle
from trialrun.run.trials import Shared, TrialRun
from trialrun_core import (
    Artifacts,
    Diagnostic,
    EvalScope,
    Fact,
    Grade,
    Location,
    RunContext,
    RunStatus,
    RunSummary,
    Stimulus,
    TrialEvent,
    TrialItem,
    TrialResult,
    TrialrunError,
    Usage,
    summary_record,
    trial_record,
)
from trialrun_core.loader import describe_exception
from trialrun_core.models import freeze
from trialrun_core.reporter import Source, Suite

_SYNC_SECONDS = 1.0
_MOST_WARNINGS = 200


@dataclass
class Earlier:
    """What a resumed run starts from."""

    kept: Iterable[tuple[Slot, TrialResult, bytes, Location]]
    spent: Iterable[Usage | None]
    grades: Mapping[str, Grade]
    facts: Mapping[str, Fact] = field(default_factory=dict)


class Runner:
    def __init__(
        self, plan: Plan, folder: RunFolder, session: Session, earlier: Earlier | None
    ) -> None:
        options = plan.options
        self._plan, self._folder, self._earlier = plan, folder, earlier
        self._run_id = folder.manifest.run_id
        self._hub = Hub(plan.reporters, options.shutdown_timeout.seconds, plan.redactor.text)
        self._budget = Budget(options.max_cost, options.max_total_tokens)
        grades = earlier.grades if earlier else None
        throttle = Throttle(plan.workers, session.capacity)
        self._shared = Shared(
            plan, folder, session, self._hub, self._budget, throttle, self._warn, grades
        )
        counts = Counter(slot.eval for slot in plan.slots)
        self._tallies = {
            one: EvalTally(one.planned, counts[one], skip_grade=options.skip_grade)
            for one in plan.evals
        }
        self._done: set[str] = set()
        self._facts = Facts()
        self._redacted: dict[int, Stimulus] = {}
        self._warned: set[tuple[str, ...]] = set()
        self._stop_reason: str | None = None

    async def run(self, interrupt: Interrupt) -> RunResult:
        self._hub.start(self._context())
        if self._plan.diagnostics:
            self._hub.send(
                "on_diagnostics", tuple(map(self._plan.redactor.model, self._plan.diagnostics))
            )
        for tally in self._tallies.values():
            if not tally.waiting:
                self._hub.send("on_eval_complete", tally.summary())

        work, upkeep = (
            asyncio.create_task(self._run_all(interrupt)),
            asyncio.create_task(self._keep_up()),
        )
        await asyncio.wait([work, upkeep, interrupt.heard], return_when=asyncio.FIRST_COMPLETED)
        work.cancel()
        upkeep.cancel()
        for ended in await asyncio.gather(work, upkeep, return_exceptions=True):
            if isinstance(ended, Exception):
                self._abort(ended)
        try:
            await self._shared.session.close()
        except (OSError, TrialrunError) as error:
            self._warn("cleanup-failed", f"could not clean up: {error}")
        return await self._finish(interrupt)

    async def _run_all(self, interrupt: Interrupt) -> None:
        if self._earlier:
            for usage in self._earlier.spent:
                self._budget.add_usage(usage)
            for slot, result, line, location in self._earlier.kept:
                event = TrialEvent(
                    item=self._shown(slot.item()),
                    result=result,
                    replayed=True,
                    record=line,
                    record_location=location,
                )
                self._report(slot, event)
                await self._hub.make_room()
        waiting = iter([slot for slot in self._plan.slots if slot.id not in self._done])
        async with asyncio.TaskGroup() as pool:
            for _ in range(min(self._plan.workers, len(self._plan.slots))):
                pool.create_task(self._work_through(waiting, interrupt))

    async def _work_through(self, waiting: Iterator[Slot], interrupt: Interrupt) -> None:
        for slot in waiting:
            item = slot.item()
            shown = self._shown(item)
            if reason := slot.stimulus.skip_reason:
                self._hub.send("on_trial_start", shown)
                result = TrialResult(item_id=slot.id, status="skipped", skip_reason=reason)
            else:
                await self._shared.throttle.enter()
                if reached := self._budget.reached():
                    self._shared.throttle.leave(succeeded=False)
                    self._stop_reason = (
                        self._stop_reason or f"the run reached its budget: {reached}"
                    )
                    return
                self._hub.send("on_trial_start", shown)
                result = await TrialRun(self._shared, slot, item).result()
                if interrupt.number and result.status == "error":
                    return  # The signal may have reached the agent too. That is not its failure.
            self._record(slot, shown, result)
            await self._hub.make_room()

    def _record(self, slot: Slot, item: TrialItem, result: TrialResult) -> None:
        line = trial_record(self._run_id, item, result, **self._plan.record_fields(slot))
        location = self._folder.append(item.variant, line)
        if result.status == "success" and result.blame is None:
            self._folder.drop_checkpoints(slot, result.attempt)
        self._hub.send(
            "on_trial_phase", slot.id, "errored" if result.status == "error" else "completed", None
        )
        self._report(
            slot, TrialEvent(item=item, result=result, record=line, record_location=location)
        )

    def _report(self, slot: Slot, event: TrialEvent) -> None:
        self._done.add(slot.id)
        self._hub.send("on_trial_result", event, size=len(event.record))
        tally = self._tallies[slot.eval]
        tally.add(event.item, event.result)
        if not tally.waiting:
            self._hub.send("on_eval_complete", tally.summary())

    def _shown(self, item: TrialItem) -> TrialItem:
        """The item as reporters see it."""
        stimulus = item.stimulus
        if id(stimulus) not in self._redacted:
            safe = self._plan.redactor.model(stimulus)
            self._redacted[id(stimulus)] = (
                safe if safe is stimulus else safe.model_copy(update={"name": stimulus.name})
            )
        safe = self._redacted[id(stimulus)]
        return item if safe is stimulus else item.model_copy(update={"stimulus": safe})

    async def _keep_up(self) -> None:
        synced = 0
        while True:
            await asyncio.sleep(min(_SYNC_SECONDS, self._plan.options.shutdown_timeout.seconds))
            self._hub.check()
            if synced != len(self._done):
                synced = len(self._done)
                await blocking(self._folder.sync)

    def _abort(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        known = isinstance(error, TrialrunError)
        reason = str(error) if known else f"Trialrun itself failed: {describe_exception(error)}"
        self._stop_reason = self._plan.redactor.text(reason)

    async def _finish(self, interrupt: Interrupt) -> RunResult:
        plan, folder = self._plan, self._folder
        status: RunStatus = "failed" if self._stop_reason else "completed"
        if interrupt.number and len(self._done) < len(plan.slots):
            status, self._stop_reason = "cancelled", "the run was interrupted"
        summary = self._summary()
        jsonl = None if plan.by_variant else str(folder.path / RESULTS)
        artifacts = Artifacts(jsonl=jsonl, session_logs_dir=str(folder.path))
        artifacts = await self._hub.finish_files(summary, artifacts, status, folder.path)
        try:
            if status == "completed" and not plan.by_variant:
                folder.append(
                    plan.evals[0].planned.variant, summary_record(self._run_id, summary, artifacts)
                )
            folder.sync()
            plan.write_after(folder.path)
            folder.update(status=status, ended_at=timestamp(), temp_dir=None)
        except RecordError as error:
            if status == "completed":
                self._abort(error)
                status, summary = "failed", self._summary()
        await self._hub.finish(summary, artifacts, status)

        broken = status != "completed" or summary.errors or any(one.error for one in summary.evals)
        failed = broken or (plan.options.require_pass and not summary.passed)
        return RunResult(
            run_id=self._run_id,
            run_dir=folder.path,
            status=status,
            summary=summary,
            artifacts=artifacts,
            exit_code=128 + interrupt.number if interrupt.number else int(bool(failed)),
        )

    def _summary(self) -> RunSummary:
        evals = tuple(tally.summary() for tally in self._tallies.values())
        ran_any = any(one.stimuli_run for one in evals) or not self._plan.slots
        return RunSummary(
            evals=evals,
            passed=ran_any and all(one.passed for one in evals) and not self._stop_reason,
            had_execution_errors=any(one.had_execution_errors for one in evals),
            errors=sum((Counter(one.errors) for one in evals), Counter[str]()),
            spend=self._budget.spend(),
            unrun=tuple(slot.id for slot in self._plan.slots if slot.id not in self._done),
            stop_reason=self._stop_reason,
        )

    def _context(self) -> RunContext:
        plan = self._plan
        stimuli = [one.work.item.stimulus for each in plan.evals for one in each.stimuli]
        return RunContext(
            run_id=self._run_id,
            run_dir=self._folder.path,
            evals=tuple(one.planned for one in plan.evals),
            total_items=len(plan.slots),
            workers=plan.workers,
            source=Source(name="trialrun", version=VERSION),
            fact=self._fact,
            grader_names=tuple(sorted({entry.type for one in stimuli for entry in one.graders})),
            tag_filter=freeze(dict(plan.tags.include)) or None,
            tag_exclude=freeze(dict(plan.tags.exclude)) or None,
            metadata=plan.redactor.value(freeze(dict(plan.metadata))),
            suite=Suite(name=plan.options.suite) if plan.options.suite else None,
            resumed=self._earlier is not None,
            verbose=plan.options.verbose,
        )

    def _fact(self, name: str, value: Any) -> None:
        """Reporters call this, each from its own thread."""
        with self._facts.lock:
            self._facts.add(name, value)
            facts = {**(self._earlier.facts if self._earlier else {}), **self._facts.by_name}
            replace_file(self._folder.path / FACTS, facts_json(self._plan.redactor.value(facts)))

    def _warn(self, code: str, message: str, item: TrialItem | None = None) -> None:
        about = item.stimulus.name if item and code != "usage-unknown" else ""
        key = item.eval_file_path if item else "", about, message
        if key in self._warned or len(self._warned) >= _MOST_WARNINGS:
            return
        self._warned.add(key)
        scope = item and EvalScope(**{name: getattr(item, name) for name in EvalScope.model_fields})
        text = self._plan.redactor.text(f"{about}: {message}".removeprefix(": "))
        self._hub.send(
            "on_diagnostics",
            (Diagnostic(severity="warning", code=code, message=text, scope=scope),),
        )
