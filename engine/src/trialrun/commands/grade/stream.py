"""Grading a stream. Each result is printed in the input's order, and nothing is kept."""

import asyncio
import select
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from trialrun.base.calling import call_plugin
from trialrun.base.text import plural
from trialrun.commands.grade.console import Console
from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.evidence import Evidence
from trialrun.commands.grade.grader import EntryGrader, Graded
from trialrun.commands.grade.lanes import Lane, forked, spare_cores
from trialrun.commands.grade.ordered import in_order, until_interrupted
from trialrun.commands.grade.output import write_line
from trialrun.commands.grade.targets import Targets
from trialrun.model.summary import EvalTally
from trialrun.plan.model import EvalPlan, Plan
from trialrun.run.signals import Interrupt, run_interruptibly
from trialrun_core import EvalSummary, TrialrunError

NOTHING = "holds nothing to grade; it takes results.jsonl, ATIF or a session log's pointer"
_QUEUED = 8
"""The entries that a lane is sent ahead, so that it never waits for us."""
_LARGE = 1 << 20
"""Sending an entry makes copies of it."""


@dataclass(frozen=True)
class Grading:
    """What both ways of grading are given."""

    plan: Plan
    targets: Targets
    evidence: Evidence
    entries: Iterator[Entry]
    source: str
    """The input's name."""
    output: str | None


def grade_stream(grading: Grading) -> int:
    """Returns the exit code."""
    plan = grading.plan
    console = Console(plan, stdout_taken=grading.output is not None)
    grader = EntryGrader(plan, grading.targets, grading.evidence, grading.output, console)
    count = 0 if grader.waits else min(spare_cores(), plan.workers - 1)
    with forked(count, grader.opened) as lanes:
        return run_interruptibly(_Stream(grading, grader, lanes, console).run)


class _Stream:
    def __init__(
        self,
        grading: Grading,
        grader: EntryGrader,
        lanes: Sequence[Lane[Entry, Graded]],
        console: Console,
    ) -> None:
        self._grading, self._plan = grading, grading.plan
        self._grader, self._lanes, self._console = grader, lanes, console
        self._tallies: dict[tuple[EvalPlan, str, str | None], EvalTally] = {}
        self._taken = self._strays = 0

    async def run(self, interrupt: Interrupt) -> int:
        for lane in self._lanes:
            await lane.open()
        stack = AsyncExitStack()
        await stack.enter_async_context(self._grader.opened(interrupt))
        width = 2 * _QUEUED * (len(self._lanes) + 1) if self._lanes else self._grader.width
        await until_interrupted(in_order(self._jobs(), self._take, width), stack.aclose, interrupt)
        if interrupt.number:
            self._console.note(f"Interrupted after {plural(self._taken, 'trial')}.")
            return 128 + interrupt.number
        if not self._taken:
            raise TrialrunError(f"{self._grading.source} {NOTHING}")
        return self._conclude()

    async def _jobs(self) -> AsyncIterator[Awaitable[Graded]]:
        number = 0
        while entry := await self._next_entry():
            number += 1
            lane = min(self._lanes, key=lambda one: len(one.waiting), default=None)
            # All get some of the first entries, so that they warm up at the same time.
            if lane and len(lane.waiting) < min(_QUEUED, number - 1) and len(entry.raw) < _LARGE:
                yield lane.ask(entry)
            elif lane:  # At once, so that the lanes are offered the next one first.
                done = asyncio.get_running_loop().create_future()
                done.set_result(await self._grader.grade(entry))
                yield done
            else:
                yield self._grader.grade(entry)

    async def _next_entry(self) -> Entry | None:
        """A slow writer must not hold up the graders that are at work."""
        entries = self._grading.entries
        if self._grading.source != "stdin" or select.select([0], [], [], 0)[0]:
            return next(entries, None)
        found: Entry | None = await call_plugin(lambda _: next(entries, None), None)
        return found

    def _take(self, graded: Graded) -> None:
        if graded.problem:
            self._strays += 1
            self._console.note(f"error: {graded.problem}")
        if graded.result is None:
            return
        self._taken += 1
        if graded.line:
            write_line(graded.line)
        self._console.say(graded.text)
        if graded.target is None:
            self._strays += graded.result.status == "error"
            return
        target = self._grading.targets.all[graded.target]
        key = target.eval, graded.variant, graded.model
        if key not in self._tallies:
            scope = {"variant": graded.variant, "model": graded.model}
            planned = target.eval.planned.model_copy(update=scope)
            self._tallies[key] = EvalTally(planned, 0, skip_grade=self._plan.options.skip_grade)
        self._tallies[key].waiting += 1
        self._tallies[key].add(target.planned.work.item, graded.result)

    def _conclude(self) -> int:
        summaries = [tally.summary() for tally in self._tallies.values()]
        self._console.say("")
        for summary in summaries:
            self._console.say(_verdict(summary))
        if self._strays:
            self._console.say(f"FAILED: {plural(self._strays, 'record')} could not be graded")
        ran_any = any(one.stimuli_run for one in summaries)
        if not (ran_any or self._strays):
            self._console.say("FAILED: every trial was skipped")
        broken = self._strays or any(one.errors for one in summaries)
        passed = ran_any and all(one.passed for one in summaries)
        return int(bool(broken or (self._plan.options.require_pass and not passed)))


def _verdict(summary: EvalSummary) -> str:
    trials = [trial for one in summary.stimuli for trial in one.results]
    judged = [trial.passed for trial in trials if trial.passed is not None]
    variant = None if summary.variant == "main" else summary.variant
    scope = ", ".join(filter(None, (variant, summary.model)))
    parts = [f"{sum(judged)} of {plural(len(judged), 'trial')} passed" if judged else "none graded"]
    if errors := sum(summary.errors.values()):
        parts.append(plural(errors, "error"))
    if summary.overall_score is not None:
        parts.append(f"score {summary.overall_score:.4g}, threshold {summary.threshold:g}")
    word = "FAILED" if not summary.passed else "PASSED" if judged else "DONE"
    return f"{word} {summary.eval_name}{f' ({scope})' if scope else ''}: {', '.join(parts)}"
