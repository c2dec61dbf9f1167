"""A run made of given results, for what a real one cannot produce on demand or quickly."""

from collections import Counter
from statistics import fmean

from trialrun_core import (
    Artifacts,
    EvalSummary,
    Grade,
    GraderResult,
    PlannedEval,
    RunContext,
    RunSummary,
    Spend,
    Stimulus,
    Trajectory,
    TrialEvent,
    TrialItem,
    TrialResult,
    trial_record,
)
from trialrun_core.reporter import Source

HOSTILE = "a|b `c` <img src=x> [red]x[/] \x1b[2J\x1b]0;t\x07\x00\r ]]> ##[error]x\n::error::y\n```"


def passing(**trajectory):
    return {"graders": [GraderResult(name="check", passed=True)], "trajectory": trajectory}


def failing(evidence="it is missing", **grader):
    return {
        "graders": [GraderResult(**{"name": "check", **grader}, passed=False, evidence=evidence)]
    }


def errored(blame="agent", error="it broke"):
    return {"status": "error", "passed": False, "blame": blame, "error": error}


class StagedRun:
    """`add` evals, then `play` them to a reporter. A trial of None was planned and never ran."""

    def __init__(self, folder):
        self.folder = folder
        self.run_dir = folder / "run"
        self.run_dir.mkdir(exist_ok=True)
        self.plans, self.summaries, self.events, self.unrun = [], [], [], []

    def add(self, stimuli, *, name="demo", threshold=None, error=None, skipped=(), **scope):
        scope |= {"eval_name": name, "eval_file_path": str(self.folder / f"{name}.yaml")}
        before = len(self.unrun)
        done = {key: self._trials(scope, key, trials, threshold) for key, trials in stimuli.items()}
        results = [result for one in done.values() for result in one]
        summaries = [_stimulus_summary(key, one) for key, one in done.items() if one]
        errors = Counter(result.blame for result in results if result.blame)
        score, passed = None, all(result.passed is not False for result in results)
        if threshold is not None and summaries:
            score = fmean(one["multi_trial"]["score"]["aggregate_score"] for one in summaries)
            passed = score >= threshold and not errors
        self.plans.append(
            PlannedEval(
                **scope,
                planned_stimulus_count=len(stimuli),
                input_stimulus_count=len(stimuli) + len(skipped),
                planned_stimulus_names=tuple(stimuli),
                runs=max(map(len, stimuli.values()), default=1),
                threshold=threshold,
                failure=error,
                executor_name="mock",
            )
        )
        self.summaries.append(
            EvalSummary(
                **scope,
                passed=passed and not error,
                error=error,
                overall_score=score,
                threshold=threshold,
                stimuli_run=len(summaries),
                stimuli_total=len(stimuli) + len(skipped),
                stimuli_skipped=len(skipped) or None,
                skipped_stimuli=[{"stimulus_name": s, "reason": "unsupported"} for s in skipped],
                errors=errors,
                trials_unrun=len(self.unrun) - before,
                stimuli=summaries,
            )
        )
        return self

    def _trials(self, scope, name, trials, threshold):
        stimulus, results = Stimulus(name=name, prompt="Do it"), []
        where = (scope["eval_file_path"], scope.get("variant", "main"), scope.get("model") or "_")
        for index, trial in enumerate(trials):
            item = TrialItem(
                **scope,
                id="::".join([*where, name, f"trial-{index}"]),
                stimulus=stimulus,
                trial_index=index,
                total_trials=len(trials),
                retry_eligible=False,
                run={"executor": "mock", "timeout_ms": 1000, "threshold": threshold},
            )
            if trial is None:
                self.unrun.append(item.id)
                continue
            fields = {"status": "success", "duration_ms": 1200, **trial}
            replayed = fields.pop("replayed", False)
            fields["trajectory"] = Trajectory(stimulus=stimulus, **fields.get("trajectory", {}))
            if graders := fields.pop("graders", None):
                passed, score = all(g.passed for g in graders), fmean(g.score for g in graders)
                fields["grade"] = Grade(passed=passed, score=score, details=graders)
                fields.setdefault("passed", passed if threshold is None else score >= threshold)
            result = TrialResult(item_id=item.id, **fields)
            record = trial_record("run-1", item, result)
            self.events.append(
                TrialEvent(item=item, result=result, replayed=replayed, record=record)
            )
            results.append(result)
        return results

    def start(self, reporter, config=None, **context):
        settings = reporter.Config(**config or {}) if hasattr(reporter, "Config") else {}
        reporter.on_run_start(
            RunContext(
                run_id="run-1",
                run_dir=self.run_dir,
                evals=tuple(self.plans),
                total_items=len(self.events) + len(self.unrun),
                workers=2,
                source=Source(name="trialrun", version="0.1.0"),
                fact=lambda name, value: None,
                config=settings,
                **context,
            )
        )

    def finish(self, reporter, status="completed", **fields):
        summary = RunSummary(
            **{"spend": Spend(), **fields},
            evals=self.summaries,
            passed=all(one.passed for one in self.summaries),
            had_execution_errors=any(one.errors for one in self.summaries),
            unrun=self.unrun,
        )
        aborts = status != "completed" and hasattr(reporter, "on_run_abort")
        end = reporter.on_run_abort if aborts else reporter.on_run_complete
        end(summary, Artifacts(jsonl=str(self.run_dir / "results.jsonl")), status)

    def play(self, reporter, *, status="completed", diagnostics=(), summary=None, **context):
        self.start(reporter, **context)
        if diagnostics:
            reporter.on_diagnostics(diagnostics)
        for event in self.events:
            reporter.on_trial_result(event)
        self.finish(reporter, status, **summary or {})


def _stimulus_summary(name, results):
    count, passed = len(results), sum(bool(result.passed) for result in results)
    trials = [
        {
            **result.model_dump(
                include={"item_id", "status", "passed", "duration_ms", "blame"}, by_alias=False
            ),
            "trial_index": index,
            "score": result.grade.score if result.grade else None,
            "metrics": result.trajectory.metrics,
        }
        for index, result in enumerate(results)
    ]
    score = {
        "aggregate_score": fmean(trial["score"] or 0 for trial in trials),
        "multi_trial": {
            "per_trial_pass_rate": passed / count,
            "pass_at_k": float(passed > 0),
            "pass_to_the_k": (passed / count) ** count,
            "k": count,
        },
        "unscored": False,
        "flaky": 0 < passed < count,
        "flakiness_percent": 100 * min(passed, count - passed) / count,
    }
    return {"stimulus_name": name, "multi_trial": {"trials": trials, "score": score}}
