"""Grading a stream. Each result is printed in the input's order, and nothing is kept."""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import replace

from trialrun.base import posix
from trialrun.base.calling import call_plugin
from trialrun.base.text import plural
from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.job import NOTHING, GradeJob
from trialrun.commands.grade.printout import Printout
from trialrun.commands.grade.slots import SlotMaker
from trialrun.run.driver import drive
from trialrun.run.reporting.console import Console
from trialrun_core import TrialrunError

_BATCH_ENTRIES = 32
_BATCH_BYTES = 1 << 21


def grade_stream(job: GradeJob) -> int:
    """Returns the exit code."""
    console = Console(job.plan, stdout_taken=job.output is not None)
    for diagnostic in job.plan.diagnostics:
        console.note(str(diagnostic))
    plan = replace(job.plan, evals=(), diagnostics=(), in_order=True)
    printout, waits = Printout(SlotMaker(job), console), _graders_wait(job)
    with ExitStack() as stack:
        feed = printout.feed(_batches(job))
        if not waits:
            from trialrun.commands.grade.lanes import Lanes

            # Graders that never wait are quicker one trial at a time, which stays in the cache.
            count = min(posix.cores_for_forks(), plan.workers)
            plan = replace(plan, options=plan.options.model_copy(update={"workers": 1}))
            if count > 1:
                lanes = stack.enter_context(Lanes(count, plan, printout))
                feed = lanes.feed(_batches(job))
        # Where there may be lanes, they are children that a reaper must leave alone.
        ending = drive(plan, printout, feed, owns_process=waits)

    if ending.error:
        raise ending.error
    if ending.status != "completed":
        after = plural(printout.taken, "trial")
        stopped = f"Stopped after {after}: {ending.summary.stop_reason}."
        console.note(f"Interrupted after {after}." if ending.status == "cancelled" else stopped)
        return ending.exit_code
    if not printout.taken:
        raise TrialrunError(f"{job.source} {NOTHING}")
    printout.conclude(ending.summary)
    exit_code = ending.exit_code or int(printout.strays > 0)
    plan.configurer.plugins.hooks.hook.run_ended(summary=ending.summary, exit_code=exit_code)
    return exit_code


def _graders_wait(job: GradeJob) -> bool:
    plan, targets = job.plan, job.targets.all
    entries = (entry for target in targets for entry in target.stimulus.graders)
    graders = plan.configurer.graders(entries)
    judged = any(target.planned.judge_calls for target in targets)
    return bool(plan.backend) or judged or any(one.may_read_workspace for one in graders)


async def _batches(job: GradeJob) -> AsyncIterator[list[Entry]]:
    """What has arrived so far. It is read on a thread, so a slow writer holds nothing up."""

    def read(_: object) -> list[Entry]:
        batch, size = [], 0
        for entry in job.entries:
            batch.append(entry)
            size += len(entry.raw)
            idle = job.source == "stdin" and not posix.stdin_is_ready()
            if idle or len(batch) == _BATCH_ENTRIES or size >= _BATCH_BYTES:
                break
        return batch

    while batch := await call_plugin(read, None):
        yield batch
