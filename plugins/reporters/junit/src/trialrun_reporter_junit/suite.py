"""A `<testsuite>`: one eval, variant and model."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from trialrun_core import Diagnostic, EvalSummary, PlannedEval
from trialrun_reporter_junit.cases import Case, multi_trial_properties
from trialrun_reporter_junit.markup import Value, attribute, properties, seconds
from trialrun_reporting.files import Extent, Spool


@dataclass
class Totals:
    counts: Counter[str | None] = field(default_factory=Counter)
    ms: float = 0

    def add(self, case: Case) -> None:
        self.counts[case.counts_as] += 1
        self.ms += case.ms

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.counts + other.counts, self.ms + other.ms)

    def __str__(self) -> str:
        kinds = " ".join(f'{k}="{self.counts[k]}"' for k in ("failures", "errors", "skipped"))
        return f'tests="{self.counts.total()}" {kinds} time="{seconds(self.ms)}"'


class Suite:
    def __init__(self, plan: PlannedEval, spool: Spool) -> None:
        self.plan = plan
        self.summary: EvalSummary | None = None
        self.totals = Totals()
        self.diagnostics: list[Diagnostic] = []
        self.skipped: dict[str, str] = {}
        self._spool = spool
        # For each stimulus, in the spec's order: trial index, where the case is, and where its
        # `multiTrial.*` properties go.
        self._cases: defaultdict[str, list[tuple[int, Extent, int | None]]] = defaultdict(
            list, {name: [] for name in plan.planned_stimulus_names}
        )

    def add(self, stimulus: str, index: int, case: Case, *, repeated: bool = False) -> None:
        extent = self._spool.add(case.head + case.tail)
        self._cases[stimulus].append((index, extent, len(case.head) if repeated else None))
        self.totals.add(case)

    def _properties(self, workers: int) -> Iterator[tuple[str, Value]]:
        plan, summary = self.plan, self.summary
        yield "evalName", plan.eval_name
        yield "evalFilePath", plan.eval_file_path
        yield "variant", None if plan.variant == "main" else plan.variant
        yield "model", plan.model
        yield "executor", plan.executor_name
        yield "judgeModel", plan.judge_model
        yield "workers", workers
        yield "runs", plan.runs
        if summary:
            yield "overallScore", summary.overall_score
            yield "threshold", summary.threshold
            yield "passed", summary.passed and not self.totals.counts["errors"]
            yield "stimuliRun", summary.stimuli_run
            yield "stimuliTotal", summary.stimuli_total
            yield "stimuliSkipped", summary.stimuli_skipped or None
            yield "durationMs", summary.duration_ms
        for one in self.diagnostics:
            yield attribute(f"diagnostic.{one.severity}.{one.code}"), one.message
        yield "planError", self.plan_error

    @property
    def plan_error(self) -> str | None:
        return (self.summary.error if self.summary else None) or self.plan.failure

    def render(self, workers: int) -> Iterator[str]:
        yield f'  <testsuite name="{attribute(self.plan.eval_name)}" {self.totals}>\n'
        yield f"    <properties>\n{properties(self._properties(workers), 6)}    </properties>\n"
        stimuli = {one.stimulus_name: one for one in self.summary.stimuli} if self.summary else {}
        for name, cases in self._cases.items():
            rates = multi_trial_properties(stimuli[name]) if name in stimuli else ""
            for _, extent, gap in sorted(cases):
                text = self._spool.read(extent)
                yield text if gap is None else text[:gap] + rates + text[gap:]
        yield "  </testsuite>\n"
