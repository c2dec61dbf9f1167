"""Grading a stream. Each result is printed in the input's order, and nothing is kept."""

import asyncio
import select
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from trialrun.calling import call_plugin
from trialrun.plan.model import EvalPlan, Plan, StimulusPlan
from trialrun.regrade.console import Console
from trialrun.regrade.entries import Entry
from trialrun.regrade.evidence import Evidence
from trialrun.regrade.ordered import Job, in_order, until_interrupted
from trialrun.regrade.output import atif_line, outcome_record, write_line
from trialrun.regrade.subjects import Subject, Unreadable, read_subject
from trialrun.regrade.targets import Target, Targets
from trialrun.run.backends import Session, open_backend
from trialrun.run.signals import Interrupt, run_interruptibly
from trialrun.score.summary import EvalTally
from trialrun.text import plural
from trialrun_core import EvalSummary, TrialResult, TrialrunError
from trialrun_core.loader import kinds

NOTHING = "holds nothing to grade; it takes results.jsonl, ATIF or a session log's pointer"
Graded = tuple[Subject, Target | None, TrialResult]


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
    return run_interruptibly(_Stream(grading).run)


class _Stream:
    def __init__(self, grading: Grading) -> None:
        self._grading, self._plan = grading, grading.plan
        self._console = Console(grading.plan, stdout_taken=grading.output is not None)
        self._run_id = str(uuid.uuid4())
        self._tallies: dict[tuple[EvalPlan, str, str | None], EvalTally] = {}
        stimuli = [planned for one in self._plan.evals for planned in one.stimuli]
        self._reading_files = {id(one) for one in stimuli if self._reads_files(one)}
        # Graders that never wait are quicker one trial at a time, which stays in the cache.
        waits = self._reading_files or self._plan.backend or any(s.judge_calls for s in stimuli)
        self._width = self._plan.workers if waits else 1
        self._in_use: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._taken = self._strays = 0

    async def run(self, interrupt: Interrupt) -> int:
        session = await open_backend(self._plan, owns_process=True)
        work = in_order(self._jobs(session), self._take, self._width)
        await until_interrupted(work, session.close, interrupt)
        if interrupt.number:
            self._console.note(f"Interrupted after {plural(self._taken, 'trial')}.")
            return 128 + interrupt.number
        if not self._taken:
            raise TrialrunError(f"{self._grading.source} {NOTHING}")
        return self._conclude()

    async def _jobs(self, session: Session) -> AsyncIterator[Job[Graded]]:
        while entry := await self._next_entry():
            try:
                subject = read_subject(entry, self._plan.configurer.plugins)
            except Unreadable as error:
                self._strays += 1
                self._console.note(f"error: {error}")
                continue
            if subject:
                yield self._grade(subject, self._grading.targets.find(subject), session)

    async def _next_entry(self) -> Entry | None:
        """A slow writer must not hold up the graders that are at work."""
        entries = self._grading.entries
        if self._grading.source != "stdin" or select.select([0], [], [], 0)[0]:
            return next(entries, None)
        found: Entry | None = await call_plugin(lambda _: next(entries, None), None)
        return found

    async def _grade(self, subject: Subject, target: Target | None, session: Session) -> Graded:
        trial = subject.trial
        if target is None or trial.status == "skipped":
            passed = False if trial.status == "error" else None
            result = trial.to_result().model_copy(update={"grade": None, "passed": passed})
            return subject, target, self._plan.redactor.model(result)
        replay = self._grading.evidence.replay_of(subject, target)
        work = target.planned.work.model_copy(update={"replay": replay})
        # Commands that share a folder would disturb each other.
        shared = replay.workspace if id(target.planned) in self._reading_files else None
        async with self._in_use[shared] if shared else nullcontext():
            return subject, target, (await session.run(work, None, self._console)).result

    def _reads_files(self, planned: StimulusPlan) -> bool:
        get, entries = self._plan.configurer.get, planned.work.item.stimulus.graders
        reads = [get(kinds.GRADER, one.type, one.config).info.reads for one in entries]
        return any(one is None or "workspace" in one for one in reads)

    def _take(self, graded: Graded) -> None:
        subject, target, result = graded
        trial = subject.trial
        self._taken += 1
        name = target.stimulus.name if target else trial.stimulus
        if self._grading.output == "atif":
            write_line(atif_line(result.model_copy(update={"item_id": trial.item_id or ""})))
        elif self._grading.output:
            run_id = self._plan.options.run_id or trial.run_id or self._run_id
            fields = {**subject.fields, "runId": run_id, "stimulus": name}
            before, after = trial.trajectory, result.trajectory
            same = before and after and before.events is after.events
            events = subject.events_json if same else None
            write_line(outcome_record(self._plan.redactor.value(fields), result, events))

        number = f" (trial {trial.trial_index + 1})" if trial.total_trials > 1 else ""
        self._console.trial(f"{name or subject.kind}{number}", result)
        if target is None:
            self._strays += result.status == "error"
            return
        key = target.eval, trial.variant, trial.model
        if key not in self._tallies:
            scope = {"variant": trial.variant, "model": trial.model}
            planned = target.eval.planned.model_copy(update=scope)
            self._tallies[key] = EvalTally(planned, 0, skip_grade=self._plan.options.skip_grade)
        self._tallies[key].waiting += 1
        item = target.planned.work.item
        self._tallies[key].add(item, result.model_copy(update={"trajectory": None}))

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
