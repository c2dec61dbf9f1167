"""One comparison, from folders to an exit code."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trialrun.judging import Judge
from trialrun_command_compare import selection
from trialrun_command_compare.pairs import Pair, judge_finds_it_worse, judge_text, pairs_of
from trialrun_command_compare.reading import Source
from trialrun_command_compare.record import comparison_record
from trialrun_core import Spend, TrialrunError
from trialrun_report_compare import wording
from trialrun_report_compare.comparison import Comparison
from trialrun_reporting.text import one_line, plural, spend_text
from trialrun_stats import MIN_EFFECT

_Results = Sequence[tuple[Comparison, list[Pair]]]


@dataclass(frozen=True, kw_only=True)
class Options:
    folder: str | None = None
    runs: Sequence[str] = ()
    """The baseline, then each treatment."""
    baseline_variant: str | None = None
    only: Sequence[str] = ()
    any_eval: bool = False
    min_effect: float = MIN_EFFECT
    fail_on_regression: bool = False
    output: Path | None = None
    verbose: bool = False
    judge: Judge | None = None
    workers: int = 5


def _check_output(path: Path, sources: Sequence[Source]) -> None:
    """Before the judge is paid."""
    inputs = {source.path.resolve() for source in sources}
    if path.is_file() and (path.name in ("results.jsonl", "run.json") or path.resolve() in inputs):
        raise TrialrunError(f"--output: {path} is a run's record; choose another file")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise TrialrunError(f"--output: cannot write {path}; name a file in a writable folder")


def _judge(options: Options, sources: Sequence[Source], results: _Results) -> tuple[str, bool]:
    """The judge's model, and whether it was interrupted."""
    from trialrun_command_compare.judging import Judging

    assert options.judge
    judging, interrupted = Judging(options.judge, options.workers), False
    work = [(source.path, pairs) for source, (_, pairs) in zip(sources[1:], results, strict=True)]
    count = plural(sum(len(pairs) for _, pairs in work), "pair")
    print(f"\nJudging {count}, each in both orders…", flush=True)
    try:
        judging.rate(sources[0].path, work)
    except KeyboardInterrupt:
        interrupted = True
    for result in results:
        print(judge_text(*result, verbose=options.verbose))
    usage = options.judge.usage
    spent = Spend(total_tokens=usage.total_tokens, cost_usd=usage.cost_usd)
    print(f"Judging: {spend_text(spent)}")
    return judging.model or "default", interrupted


def _problems(options: Options, comparison: Comparison, pairs: Sequence[Pair]) -> list[str]:
    name, verdict = comparison.treatment.name, comparison.decision.verdict
    if not comparison.overlaps:
        return [
            f"{name} shares no stimulus with {comparison.baseline.name}; "
            "trials pair by the names of their eval and stimulus"
            + ("" if options.any_eval else ", or with --any-eval by the stimulus alone")
        ]
    found = []
    if options.judge and not pairs and not all(task.all_reused for task in comparison.tasks):
        found.append(f"the judge has no pair to rate for {name}: no trial has a partner")
    if options.judge and (failed := [pair for pair in pairs if pair.judgement is None]):
        count = f"{len(failed):,} of {plural(len(pairs), 'pair')}"
        found.append(f"the judge did not rate {count} for {name}: {failed[0].failure}")
    if options.fail_on_regression and verdict in ("worse", "incomplete"):
        found.append(f"--fail-on-regression: the verdict on {name} is {verdict}")
    if options.fail_on_regression and options.judge and judge_finds_it_worse(comparison, pairs):
        found.append(f"--fail-on-regression: the judge finds {name} worse")
    return found


def run(options: Options) -> int:
    if options.folder:
        sources = selection.from_experiment(options.folder, options.baseline_variant, options.only)
    else:
        sources = selection.from_runs(options.runs, options.only)
    if options.only and not any(source.arm.trials for source in sources):
        raise TrialrunError(f"--stimulus: no stimulus matches {', '.join(options.only)}")
    if options.output:
        _check_output(options.output, sources)

    baseline, *others = (source.arm for source in sources)
    if options.any_eval:
        others = [selection.named_like(arm, baseline) for arm in others]
    comparisons = [
        Comparison(baseline, arm, treatments=len(others), min_effect=options.min_effect)
        for arm in others
    ]
    results = [(one, pairs_of(one, judged=bool(options.judge))) for one in comparisons]
    print("\n\n".join(wording.text(one, verbose=options.verbose) for one in comparisons))
    model, interrupted = _judge(options, sources, results) if options.judge else (None, False)
    if options.output:
        records = (comparison_record(*result, model) for result in results)
        options.output.write_text("".join(json.dumps(one) + "\n" for one in records))

    problems = [problem for result in results for problem in _problems(options, *result)]
    sys.stdout.flush()
    for problem in problems:
        print(f"error: {one_line(problem, 1000)}", file=sys.stderr)
    return 130 if interrupted else int(bool(problems))
