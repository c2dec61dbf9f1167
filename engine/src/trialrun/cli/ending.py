"""What a command says before and after a run, beside its reporters."""

import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

import typer

from trialrun.base.text import plural, printable
from trialrun.plan.model import Plan, Slot
from trialrun.plan.reuse import Reused, add_reuse

if TYPE_CHECKING:
    from trialrun.record.gate import GateResult
    from trialrun.run.folder import RunFolder
    from trialrun.run.result import RunResult

_UNRUN_SHOWN = 20
_RUN, _REUSED, _REGRADED = "to run", "reused", "to grade again"


def announce(folder: "RunFolder", show: Callable[[Path], None] = lambda path: None) -> None:
    """`show` is from `viewing`."""
    print(f"Run ID: {folder.manifest.run_id}", file=sys.stderr)
    show(folder.path)


def leave(result: "RunResult") -> NoReturn:
    summary, folder = result.summary, shlex.quote(str(result.run_dir))
    if result.status != "completed":
        from trialrun_reporting.verdict import stopped_text

        lines = [f"Stopped: {summary.stop_reason}."]
        if summary.unrun:
            lines.append(f"{plural(len(summary.unrun), 'trial')} did not run:")
            lines += [f"  {name}" for name in summary.unrun[:_UNRUN_SHOWN]]
            if (more := len(summary.unrun) - _UNRUN_SHOWN) > 0:
                lines.append(f"  and {more:,} more, which run.json lists")
        lines.append(f"The run is {stopped_text(summary)}.")
        lines.append(f"Finish it with: trialrun resume {folder}")
        print(printable("\n".join(lines)), file=sys.stderr)
    raise typer.Exit(result.exit_code)


def show_gate(found: "GateResult", run_dir: Path, format: str, stream: TextIO) -> None:
    from trialrun.commands.gate import wording
    from trialrun_reporting.text import short_path

    if format == "json":
        print(found.to_json().decode(), file=stream)
    elif format == "markdown":
        print(wording.markdown(found), end="", file=stream)
    else:
        print(file=sys.stderr, flush=True)  # It parts the verdict from the progress above.
        print(wording.text(found, short_path(run_dir)), file=stream, flush=True)


def show_plan(plan: Plan, notes: Sequence[str] = ()) -> NoReturn:
    """For `--dry-run`."""
    if plan.options.reuse:
        plan = add_reuse(plan)
    for diagnostic in plan.diagnostics:
        print(printable(plan.redactor.text(str(diagnostic))), file=sys.stderr)
    slots = [slot for slot in plan.slots if not slot.stimulus.skip_reason]
    lines, by_stimulus = [], defaultdict(list)
    for slot in slots:
        by_stimulus[id(slot.stimulus)].append(slot)
    for one in plan.evals:
        planned = one.planned
        variant = None if planned.variant == "main" else planned.variant
        about = ", ".join(filter(None, (variant, planned.executor_name, planned.model)))
        lines.append(f"{planned.eval_name} ({about}){': cannot run' if planned.failure else ''}")
        for stimulus in one.stimuli:
            own, skipped = by_stimulus[id(stimulus)], stimulus.skip_reason
            what = f"skipped: {skipped}" if skipped else _fates(plan, own)
            if stimulus.judge_calls:
                what += f", {plural(sum(slot.judge_calls for slot in own), 'judge call')}"
            if calls := sum(map(_user_calls, own)):
                what += f", up to {plural(calls, 'call')} to play the user"
            lines.append(f"  {stimulus.work.item.stimulus.name}: {what}")
    counts, judge_calls = Counter(map(_fate, slots)), sum(slot.judge_calls for slot in slots)
    reused = f", reuse {counts[_REUSED]:,}, grade {counts[_REGRADED]:,} again"
    lines.append(
        f"Would run {plural(counts[_RUN], 'trial')}{reused * bool(plan.options.reuse)} "
        f"and make {plural(judge_calls, 'judge call')}."
    )
    print(printable("\n".join([*lines, *notes])))
    raise typer.Exit(int(any(one.planned.failure for one in plan.evals)))


def _user_calls(slot: Slot) -> int:
    user = slot.stimulus.work.item.stimulus.user
    return user.max_turns if user and slot.stimulus.user_models and slot.source is None else 0


def _fate(slot: Slot) -> str:
    if not isinstance(slot.source, Reused):
        return _RUN
    return _REGRADED if slot.source.grade_again else _REUSED


def _fates(plan: Plan, slots: Sequence[Slot]) -> str:
    if not (slots and plan.reuse_notes is not None):
        return plural(len(slots), "trial")
    counts = Counter((_fate(slot), plan.reuse_notes.get(slot.id)) for slot in slots)
    return ", ".join(
        f"{plural(count, 'trial')} {fate}{f' ({why})' if why else ''}"
        for (fate, why), count in counts.items()
    )
