"""The block of graders that is printed for each stimulus.

Scripts read it from its heading to the first blank line, and pass on exit 0 unless a row has a
cross. So each row is one line, and a trial that did not pass always gives some row a cross.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from trialrun_core import GraderResult, TrialResult
from trialrun_core.verdicts import result_of
from trialrun_reporting.findings import failed, grader_name
from trialrun_reporting.text import cut_middle, one_line, printable

_RULE = "  " + "─" * 41
_LONGEST_EVIDENCE = 4000


def mark(passed: bool) -> str:
    return "✔" if passed else "✘"


def _flat(text: str) -> str:
    """Spaces stay as they are, since they may be part of a pattern."""
    return printable(cut_middle(text, _LONGEST_EVIDENCE)).replace("\n", " ").strip()


def _row(passed: bool, name: str, text: str) -> str:
    return f"  {mark(passed)} {one_line(name)}  {_flat(text) or '(no evidence)'}"


def _graders(trial: TrialResult) -> tuple[GraderResult, ...]:
    return trial.grade.details if trial.grade else ()


def _own_problem(trial: TrialResult) -> tuple[str, str] | None:
    """A row's name and text, for what went wrong beside the graders."""
    result = result_of(trial)
    if result not in ("failed", "timed out", "errored"):
        return None
    name = f"trial-{result.replace(' ', '-')}"
    explained = any(map(failed, _graders(trial)))
    if trial.failure or (trial.error and trial.blame != "grader"):
        return name, trial.failure or trial.error or ""
    return None if explained else (name, trial.error or "The score is below the threshold.")


def _failures_within(result: GraderResult) -> Iterator[str]:
    for detail in filter(failed, result.details or ()):
        yield f"    ↳ {one_line(detail.name)}: {_flat(detail.evidence)}"


def of_one_trial(trial: TrialResult) -> list[str]:
    graders, problem = _graders(trial), _own_problem(trial)
    bad = sum(map(failed, graders))
    lines = [f"  Graders ({len(graders) - bad}/{len(graders)})", _RULE]
    for one in graders:
        lines.append(_row(not failed(one), grader_name(one), one.evidence))
        lines += _failures_within(one) if failed(one) else ()
    lines += [_row(False, *problem)] if problem else ()
    lines.append("")
    if bad:
        lines += [f"  {bad} grader(s) failed.", ""]
    elif graders and not problem:
        lines += ["  All graders passed.", ""]
    return lines


@dataclass
class Trials:
    """The counts of a stimulus that runs several times."""

    count: int = 0
    passed: int = 0
    _passes: Counter[tuple[int, str]] = field(default_factory=Counter)
    """By place and name, since two graders may share a name."""
    _grades: Counter[tuple[int, str]] = field(default_factory=Counter)
    _problems: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, trial: TrialResult) -> None:
        self.count += 1
        self.passed += result_of(trial) == "passed"
        for index, one in enumerate(_graders(trial)):
            self._grades[index, grader_name(one)] += 1
            self._passes[index, grader_name(one)] += not failed(one)
        if problem := _own_problem(trial):
            self._problems[problem] += 1

    def lines(self) -> list[str]:
        lines = [f"  {self.passed}/{self.count} trial(s) passed", ""] if self._grades else []
        lines += ["  Graders (trials passed per grader)", _RULE]
        for key, grades in sorted(self._grades.items()):
            passes = self._passes[key]
            lines.append(_row(passes == grades, key[1], f"{passes}/{grades}"))
        for (name, text), count in self._problems.items():
            lines.append(_row(False, name, f"in {count} of {self.count}: {text}"))
        return [*lines, ""]
