"""Whether an eval or a run passed, and why not."""

from typing import NamedTuple

from trialrun_core import EvalSummary, RunStatus, RunSummary
from trialrun_core.verdicts import reaches
from trialrun_reporting.tally import Tally
from trialrun_reporting.text import (
    errors_text,
    one_line,
    plural,
    progress_text,
    scope_name,
    score_text,
)


class Verdict(NamedTuple):
    passed: bool
    reason: str


def _success(tally: Tally) -> str:
    ungraded = tally.counts["ungraded"]
    if tally.judged:
        rest = f", {ungraded:,} not graded" if ungraded else ""
        return f"{tally.passed:,} of {plural(tally.judged, 'trial')} passed{rest}"
    return f"{plural(ungraded, 'trial')} ran, but none was graded" if ungraded else "nothing ran"


def eval_verdict(summary: EvalSummary) -> Verdict:
    if summary.error is not None:
        return Verdict(False, "it could not be planned")
    tally = Tally.of_evals([summary])
    score, threshold = summary.overall_score, summary.threshold
    scored = score_text(score, threshold) if score is not None else ""
    if summary.passed and not summary.trials_unrun:
        if summary.stimuli_skipped and not summary.stimuli_run:
            return Verdict(True, "every stimulus was skipped")
        return Verdict(True, scored or _success(tally))

    failed, timed_out = tally.figures.failed, tally.figures.timed_out
    # Like an error, a timeout fails the eval whatever its score.
    late = f"{plural(timed_out, 'trial')} timed out" if timed_out else ""
    reasons = [late, errors_text(tally.errors)]
    if summary.trials_unrun:
        reasons.append(f"{plural(summary.trials_unrun, 'trial')} not run")
    elif not tally.judged and not tally.errors:
        skipped = summary.stimuli_skipped and not summary.stimuli_run
        reasons.append("every stimulus was skipped" if skipped else "nothing was scored")
    elif score is not None and threshold is not None and not reaches(score, threshold):
        reasons.insert(0, scored.replace(", threshold", " is below the threshold"))
    elif failed and scored and not (tally.errors or timed_out):
        reasons.append(f"a required grader or a limit failed ({scored})")
    elif failed > timed_out and not scored:
        reasons.insert(0, f"{failed:,} of {plural(tally.judged, 'trial')} failed")
    return Verdict(False, "; ".join(filter(None, reasons)) or scored or str(tally))


def stopped_text(summary: RunSummary) -> str:
    """`incomplete, 3 of 8`."""
    recorded = Tally.of_evals(summary.evals).counts.total()
    return progress_text("incomplete", recorded, recorded + len(summary.unrun))


def run_verdict(summary: RunSummary, status: RunStatus) -> Verdict:
    if status != "completed" or summary.unrun:
        how = "was cancelled" if status == "cancelled" else "stopped early"
        why = one_line(summary.stop_reason or f"the run {how}", 400)
        left = f"; {plural(len(summary.unrun), 'trial')} not run" if summary.unrun else ""
        return Verdict(False, f"{stopped_text(summary)}: {why}{left}")
    evals = summary.evals
    if evals and all(one.stimuli_skipped and not one.stimuli_run for one in evals):
        return Verdict(False, "every stimulus was skipped, so nothing was checked")
    failed = [one for one in evals if not one.passed]
    if len(failed) == 1:
        return Verdict(False, f"{scope_name(failed[0])}: {eval_verdict(failed[0]).reason}")
    if failed:
        names = one_line(", ".join(map(scope_name, failed[:20])), 40)
        return Verdict(False, f"{len(failed):,} of {len(evals):,} evals failed: {names}")
    tally = Tally.of_evals(evals)
    if not summary.passed:
        return Verdict(False, one_line(summary.stop_reason or str(tally) or "nothing ran"))
    met = "; the score meets the threshold" if tally.counts["failed"] else ""
    return Verdict(True, _success(tally) + met)
