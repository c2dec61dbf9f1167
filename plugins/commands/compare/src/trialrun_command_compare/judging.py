"""Putting every pair to the judge, twice: once in each order."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialrun.judging import Judge
from trialrun_command_compare import question
from trialrun_command_compare.pairs import Pair
from trialrun_command_compare.reading import for_each_slot
from trialrun_core import EvalSpec, GraderError, Stimulus, TrialrunError
from trialrun_core.report import Sample
from trialrun_report_compare.arms import Key
from trialrun_report_compare.trials import Trial

_SECONDS_FOR_A_PAIR = 600
_HOPELESS = 10
"""With this many failures and no answer, the rest would fail too."""

_Read = Callable[[Trial], dict[str, Any]]


@dataclass(frozen=True)
class _Job:
    pair: Pair
    read_baseline: _Read
    read_treatment: _Read

    def evidence(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.read_baseline(self.pair.baseline), self.read_treatment(self.pair.treatment)


@contextmanager
def _evidence_in(path: Path, trials: Sequence[Trial]) -> Iterator[_Read]:
    """It waits on disk, so memory does not grow with the number of trials."""
    wanted = {trial.slot for trial in trials}

    def choose(sample: Sample) -> list[Any]:
        return [slot for slot in sample.included if slot in wanted]

    with for_each_slot(path, choose, question.FACTS, question.read_evidence) as execution:
        pages = {page.id: page for page in execution.pages}

        def read(trial: Trial) -> dict[str, Any]:
            page = pages.get(trial.slot.id)
            if page is None or page.failed:
                raise GraderError(page.issues[0] if page else f"{path} changed as it was read")
            found: dict[str, Any] = execution.content(page).body
            return found

        yield read


def _given(specs: Sequence[EvalSpec], keys: Collection[Key]) -> dict[Key, Stimulus]:
    """The stimuli of `-e`. A spec that is named for none of the evals speaks for any."""
    evals, found = {key.spec for key in keys}, {}
    for spec in sorted(specs, key=lambda spec: spec.name in evals):
        stimuli = {one.name: one for one in spec.stimuli}
        for key in keys:
            if key.stimulus in stimuli and (key.spec == spec.name or spec.name not in evals):
                found[key] = stimuli[key.stimulus]
    return found


def _task(job: _Job, given: Stimulus | None) -> tuple[str, Sequence[str]]:
    """The prompt and the rubric."""
    if given:
        return given.prompt, given.rubric or question.DEFAULT_RUBRIC
    tasks = [one["task"] for one in job.evidence() if one["task"]]
    if not tasks:
        raise GraderError("neither trial has a trajectory")
    if tasks[0] != tasks[-1]:
        raise TrialrunError(
            f'the runs differ in the prompt or rubric of "{job.pair.task.name}"; '
            "pass -e with the spec that the judge should go by"
        )
    return tasks[0]["prompt"], tasks[0]["rubric"] or question.DEFAULT_RUBRIC


class Judging:
    def __init__(self, judge: Judge, workers: int) -> None:
        self._judge, self._workers = judge, workers
        self.model = judge.settings.model
        self._answered = self._failed = 0

    def rate(self, baseline: Path, treatments: Sequence[tuple[Path, Sequence[Pair]]]) -> None:
        """Fill in each pair as its answers come, so that an interrupt keeps them."""
        with ExitStack() as stack:
            ours = [pair.baseline for _, pairs in treatments for pair in pairs]
            read_ours, jobs = stack.enter_context(_evidence_in(baseline, ours)), []
            for path, pairs in treatments:
                read = stack.enter_context(_evidence_in(path, [one.treatment for one in pairs]))
                jobs += [_Job(pair, read_ours, read) for pair in pairs]
            ready, given = [], _given(self._judge.specs, {job.pair.task.key for job in jobs})
            for job in jobs:  # A mismatch stops it here, before anything is spent.
                try:
                    ready.append((job, *_task(job, given.get(job.pair.task.key))))
                except GraderError as error:
                    job.pair.failure = str(error)
            asyncio.run(self._work_through(iter(ready)))

    async def _work_through(self, jobs: Iterator[tuple[_Job, str, Sequence[str]]]) -> None:
        async def work() -> None:
            for job in jobs:
                if self._answered or self._failed < _HOPELESS:
                    await self._judge_one(*job)

        async with self._judge, asyncio.TaskGroup() as group:
            for _ in range(self._workers):
                group.create_task(work())

    async def _judge_one(self, job: _Job, prompt: str, rubric: Sequence[str]) -> None:
        try:
            ours, theirs = (one["documents"] for one in job.evidence())
            async with asyncio.timeout(_SECONDS_FOR_A_PAIR), asyncio.TaskGroup() as group:
                asked = [
                    group.create_task(self._judge.ask(question.request(prompt, rubric, a, b)))
                    for a, b in ((ours, theirs), (theirs, ours))
                ]
        except* (GraderError, TimeoutError) as errors:
            late = f"the judge did not answer in {_SECONDS_FOR_A_PAIR}s"
            job.pair.failure = str(errors.exceptions[0]) or late
            self._failed += 1
        else:
            first, second = (task.result() for task in asked)
            job.pair.judgement = question.combine(rubric, first.value, second.value)
            self.model, self._answered = first.model, self._answered + 1
