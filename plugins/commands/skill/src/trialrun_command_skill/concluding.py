"""Storing and showing what a run found."""

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from trialrun import open_run
from trialrun.designs import Conclusion
from trialrun_command_compare.reading import read_arms
from trialrun_command_skill import screen
from trialrun_command_skill.measuring import measure
from trialrun_command_skill.result import FILE, SkillResult
from trialrun_command_skill.settings import Settings
from trialrun_command_skill.subject import Subject
from trialrun_reporting.streams import write_text
from trialrun_reporting.text import diagnostic_text, one_line, savings_text, short_path, spend_text

_REPORT = "report.md"


def conclude(
    ending: Conclusion, subjects: Sequence[Subject], settings: Settings, *, require_pass: bool
) -> int:
    results = _results(ending, subjects, settings.against)
    values = [
        one.with_nulls() | {"passed": not (screen.problems(one) or one.errors)} for one in results
    ]
    (ending.run_dir / FILE).write_text(json.dumps({"version": 1, "skills": values}, indent=1))
    text = "\n\n".join(map(screen.text, results))
    _lead_report(ending.run_dir / _REPORT, text)

    lines = [
        f'warning: {one_line(one.skill.name)}: case "{one_line(name)}" was not run, '
        "since it has no check that both sides could pass"
        for one in subjects
        for _, name in one.unchecked
    ]
    if untested := [one.skill.name for one in subjects if not one.files and not settings.files]:
        lines.append(f"warning: these skills have no evals: {one_line(', '.join(untested), 400)}")
    write_text(sys.stderr, "".join(f"{line}\n" for line in lines))
    if settings.as_json:
        several = len(results) != 1 or sum(bool(one.files) for one in subjects) > 1
        write_text(sys.stdout, json.dumps(values if several else values[0], indent=2) + "\n")
    else:
        write_text(sys.stdout, f"{text}\n\n")
    write_text(sys.stderr if settings.as_json else sys.stdout, _footer(ending, results))
    failed = require_pass and any(map(screen.problems, results))
    return int(failed or any(one.errors for one in results))


def _results(
    ending: Conclusion, subjects: Sequence[Subject], against: str | None
) -> list[SkillResult]:
    run = open_run(ending.run_dir)
    arms = [source.arm for source in read_arms(ending.run_dir, (), by_model=False)]
    results = []
    for subject in subjects:
        own = (d for d in ending.diagnostics if d.scope and d.scope.eval_file_path in subject.files)
        if found := measure(subject, run, arms, against, list(map(diagnostic_text, own))):
            results.append(SkillResult.model_validate(ending.redact(found.with_nulls())))
    return results


def _lead_report(report: Path, text: str) -> None:
    """Indented, so that nothing in a query is read as Markdown."""
    if report.is_file():
        block = "\n".join(f"    {line}".rstrip() for line in text.splitlines())
        report.write_text(f"# Skill test\n\n{block}\n\n{report.read_text('utf-8')}", "utf-8")


def _footer(ending: Conclusion, results: Sequence[SkillResult]) -> str:
    folder, summary = shlex.quote(short_path(ending.run_dir)), ending.summary
    lines = [f"Spent: {spend_text(summary.spend)}"]
    lines += [f"Saved: {savings_text(summary.savings)}"] if summary.savings else []
    lines.append(f"Every trial: trialrun view --run {folder}")
    if ending.status == "completed" and any(one.errors for one in results):
        lines.append(f"To redo the errors: trialrun resume {folder} --errors")
    for result in results:
        if found := screen.problems(result):
            lines.append(f"{one_line(result.skill)} fails: {', and '.join(found)}.")
    return "".join(f"{line}\n" for line in lines)
