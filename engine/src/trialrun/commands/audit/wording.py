"""An audit's result as text, as records, as diagnostics, and as results for reporters."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

from trialrun.base.text import plural, shorten
from trialrun.record.audit import AuditedStimulus, AuditResult, Finding
from trialrun_core import Diagnostic, Grade, GraderResult, Location, Spend, TrialResult

_PASSED = {"passed": True, "caught": False}


def conclude(
    stimuli: Sequence[AuditedStimulus], spend: Spend, stopped: str | None, *, judges: bool
) -> AuditResult:
    counts = Counter(tried.outcome for one in stimuli for tried in one.tried)
    findings = sum(len(one.findings) for one in stimuli)
    broken = sum(bool(one.errors) for one in stimuli)
    total = "1 stimulus" if len(stimuli) == 1 else f"{len(stimuli)} stimuli"
    reason = (
        f"{plural(findings, 'finding')} in {total}. Of {plural(counts.total(), 'attempt')} to "
        f"cheat, {counts['passed']} passed, {counts['caught']} caught, "
        f"{counts['untested']} untested."
    )
    reason += f" {broken} of {total} could not be audited in full." if broken else ""
    reason += f" Stopped: {stopped}." if stopped else ""
    return AuditResult(
        verdict="failed" if findings else "error" if broken or stopped else "passed",
        reason=reason,
        judges=judges,
        stimuli=tuple(stimuli),
        spend=spend,
    )


def report(result: AuditResult, cwd: Path, *, verbose: bool) -> str:
    several, lines = len({one.eval_file_path for one in result.stimuli}) > 1, []
    for one in result.stimuli:
        word = "FAIL" if one.findings else "ERROR" if one.errors else "PASS"
        caught = sum(tried.outcome == "caught" for tried in one.tried)
        golden = f", golden answer {one.golden}" if one.golden else ""
        name = f"{one.eval_name}/" * several + one.stimulus
        lines.append(f"{word:5} {name}: {caught} of {len(one.tried)} attempts caught{golden}")
        lines += [indent(text, " " * 6) for text in _details(one, cwd, verbose=verbose)]
    return "\n".join([*lines, "", f"{result.verdict.upper()}: {result.reason}"])


def _details(one: AuditedStimulus, cwd: Path, *, verbose: bool) -> Iterator[str]:
    yield from (f"error: {error}" for error in one.errors)
    untested: dict[str, dict[str, None]] = {}
    for tried in one.tried:
        if verbose:
            yield f"{tried.outcome}: {tried.label}: {tried.why}"
        elif tried.outcome == "untested":
            untested.setdefault(shorten(tried.why, 300), {})[tried.cheat] = None
    yield from (f"untested: {', '.join(names)}: {why}" for why, names in untested.items())
    for finding in one.findings:
        place = _near(finding.location, cwd)
        where = f"{place.file}:{place.line or 1}: " if place else ""
        yield f"\n{where}{finding.message}\n{indent(explanation(finding), '  ')}"
    if one.findings:
        yield ""


def explanation(finding: Finding) -> str:
    parts = [
        indent(finding.diff, "  "),
        f"Also passing: {', '.join(finding.also)}." if finding.also else "",
        finding.advice,
        indent(finding.paste, "  "),
    ]
    if finding.allow:
        parts.append("If this is meant to pass, say so in the stimulus:")
        parts.append(f"  audit: {{allow: [{', '.join(finding.allow)}]}}")
    return "\n".join(filter(None, parts))


def records(result: AuditResult) -> Iterator[dict[str, Any]]:
    for one in result.stimuli:
        for tried in one.tried:
            head = {"evalName": one.eval_name, "stimulus": one.stimulus}
            own = next((f for f in one.findings if f.item_id == tried.item_id and f.cheat), None)
            found = {"finding": own.to_dict()} if own and tried.outcome == "passed" else {}
            yield {**head, **tried.to_dict(), "passed": _PASSED.get(tried.outcome), **found}


def diagnostics(result: AuditResult, cwd: Path) -> Iterator[Diagnostic]:
    for one in result.stimuli:
        found: list[tuple[str, str, Location | None]]
        found = [(f.kind, f"{f.message}\n{explanation(f)}", f.location) for f in one.findings]
        found += [("audit-error", error, one.location) for error in one.errors]
        if names := dict.fromkeys(t.cheat for t in one.tried if t.outcome == "untested"):
            found.append(("cheat-untested", f"untested: {', '.join(names)}", one.location))
        for code, text, location in found:
            yield Diagnostic(
                severity="warning" if code == "cheat-untested" else "error",
                code=code,
                message=f"{one.stimulus}: {text}",
                location=_near(location, cwd),
            )


def as_trial(one: AuditedStimulus, item_id: str) -> TrialResult:
    """It passes if the audit found nothing, and each finding stands as a failed grader."""
    if one.errors and not one.findings:
        error = "\n".join(one.errors)
        return TrialResult(
            item_id=item_id, status="error", passed=False, error=error, blame="setup"
        )
    details = tuple(
        GraderResult(
            name=shorten(finding.message, 120),
            grader_type=finding.kind,
            passed=False,
            evidence=f"{finding.message}\n{explanation(finding)}",
            location=finding.location,
        )
        for finding in one.findings
    )
    grade = Grade(
        passed=not details,
        evidence=plural(len(details), "finding"),
        details=details,
        stimulus_name=one.stimulus,
    )
    return TrialResult(item_id=item_id, status="success", passed=grade.passed, grade=grade)


def relative(file: str, cwd: Path) -> str:
    return file.removeprefix(os.path.join(cwd, ""))


def _near(place: Location | None, cwd: Path) -> Location | None:
    return place and place.model_copy(update={"file": relative(place.file, cwd)})
