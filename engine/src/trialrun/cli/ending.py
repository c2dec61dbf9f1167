"""What a command says before and after a run, beside its reporters."""

import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

import typer

from trialrun.base.text import plural, printable
from trialrun.plan.model import Plan

if TYPE_CHECKING:
    from trialrun.run.folder import RunFolder
    from trialrun.run.result import RunResult

_UNRUN_SHOWN = 20


def announce(folder: "RunFolder") -> None:
    print(f"Run ID: {folder.manifest.run_id}", file=sys.stderr)


def leave(result: "RunResult") -> NoReturn:
    summary, folder = result.summary, shlex.quote(str(result.run_dir))
    if result.status != "completed":
        lines = [f"Stopped: {summary.stop_reason}."]
        if summary.unrun:
            lines.append(f"{plural(len(summary.unrun), 'trial')} did not run:")
            lines += [f"  {name}" for name in summary.unrun[:_UNRUN_SHOWN]]
            if (more := len(summary.unrun) - _UNRUN_SHOWN) > 0:
                lines.append(f"  and {more:,} more, which run.json lists")
        lines.append(f"Finish it with: trialrun resume {folder}")
        print(printable("\n".join(lines)), file=sys.stderr)
    raise typer.Exit(result.exit_code)


def show_plan(plan: Plan, notes: Sequence[str] = ()) -> NoReturn:
    """For `--dry-run`."""
    for diagnostic in plan.diagnostics:
        print(printable(plan.redactor.text(str(diagnostic))), file=sys.stderr)
    counts = Counter(id(slot.stimulus) for slot in plan.slots)
    lines, trials, judge_calls = [], 0, 0
    for one in plan.evals:
        planned = one.planned
        variant = None if planned.variant == "main" else planned.variant
        about = ", ".join(filter(None, (variant, planned.executor_name, planned.model)))
        lines.append(f"{planned.eval_name} ({about}){': cannot run' if planned.failure else ''}")
        for stimulus in one.stimuli:
            item = stimulus.work.item
            count = 0 if stimulus.skip_reason else counts[id(stimulus)]
            trials, judge_calls = trials + count, judge_calls + count * stimulus.judge_calls
            what = (
                f"skipped: {stimulus.skip_reason}"
                if stimulus.skip_reason
                else plural(count, "trial")
            )
            judged = f", {plural(count * stimulus.judge_calls, 'judge call')}" * bool(
                stimulus.judge_calls
            )
            lines.append(f"  {item.stimulus.name}: {what}{judged}")
    lines.append(
        f"Would run {plural(trials, 'trial')} and make {plural(judge_calls, 'judge call')}."
    )
    print(printable("\n".join([*lines, *notes])))
    raise typer.Exit(int(any(one.planned.failure for one in plan.evals)))
