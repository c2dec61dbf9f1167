"""The record of a stream: each result is printed, and nothing is kept."""

from collections.abc import AsyncIterator, Iterator, Sequence

from trialrun.base.text import plural
from trialrun.commands.grade.entries import Entry
from trialrun.commands.grade.slots import SlotMaker
from trialrun.commands.grade.subjects import Unreadable
from trialrun.plan.model import Slot
from trialrun.run.reporting.console import Console
from trialrun.run.reporting.output import write_line
from trialrun.run.sink import Finished, Sink
from trialrun_core import Diagnostic, EvalSummary, RunSummary, TrialItem, TrialResult
from trialrun_core.verdicts import result_of
from trialrun_stats import Tally


class StreamSink(Sink):
    def __init__(self, slots: SlotMaker) -> None:
        self.slots = slots

    def trials_in(self, entries: Sequence[Entry]) -> Iterator[Slot | Finished]:
        for entry in entries:
            try:
                if trial := self.slots.read(entry):
                    yield trial
            except Unreadable as error:
                self.warn(Diagnostic(severity="error", code="not-graded", message=str(error)))

    async def feed(self, batches: AsyncIterator[list[Entry]]) -> AsyncIterator[Slot | Finished]:
        async for batch in batches:
            for trial in self.trials_in(batch):
                yield trial

    def line(self, slot: Slot, item: TrialItem, result: TrialResult) -> bytes:
        return self.slots.line(slot, result)


class Printout(StreamSink):
    def __init__(self, slots: SlotMaker, console: Console) -> None:
        super().__init__(slots)
        self._console = console
        self.taken = self.strays = 0
        self._said: set[str] = set()
        self._evals: dict[object, bool] = {}

    def add(self, finished: Finished) -> None:
        slot, result = finished.slot, finished.result
        self.taken += 1
        self._evals[slot.eval] = slot.eval is not self.slots.strays
        self.strays += slot.eval is self.slots.strays and result.status == "error"
        if finished.line:
            write_line(finished.line)
        self._console.trial(slot.id, result)

    def warn(self, warning: Diagnostic) -> None:
        if warning.severity == "error":
            self.strays += 1
        elif warning.message in self._said:  # Each lane warns for itself.
            return
        else:
            self._said.add(warning.message)
        self._console.note(f"{warning.severity}: {warning.message}")

    def conclude(self, summary: RunSummary) -> None:
        # The summary has its evals in the order in which their first results came.
        evals = [one for one, real in zip(summary.evals, self._evals.values(), strict=True) if real]
        self._console.say("")
        for one in evals:
            self._console.say(_verdict(one))
        if self.strays:
            self._console.say(f"FAILED: {plural(self.strays, 'record')} could not be graded")
        elif not any(one.stimuli_run for one in evals):
            self._console.say("FAILED: every trial was skipped")


def _verdict(summary: EvalSummary) -> str:
    tally = Tally.of(result_of(trial) for one in summary.stimuli for trial in one.results)
    judged = tally.judged
    variant = None if summary.variant == "main" else summary.variant
    scope = ", ".join(filter(None, (variant, summary.model)))
    parts = [f"{tally.passed} of {plural(judged, 'trial')} passed" if judged else "none graded"]
    if tally.timed_out:
        parts.append(f"{tally.timed_out} timed out")
    if tally.errors:
        parts.append(plural(tally.errors, "error"))
    if summary.overall_score is not None:
        parts.append(f"score {summary.overall_score:.4g}, threshold {summary.threshold:g}")
    word = "FAILED" if not summary.passed else "PASSED" if judged else "DONE"
    return f"{word} {summary.eval_name}{f' ({scope})' if scope else ''}: {', '.join(parts)}"
