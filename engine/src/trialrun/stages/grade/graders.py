"""Running the graders of one trial, in order."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError

from trialrun.base.calling import call_plugin, cancel_and_wait
from trialrun.base.text import shorten, storable, storable_value, timestamp
from trialrun.inputs.plugins import Configured
from trialrun.stages.grade.context import GradingContext
from trialrun.stages.grade.evidence import TrialEvidence, identity, narrow
from trialrun.stages.grade.pointers import Pointers
from trialrun.stages.grade.trust import trusted
from trialrun.stages.state import TrialState
from trialrun_core import Evidence, GraderResult, GraderSpec, PhaseDetail, TrialrunError
from trialrun_core.loader import describe_exception

_NAME_LENGTH = 60
_ASSUMED_READS: frozenset[Evidence] = frozenset({"output", "events", "metrics"})
# A grader with no limit of its own must not hang a run for ever.
_DEFAULT_SECONDS = 3600.0


class Grading:
    def __init__(self, trial: TrialState, evidence: TrialEvidence) -> None:
        self._trial, self._evidence = trial, evidence
        folder = trial.folder
        self._scope = trial.scope("grading", lambda: evidence.workspace or folder.scratch("empty"))
        limit = trial.work.item.run.grading_timeout_ms
        self._seconds = limit / 1000 if limit else _DEFAULT_SECONDS
        self._results: list[GraderResult] = []
        self._over = self.needs_agent = False

    async def run(self, graders: Sequence[Configured]) -> list[GraderResult]:
        entries = self._trial.work.item.stimulus.graders
        pairs = list(zip(entries, graders, strict=True))
        # One task and one timer for them all: each costs more than a text grader does.
        task = asyncio.create_task(self._run_in_order(pairs))
        try:
            await asyncio.wait([task], timeout=self._seconds)
        finally:
            if not task.done():
                self._over = self._trial.abandoned = True
                await cancel_and_wait(task)
        if not self._over:
            task.result()
        for entry, grader in pairs[len(self._results) :]:
            self._add(self._too_late(), entry, grader_name(entry, grader), label="timeout")
        return self._results

    async def run_step(
        self, graders: Sequence[Configured], chosen: Sequence[int]
    ) -> list[GraderResult]:
        """Call `grade_step` of the graders at those places, and keep their results."""
        trial, evidence, results = self._trial, self._evidence, []
        source = trial.work.golden
        for index in (n for n in chosen if not (source and source.standing and source.standing[n])):
            grader, earlier = graders[index], trial.step_results[index]
            name = grader_name(trial.work.item.stimulus.graders[index], grader)
            self._announce(index, name, len(graders))
            given = self._scope, evidence, evidence.trajectory, None, tuple(earlier)
            ctx = GradingContext(trial, grader.config, *given)
            task = asyncio.create_task(_call(grader.item.grade_step, ctx))
            try:
                done, _ = await asyncio.wait([task], timeout=self._seconds)
            finally:
                if not task.done():
                    trial.abandoned = True
                    await cancel_and_wait(task)
            results.append(task.result() if done else self._too_late())
            earlier.append(results[-1])
        await self._scope.close()  # Nothing of the graders' may still run when the agent is back.
        return results

    def _too_late(self) -> GraderResult:
        return _error(f"grading ran for over {self._seconds:g}s; raise scoring.timeout")

    def _announce(self, index: int, name: str, total: int) -> None:
        shown = self._trial.services.redactor.text(name)
        detail = PhaseDetail(grader_index=index, grader_name=shown, grader_total=total)
        self._trial.watcher.phase("running-graders", detail)

    async def _run_in_order(self, pairs: Sequence[tuple[GraderSpec, Configured]]) -> None:
        source = self._trial.work.replay or self._trial.work.golden
        standing = source.standing if source else ()
        for index, (entry, grader) in enumerate(pairs):
            name = grader_name(entry, grader)
            self._announce(index, name, len(pairs))
            started_at, began = timestamp(), time.monotonic()
            result = (standing[index] if standing else None) or await self._grade(entry, grader)
            if self._over:
                return
            duration_ms = round((time.monotonic() - began) * 1000, 1)
            self._add(result, entry, name, started_at=started_at, duration_ms=duration_ms)

    def _add(self, result: GraderResult, entry: GraderSpec, name: str, **more: Any) -> None:
        work = self._trial.work
        locations, fingerprints = work.grader_locations, work.grader_fingerprints
        stamp = {
            "name": entry.name or result.name or name,
            "grader_type": entry.type,
            "configured_name": entry.name,
            "required": entry.required or None,
            "location": locations[len(self._results)] if locations else None,
            "fingerprint": fingerprints[len(self._results)] if fingerprints else None,
            **more,
        }
        if result.errored:
            stamp |= {"status": "error", "passed": False}
        self._results.append(result.model_copy(update=stamp))

    async def _grade(self, entry: GraderSpec, grader: Configured) -> GraderResult:
        evidence, info = self._evidence, grader.info
        reads = _ASSUMED_READS if info.reads is None else info.reads
        trajectory = evidence.trajectory
        if entry.turn is not None or entry.scope is not None:
            trajectory = narrow(trajectory, entry)
            reads |= {"events"} if reads - {"diff"} else set()
            if not trajectory.events and not info.asserts_absence and reads != {"diff"}:
                where = "its scope" if entry.turn is None else f"turn {entry.turn}"
                return _error(f"there are no events in {where}, so there is nothing to grade")

        # A judge is shown redacted evidence in any case.
        unrestored = frozenset() if "judge" in reads else evidence.unrestored
        steps = tuple(self._trial.step_results.get(len(self._results), ()))
        ctx = GradingContext(
            self._trial, grader.config, self._scope, evidence, trajectory, entry.turn, steps
        )
        result = None if reads & unrestored else await _call(grader.item.grade, ctx)
        reads |= ctx.read
        if result is None or reads & unrestored:
            what = " and ".join(sorted(reads & unrestored))
            return self._stored(entry, f"secrets in the {what} were redacted, and are not set here")
        if ctx.altered and (result.passed or result.errored):
            return self._stored(entry, ctx.altered)
        if result.rests_on or result.details:
            redact = self._trial.services.redactor.text
            result = Pointers(evidence, trajectory, entry.turn, redact).settled(result)
        result = self._reworded(entry, grader, result)
        if ctx.lookalike:
            result = result.model_copy(update={"evidence": f"{result.evidence} {ctx.lookalike}"})
        lost = evidence.lost
        if trajectory is not evidence.trajectory and "events" in lost:
            lost |= {"metrics"}  # Those of a turn or a scope are counted from the events.
        by_presence = info.proves_presence and not ctx.claims_absence
        return trusted(result, (reads | ctx.seen) & lost, by_presence=by_presence)

    def _reworded(
        self, entry: GraderSpec, grader: Configured, result: GraderResult
    ) -> GraderResult:
        reword = self._trial.services.configurer.plugins.hooks.hook.reword_evidence
        if result.errored or not reword.get_hookimpls():
            return result
        try:
            words = reword(entry=entry, config=grader.config, result=result)
            if words is not None:
                return result.model_copy(update={"evidence": storable(words)})
        except Exception as error:
            self._trial.watcher.warn(f"reword_evidence failed: {describe_exception(error)}")
        return result

    def _stored(self, entry: GraderSpec, why: str) -> GraderResult:
        redacted = self._trial.services.redactor.model(entry)
        stored = self._evidence.stored
        result = stored.get(identity(entry)) or stored.get(identity(redacted))
        fingerprints = self._trial.work.grader_fingerprints
        if result and fingerprints and result.fingerprint != fingerprints[len(self._results)]:
            why += ", and its grading files, programs, plugin or judge may have changed"
        elif result and not result.errored:
            metadata = {**(result.metadata or {}), "kept": f"not graded again: {why}"}
            return GraderResult(**{**dict(result), "metadata": metadata})
        self.needs_agent = True
        return _error(f"cannot grade this record: {why}; run the trial again")


def grader_name(entry: GraderSpec, grader: Configured) -> str:
    return entry.name or shorten(grader.info.default_name or entry.type, _NAME_LENGTH)


async def _call(method: Any, ctx: GradingContext) -> GraderResult:
    try:
        result = await call_plugin(method, ctx)
    except TrialrunError as error:
        return _error(str(error))
    except (Exception, asyncio.CancelledError) as error:  # After our own cancel, it is dropped.
        return _error(describe_exception(error))
    if not isinstance(result, GraderResult):
        return _error(f"grade returned {type(result).__name__}; return a GraderResult")
    with suppress(PydanticSerializationError, ValueError):
        result.to_json()
        return result
    try:  # It may name a file whose name is not UTF-8.
        result = GraderResult.model_validate(storable_value(result.model_dump()))
        result.to_json()
    except (PydanticSerializationError, ValueError) as error:
        return _error(f"its result cannot be stored as JSON: {error}")
    return result


def _error(message: str) -> GraderResult:
    return GraderResult(passed=False, status="error", evidence=storable(message))
