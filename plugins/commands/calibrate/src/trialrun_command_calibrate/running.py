"""The two things that the command does: write a sample to label, and measure the judge."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from trialrun.record import StoredRun, find_runs, open_run
from trialrun_command_calibrate import figures, sampling, screen
from trialrun_command_calibrate.figures import Calibration, Figures, Verdicts
from trialrun_command_calibrate.judging import Rounds, judge_again
from trialrun_command_calibrate.sheet import Labels, read_labels, to_csv
from trialrun_command_calibrate.verdicts import Grades
from trialrun_core import TrialrunError
from trialrun_core.verdicts import reaches
from trialrun_reporting.streams import flushed, write_text
from trialrun_reporting.text import one_line, plural, printable

_SIDES = {True: "passed", False: "failed"}


def sample(run_dir: Path, grader: str | None, size: int, seed: int, file: Path | None) -> None:
    if file and file.exists():
        raise TrialrunError(f"{file} exists, and may hold labels; give --labels a new name")
    run, grades = _open(run_dir)
    chosen = sampling.choose(grades.verdicts(grades.choose(grader)), size, seed)
    if not chosen:
        raise TrialrunError("the judge gave no verdict in this run; try `trialrun grade`")
    folder = file.with_name(f"{file.stem}-trials") if file else Path("labels-trials")
    folder.mkdir(parents=True, exist_ok=True)
    text = to_csv([sampling.row_for(run, grades.slots[trial], folder) for trial in chosen])
    if file:
        with file.open("x", encoding="utf-8-sig", newline="") as stream:  # Excel needs the BOM.
            stream.write(text)
    else:
        _print(text)
    command = ["trialrun", "calibrate", "--run-dir", str(run_dir), "--labels", str(file or "FILE")]
    _note(
        f"Wrote {plural(len(chosen), 'trial')} to {file or 'stdout'}, and a page for each in "
        f"{folder}.\nPut pass or fail in the column `label`, and then run:\n  "
        + shlex.join(command + (["--grader", grader] if grader else []))
    )


def measure(
    run_dir: Path,
    grader: str | None,
    file: Path,
    count: int,
    flags: Mapping[str, Any],
    min_kappa: float | None,
    as_json: bool,
) -> int:
    """`count` is how many times to judge again. Returns the exit code."""
    run, grades = _open(run_dir)
    # A judge that is new in the spec is measured beside the run's own, if that is clear.
    is_new = bool(count) and not (grades.has(grader) if grader else grades.graders)
    name = grades.choose(grader) if not is_new else None
    if is_new and len(grades.judges) == 1:
        name = grades.judges[0]
    stored = grades.verdicts(name) if name else {}

    labels = read_labels(file, grades.slots)
    warnings = [*(f"{one}; it is left out" for one in labels.problems), *_gaps(labels, stored)]
    if not count:
        warnings += _without_verdict(labels, stored)
    for warning in warnings:
        _note(f"warning: {warning}")
    if not labels.by_trial:
        raise TrialrunError(f"{file} labels no trial of this run; put pass or fail under `label`")

    rounds, failures = Rounds([stored]), []
    if count:
        # A trial whose agent did not finish has nothing to judge, so it cannot fail the command.
        slots = [grades.slots[trial] for trial in labels.by_trial if trial in grades.finished]
        for trial in sorted(labels.by_trial.keys() - grades.finished):
            warnings.append(f"{trial} did not finish; it is left out")
            _note(f"warning: {warnings[-1]}")
            del labels.by_trial[trial]
        if not slots:
            raise TrialrunError("no labelled trial has work to judge")
        # The spec's judge may have been renamed, or changed to a panel.
        which = grader or (None if grades.judges else name)
        rounds = judge_again(run, slots, which, count, flags)
        failures += _unfinished(rounds, labels)
    found = figures.measure(rounds.verdicts[0], labels, stored)
    if found is None:
        lines = ["the judge gave no verdict on any labelled trial", *failures]
        raise TrialrunError("\n".join(lines))
    failures += _gate(found, min_kappa)

    result = Calibration(
        **dict(found),
        grader=grader or name or "judge",
        before=figures.measure(stored, labels, stored) if count else None,
        repeats=figures.repeats(rounds.verdicts, labels, stored),
        spend=rounds.spend,
        run_dirs=tuple(map(str, rounds.folders)),
        warnings=tuple(warnings),
        failures=tuple(failures),
    )
    if as_json:
        _print(result.model_dump_json(by_alias=True, indent=2, ensure_ascii=True) + "\n")
    else:
        _print("".join(f"{line}\n" for line in screen.lines(result)))
    for failure in failures:
        _note(f"FAILED: {failure}")
    return int(bool(failures))


def _open(run_dir: Path) -> tuple[StoredRun, Grades]:
    if (runs := find_runs(run_dir, depth=1)) and runs != [run_dir]:
        raise TrialrunError(f"--run-dir takes one run, such as the latest there: {runs[-1]}")
    run = open_run(run_dir)
    for line in run.damaged_lines:
        _note(f"warning: {line}")
    grades = Grades(run)
    if not grades.slots:
        raise TrialrunError(f"{run_dir} has no trial with an itemId, so none can be labelled")
    return run, grades


def _gaps(labels: Labels, stored: Verdicts) -> Iterator[str]:
    if labels.blank and labels.by_trial:
        yield f"{plural(labels.blank, 'row has', 'rows have')} no label yet"
    seen = {stored[trial].passed for trial in labels.by_trial if trial in stored}
    for side, word in _SIDES.items():
        if seen and side not in seen and any(one.passed is side for one in stored.values()):
            yield f"no trial that the judge {word} is labelled, so the figures say nothing of those"


def _without_verdict(labels: Labels, verdicts: Verdicts) -> Iterator[str]:
    for trial in labels.by_trial:
        verdict = verdicts.get(trial)
        if verdict is None or verdict.passed is None:
            why = one_line(verdict.reason, 400) if verdict else "the spec lacks its stimulus"
            yield f"{trial} has no verdict, and is left out: {why}"


def _unfinished(rounds: Rounds, labels: Labels) -> list[str]:
    whole = rounds.verdicts[: -1 if rounds.stop_reason else None]
    found = dict.fromkeys(line for one in whole for line in _without_verdict(labels, one))
    return [*found, *([f"judging stopped, as {rounds.stop_reason}"] if rounds.stop_reason else [])]


def _gate(found: Figures, least: float | None) -> Iterator[str]:
    if least is None:
        return
    if found.kappa is None:
        yield "there is no kappa for --min-kappa to check; label both passes and failures"
    elif not reaches(found.kappa, least):
        yield f"kappa is {found.kappa:.4f}, and --min-kappa is {least:g}"


def _print(text: str) -> None:
    with flushed(sys.stdout):
        write_text(sys.stdout, text)


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)
