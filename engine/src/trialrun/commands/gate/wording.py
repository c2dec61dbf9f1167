"""A gate's result in words, the same for the terminal, a pull request and a test report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from trialrun.record.gate import BLOCKING, Count, GateResult, GateStimulus, GateTrial, Listed
from trialrun.record.manifest import GATE
from trialrun_core import Spend
from trialrun_core.verdicts import reaches
from trialrun_reporting.markup import escape, fenced
from trialrun_reporting.text import one_line, percent, plural, printable, score_text, spend_text

_MOST_BREAKS, _MOST_LINES, _MOST_NAMES, _LONGEST_LINE = 10, 20, 8, 600
_VERDICTS = {
    "passed": "Gate passed",
    "failed": "Gate failed",
    "error": "Gate has errors",
    "incomplete": "Gate incomplete",
}
_JUNIT_TAGS = {
    **dict.fromkeys(BLOCKING, "failure"),
    "error": "error",
    "unsettled": "error",
    "already-failing": "skipped",
}
_NEW = {
    "stimulus": "new",
    "prompt": "its prompt changed",
    "no-verdict": "the baseline has no verdict on it",
}


class _Section(NamedTuple):
    title: str
    lines: Sequence[str]
    command: str | None = None


def what_broke(found: GateResult) -> str:
    counts, overall = Counter(one.status for one in found.stimuli), found.overall
    said = {"broke": "{} broke", "missed": "{} with no baseline did not pass"}
    parts = [said[s].format(_stimuli(counts[s])) for s in BLOCKING if counts[s]]
    if overall and overall.dropped:
        parts.append(
            f"the pass rate fell from {percent(overall.baseline)} to {percent(overall.now)}"
        )
    return ", and ".join(parts)


def _stimuli(count: int) -> str:
    return plural(count, "stimulus", "stimuli")


def _name(one: GateStimulus) -> str:
    return f"{one.eval_name}{f' [{one.model}]' if one.model else ''} › {one.stimulus}"


def _share(count: Count) -> str:
    return f"{count.passed}/{count.trials}"


def _figures(one: GateStimulus) -> str:
    if one.new:
        parts = [_NEW[one.new], f"{_share(one.planned)} passed"]
        if one.score is not None and one.threshold is not None:
            parts.append(score_text(one.score, one.threshold))
            if one.status == "missed" and reaches(one.score, one.threshold):
                parts.append("but a required grader failed")
        return ", ".join(parts)
    then = f"{_share(one.baseline or Count())} on the baseline"
    if one.baseline_as_stored:
        then += f" under today's grading ({_share(one.baseline_as_stored)} as stored)"
    second = [f"{_share(one.confirming)} confirming"] if one.confirming else []
    return ", ".join([then, f"{_share(one.planned)} now", *second])


def _trial(word: str, trial: GateTrial, found: GateResult, home: str) -> Iterator[str]:
    theirs = found.baseline if trial.side == "baseline" else None
    folder = (
        f", in {PurePath(theirs.path if theirs else home, trial.folder)}" if trial.folder else ""
    )
    yield f"{word} trial #{trial.trial_index + 1}{' of the baseline' * bool(theirs)}{folder}"
    if trial.why:
        yield f"  why: {trial.why}"
    if trial.output:
        yield f"  it said: {trial.output}"


def _break(one: GateStimulus, found: GateResult, home: str) -> _Section:
    lines = [_figures(one)]
    if one.changed and not one.new:
        lines.append(f"Changed: {_some(one.changed)}")
    for word, trial in (("Failing", one.failing), ("Passing", one.passing)):
        lines += _trial(word, trial, found, home) if trial else ()
    label = {"broke": "Broke", "missed": "Did not pass"}.get(one.status, "Fell")
    return _Section(f"{label}: {_name(one)}", lines, one.reproduce)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)


def _listed(one: Listed) -> str:
    return f"{one.eval_name}: {one.what}{f': {_some(one.stimuli)}' * bool(one.stimuli)}"


def _totals(found: GateResult) -> Iterator[str]:
    saved = found.savings
    yield f"Spent: {spend_text(found.spend)}"
    if saved:
        usage = spend_text(Spend(total_tokens=saved.total_tokens, cost_usd=saved.cost_usd))
        again = f", {saved.regraded:,} of them graded again" * bool(saved.regraded)
        yield f"Saved: {usage}, by reusing {plural(saved.trials, 'trial')}{again}"
    else:
        yield "Saved: nothing, as no trial was reused"
    if found.stimuli:
        new = sum(one.new is not None for one in found.stimuli)
        same = sum(one.reused and not one.new for one in found.stimuli)
        compared = found.overall.stimuli if found.overall else 0
        second = sum(one.confirming.trials for one in found.stimuli if one.confirming)
        yield (
            f"Stimuli: {same:,} unchanged, {compared:,} compared, {new:,} held to the threshold; "
            f"{plural(second, 'confirming trial')}"
        )
    if overall := found.overall:
        yield (
            f"Pass rate of those compared: from {percent(overall.baseline)} to "
            f"{percent(overall.now)} (95% interval of the change: {overall.low * 100:+.0f} to "
            f"{overall.high * 100:+.0f} points)"
        )
    if baseline := found.baseline:
        yield f"Baseline: {baseline.path}"


def _sections(found: GateResult, home: str) -> Iterator[_Section]:
    shown = sorted(
        (s for s in found.stimuli if s.reproduce), key=lambda s: s.status not in BLOCKING
    )
    yield from (_break(one, found, home) for one in shown[:_MOST_BREAKS])

    def rows(stimuli: Sequence[GateStimulus], *statuses: str) -> list[str]:
        return [f"{_name(one)}: {_figures(one)}" for one in stimuli if one.status in statuses]

    rest = [one for one in found.stimuli if not one.reproduce]
    lists = {
        "More that blocks": rows(shown[_MOST_BREAKS:], *BLOCKING),
        "Errors": found.errors,
        "Looked worse, and not settled": rows(rest, "unsettled"),
        "Weakens the suite": [*map(_listed, found.weakened)],
        "Warnings": found.warnings,
        "Already failing on the baseline, which does not block": rows(rest, "already-failing"),
        "Looked worse, but within chance": rows(rest, "cleared"),
        "Passed with no baseline": rows([one for one in rest if one.new], "passed"),
        "On the baseline, and not run here": [*map(_listed, found.left_out)],
        "Totals": [*_totals(found)],
    }
    for title, lines in lists.items():
        more = len(lines) - _MOST_LINES
        if lines:
            yield _Section(
                title, [*lines[:_MOST_LINES], *[f"and {more:,} more in {GATE}"] * (more > 0)]
            )


def _headline(found: GateResult) -> str:
    note = " (there is no baseline yet, so this is eval's verdict)" * (found.baseline is None)
    weaker = "; it weakens the suite" * bool(found.weakened)
    return f"{_VERDICTS[found.verdict]}: {found.reason}{weaker}{note}"


def text(found: GateResult, home: str) -> str:
    """`home` is the run folder."""
    parts = [one_line(_headline(found), _LONGEST_LINE)]
    for title, lines, command in _sections(found, home):
        # A line that began with an agent's words could be taken for a command to a CI system.
        rows = [f"{_indent(line)}  - {one_line(line, _LONGEST_LINE)}" for line in lines]
        rows += [f"  - Reproduce: {printable(command)}"] if command else []
        parts.append("\n".join([one_line(title), *rows]))
    return "\n\n".join(parts) + f"\n  - Results: {one_line(home, 4096)}"


def markdown(found: GateResult) -> str:
    parts = [f"## {escape(_headline(found), _LONGEST_LINE)}\n\n"]
    for title, lines, command in _sections(found, ""):
        rows = (f"{_indent(line)}- {escape(line, _LONGEST_LINE)}\n" for line in lines)
        parts += [f"### {escape(title)}\n\n", *rows, "\n"]
        parts += ["Reproduce it with:\n\n", fenced(printable(command))] if command else []
    return "".join(parts)


def junit(found: GateResult) -> bytes:
    """A case for the verdict, and one for each stimulus. Only what blocks is a failure."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="gate")

    def case(group: str, name: str, tag: str | None, lines: Sequence[str]) -> None:
        own = SubElement(suite, "testcase", classname=one_line(group), name=one_line(name))
        said = [one_line(line, _LONGEST_LINE) for line in lines]
        if tag:
            SubElement(own, tag, message=said[0]).text = "\n".join(said)

    tag = {"passed": None, "failed": "failure"}.get(found.verdict, "error")
    case("gate", "verdict", tag, [_headline(found), *found.errors[:_MOST_LINES]])
    for one in found.stimuli:
        group = one.eval_name + f" [{one.model}]" * bool(one.model)
        case(group, one.stimulus, _JUNIT_TAGS.get(one.status), _break(one, found, "").lines)
    counts = Counter(child.tag for own in suite for child in own)
    for element in (root, suite):
        element.set("tests", str(len(suite)))
        for key, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(key, str(counts[tag]))
    data: bytes = tostring(root, "utf-8", xml_declaration=True)
    return data


def _indent(line: str) -> str:
    return "  " * line.startswith("  ")
