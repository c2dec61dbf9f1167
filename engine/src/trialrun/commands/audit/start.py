"""Running an audit: survey the workspaces, play the cheats, and record the verdicts."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trialrun.base.text import printable
from trialrun.base.version import VERSION
from trialrun.commands.audit import wording
from trialrun.commands.audit.cheats import Cheats
from trialrun.commands.audit.findings import Reading
from trialrun.commands.audit.subjects import Subject, subjects_of
from trialrun.commands.audit.surveying import survey
from trialrun.inputs.plugins.formatting import format_findings
from trialrun.inputs.plugins.loading import load_listed
from trialrun.plan.model import Plan, Slot, cheapest_first
from trialrun.plan.options import EvalOptions
from trialrun.plan.reporters import ChosenReporter, choose_reporters
from trialrun.plan.without_agent import plan_without_agent
from trialrun.record import open_run
from trialrun.record.audit import AuditResult
from trialrun.record.errors import writing
from trialrun.record.manifest import AUDIT, AUDIT_RESULTS, AUDIT_TRIALS
from trialrun.record.writer import new_run_dir, replace_file
from trialrun.run.reporting.output import write_line
from trialrun.run.start import start_run
from trialrun_core import TrialrunError
from trialrun_core.lint import LintContext
from trialrun_core.loader import kinds

DEFAULT_JUDGE_TOKENS = 1_000_000
_TEXT, _JSONL = "text", "jsonl"


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    judges: bool = False
    repeat: int = 3
    cheat: Sequence[str] = ()
    cheat_plugin: Sequence[str] = ()
    output: str = _TEXT


class _StdoutTaken:
    """A reporter that makes the others write to stderr."""

    writes_stdout = True

    def on_trial_result(self, event: object) -> None: ...

    def on_run_complete(self, summary: object, artifacts: object, status: object) -> None: ...


def run_audit(given: EvalOptions, options: AuditOptions, cwd: Path, *, owns_process: bool) -> int:
    """Returns the exit code."""
    plan, base = _plan(given, options, cwd)
    plugins, formatter = plan.configurer.plugins, None
    if options.output not in (_TEXT, _JSONL):
        load_listed(plugins, plan.project, {kinds.LINT_REPORTER: ()}, base)
        if options.output not in (names := plugins.names(kinds.LINT_REPORTER)):
            known = ", ".join(sorted({_TEXT, _JSONL, *names}))
            raise TrialrunError(f'--output: must be one of {known}, but is "{options.output}"')
        formatter = plugins.get(kinds.LINT_REPORTER, options.output)
    reporters = choose_reporters(plugins, plan.project, given, base, ())
    if options.output != _TEXT:
        reporters.append(ChosenReporter("audit", _StdoutTaken(), {}))
    cheats, subjects = Cheats(plan, options.cheat_plugin, options.cheat, base), subjects_of(plan)
    if not subjects:
        raise TrialrunError("no stimulus matches the filter; check --stimulus")
    for warning in (*plan.diagnostics, *(w for one in subjects for w in cheats.misspelled(one))):
        print(printable(plan.redactor.text(str(warning))), file=sys.stderr)

    with tempfile.TemporaryDirectory(prefix="trialrun-audit-") as scratch:
        ending = survey(plan, subjects, Path(scratch), owns_process=owns_process)
    if ending.status != "completed":
        print(f"Stopped: {ending.summary.stop_reason}.", file=sys.stderr)
        return ending.exit_code

    slots = [slot for one in subjects for slot in _slots(one, cheats, options.repeat)]
    with writing(plan.output_root):
        folder = new_run_dir(plan.output_root)
    trials = replace(plan, slots=tuple(cheapest_first(slots)), kind=AUDIT_TRIALS)
    ran = start_run(trials, cwd, owns_process=owns_process, run_dir=folder / AUDIT_TRIALS)
    recorded = {str(slot.item_id): slot for slot in open_run(ran.run_dir).recorded}
    stimuli = [Reading(one, cheats, recorded, ran.run_dir).result() for one in subjects]
    result = plan.redactor.model(
        wording.conclude(stimuli, ran.summary.spend, ran.summary.stop_reason, judges=options.judges)
    )
    replace_file(folder / AUDIT, result.to_json())
    _print(result, options.output, formatter, cwd, verbose=given.verbose)

    # Reporters and pages get one trial for each stimulus, which passes if nothing was found.
    verdicts = tuple(
        one.slot(0, wording.as_trial(found, one.slot(0, None).id))
        for one, found in zip(subjects, result.stimuli, strict=True)
    )
    told = replace(plan, slots=verdicts, backend=None, reporters=tuple(reporters), in_order=True)
    start_run(told, cwd, owns_process=owns_process, run_dir=folder)
    print(f"Results: {folder}", file=sys.stderr)
    return ran.exit_code if ran.status == "cancelled" else int(result.verdict != "passed")


def _plan(given: EvalOptions, options: AuditOptions, cwd: Path) -> tuple[Plan, Path]:
    changes: dict[str, Any] = {"runs": 1, "output_dir": None}
    if options.judges and not (given.max_cost or given.max_total_tokens):
        changes["max_total_tokens"] = DEFAULT_JUDGE_TOKENS
    planned = given.model_copy(update=changes)
    plan, base = plan_without_agent(planned, cwd, asks_judges=options.judges)
    root = given.output_dir or cwd / AUDIT_RESULTS
    for agents in plan.project.results_dirs(cwd):
        if root.resolve().is_relative_to(agents.resolve()):
            raise TrialrunError(f"{agents} holds the agents' runs; give another --output-dir")
    evals = []
    for one in (one for one in plan.evals if one.stimuli):
        stimuli = []
        for each in one.stimuli:
            never = each.work.never_staged | {str(root), str(root.resolve())}
            stimuli.append(each._replace(work=each.work.model_copy(update={"never_staged": never})))
        # Each stimulus must hold, so that one cannot make up for another.
        alone = one.planned.model_copy(update={"threshold": None})
        evals.append(replace(one, planned=alone, stimuli=tuple(stimuli)))
    return replace(
        plan, kind="audit", evals=tuple(evals), backend=plan.backend_here, output_root=root
    ), base


def _slots(subject: Subject, cheats: Cheats, repeat: int) -> list[Slot]:
    slots: list[Slot] = []
    for _ in range(repeat if subject.golden and subject.seen else 0):
        slots.append(subject.slot(len(slots), subject.golden, golden=True))
        subject.golden_ids.append(slots[-1].id)
    # With no grader to answer, any part of the golden answer would pass.
    is_graded = subject.golden and not all(one and one.passed for one in subject.golden.standing)
    for name, attempt in cheats.attempts(subject):
        if attempt.golden_part is None or is_graded:
            slots.append(subject.slot(len(slots), subject.played(attempt), cheat=name))
            subject.attempts[slots[-1].id] = name, attempt
    return slots


def _print(result: AuditResult, output: str, formatter: Any, cwd: Path, *, verbose: bool) -> None:
    if output == _JSONL:
        for record in wording.records(result):
            write_line(to_json(record) + b"\n")
    elif formatter:
        files = (wording.relative(one.eval_file_path, cwd) for one in result.stimuli)
        ctx = LintContext(
            diagnostics=tuple(wording.diagnostics(result, cwd)),
            specs=tuple(dict.fromkeys(files)),
            skills=(),
            passed=result.verdict == "passed",
            strict=False,
            verbose=verbose,
            cwd=cwd,
            version=VERSION,
        )
        print(format_findings(formatter, ctx), flush=True)
    text = printable(wording.report(result, cwd, verbose=verbose))
    print(text, file=sys.stdout if output == _TEXT else sys.stderr, flush=True)
