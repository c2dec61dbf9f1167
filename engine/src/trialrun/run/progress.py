"""How far a run has got, and telling its reporters."""

from collections import Counter

from trialrun.base.version import VERSION
from trialrun.model.summary import EvalTally
from trialrun.plan.model import EvalPlan, Plan
from trialrun.run.reporting.hub import Hub
from trialrun.run.sink import Finished, Sink
from trialrun_core import (
    Diagnostic,
    EvalScope,
    RunContext,
    RunSummary,
    Spend,
    Stimulus,
    TrialEvent,
    TrialItem,
)
from trialrun_core.models import freeze
from trialrun_core.reporter import Source, Suite
from trialrun_core.results import ReusedFrom
from trialrun_core.summary import Savings

_MOST_WARNINGS = 200


class Progress:
    def __init__(self, plan: Plan, sink: Sink) -> None:
        self._plan, self._sink = plan, sink
        self.hub = Hub(plan.reporters, plan.options.shutdown_timeout.seconds, plan.redactor.text)
        counts = Counter(slot.eval for slot in plan.slots)
        self._tallies = {one: self._new_tally(one, counts[one]) for one in plan.evals}
        self.done: set[str] = set()
        self._savings: Savings | None = None
        self._redacted: dict[int, Stimulus] = {}
        self._warned: set[tuple[str, ...]] = set()

    def start(self, *, resumed: bool) -> None:
        self.hub.start(self._context(resumed=resumed))
        if self._plan.diagnostics:
            diagnostics = tuple(map(self._plan.redactor.model, self._plan.diagnostics))
            self.hub.send("on_diagnostics", diagnostics)
        for tally in self._tallies.values():
            if not tally.waiting:
                self.hub.send("on_eval_complete", tally.summary())

    def add(self, finished: Finished, item: TrialItem) -> None:
        """Record a result, and then report it."""
        slot, result, line, location = finished
        replayed = location is not None
        if not replayed:
            location = self._sink.add(finished)
            phase = "errored" if result.status == "error" else "completed"
            self.hub.send("on_trial_phase", slot.id, phase, None)
        self.done.add(slot.id)
        if result.reused_from:
            self._savings = _with_saving(self._savings or Savings(), result.reused_from)
        event = TrialEvent(
            item=item, result=result, replayed=replayed, record=line, record_location=location
        )
        self.hub.send("on_trial_result", event, size=len(line))

        if slot.eval not in self._tallies:  # A stream's trials are not known beforehand.
            self._tallies[slot.eval] = self._new_tally(slot.eval, 0)
        tally = self._tallies[slot.eval]
        tally.waiting += not self._plan.slots
        tally.add(item, result)
        if self._plan.slots and not tally.waiting:
            self.hub.send("on_eval_complete", tally.summary())

    def shown(self, item: TrialItem) -> TrialItem:
        """The item as reporters see it."""
        stimulus = item.stimulus
        if id(stimulus) not in self._redacted:
            safe = self._plan.redactor.model(stimulus)
            self._redacted[id(stimulus)] = (
                safe if safe is stimulus else safe.model_copy(update={"name": stimulus.name})
            )
        safe = self._redacted[id(stimulus)]
        return item if safe is stimulus else item.model_copy(update={"stimulus": safe})

    def warn(self, code: str, message: str, item: TrialItem | None = None) -> None:
        about = item.stimulus.name if item and code != "usage-unknown" else ""
        key = item.eval_file_path if item else "", about, message
        if key in self._warned or len(self._warned) >= _MOST_WARNINGS:
            return
        self._warned.add(key)
        scope = item and EvalScope(**{name: getattr(item, name) for name in EvalScope.model_fields})
        text = self._plan.redactor.text(f"{about}: {message}".removeprefix(": "))
        warning = Diagnostic(severity="warning", code=code, message=text, scope=scope)
        self._sink.warn(warning)
        self.hub.send("on_diagnostics", (warning,))

    def summary(self, spend: Spend, stop_reason: str | None) -> RunSummary:
        evals = tuple(tally.summary() for tally in self._tallies.values())
        ran_any = any(one.stimuli_run for one in evals) or not (self._plan.slots or self.done)
        return RunSummary(
            evals=evals,
            passed=ran_any and all(one.passed for one in evals) and not stop_reason,
            had_execution_errors=any(one.had_execution_errors for one in evals),
            errors=sum((Counter(one.errors) for one in evals), Counter[str]()),
            spend=spend,
            savings=self._savings,
            unrun=tuple(slot.id for slot in self._plan.slots if slot.id not in self.done),
            stop_reason=stop_reason,
        )

    def _new_tally(self, one: EvalPlan, count: int) -> EvalTally:
        return EvalTally(one.planned, count, skip_grade=self._plan.options.skip_grade)

    def _context(self, *, resumed: bool) -> RunContext:
        plan = self._plan
        stimuli = [one.work.item.stimulus for each in plan.evals for one in each.stimuli]
        return RunContext(
            run_id=self._sink.run_id,
            run_dir=self._sink.path,
            evals=tuple(one.planned for one in plan.evals),
            total_items=len(plan.slots),
            workers=plan.workers,
            source=Source(name="trialrun", version=VERSION),
            fact=self._sink.fact,
            grader_names=tuple(sorted({entry.type for one in stimuli for entry in one.graders})),
            tag_filter=freeze(dict(plan.tags.include)) or None,
            tag_exclude=freeze(dict(plan.tags.exclude)) or None,
            metadata=plan.redactor.value(freeze(dict(plan.metadata))),
            suite=Suite(name=plan.options.suite) if plan.options.suite else None,
            resumed=resumed,
            gated=plan.gated,
            graded_from=plan.graded_from.folder if plan.graded_from else None,
            verbose=plan.options.verbose,
        )


def _with_saving(total: Savings, one: ReusedFrom) -> Savings:
    costs = [cost for cost in (total.cost_usd, one.saved_usd) if cost is not None]
    return Savings(
        trials=total.trials + 1,
        regraded=total.regraded + one.regraded,
        total_tokens=total.total_tokens + one.saved_tokens,
        cost_usd=sum(costs) if costs else None,
    )
