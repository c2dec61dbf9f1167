import io
import re
import sys

import pytest

from support.staged_run import HOSTILE, errored, failing, passing
from trialrun_core import Diagnostic, GraderResult, Location, Spend
from trialrun_reporter_console.reporter import ConsoleReporter


@pytest.fixture
def play(staged, capsys):
    def play(**options):
        staged.play(ConsoleReporter(), **options)
        return capsys.readouterr().out

    return play


def words(text, start):
    line = next(line for line in text.splitlines() if line.strip().startswith(start))
    return " ".join(line.split())


def test_a_failure_explains_itself(staged, play):
    location = Location(file=str(staged.folder / "demo.yaml"), line=12)
    (staged.run_dir / "workspace.patch").write_text("diff")
    trial = failing("tests fail", name="tests", wanted="exit 0", found="exit 1", location=location)
    staged.add({"fix": [{**trial, "trajectory": {"diff_path": "workspace.patch"}}]})
    assert (
        "FAIL  fix  1.2s\n"
        "      grader │ tests  demo.yaml:12\n"
        "         why │ tests fail\n"
        "      wanted │ exit 0\n"
        "       found │ exit 1\n"
        "  trajectory │ run/results.jsonl\n"
        "       patch │ run/workspace.patch\n"
    ) in play()


def test_errors_limits_and_failed_checks_are_shown(staged, play):
    checks = [GraderResult(name=n, passed=n == "fine", evidence="so") for n in ("fine", "tone")]
    staged.add(
        {
            "a": [errored("setup", "npm ci failed")],
            "b": [{**passing(), "passed": False, "failure": "max_turns reached"}],
            "c": [failing(details=checks)],
            "d": [{**failing("no judge", status="error"), "blame": "grader", "error": "no judge"}],
        }
    )
    out = play()
    assert "cause │ setup error\n         why │ npm ci failed" in out
    assert "cause │ limit reached\n         why │ max_turns reached" in out
    assert "check │ tone: so" in out and "fine" not in out
    assert "grader │ check (grader error)" in out and out.count("no judge") == 1


def test_identical_failures_are_explained_once(staged, play):
    staged.add({"a": [failing("same"), failing("same"), failing("other"), failing("same")]})
    out = play()
    assert (out.count("why │ same"), out.count("why │ other"), out.count("like #1")) == (1, 1, 2)


def test_timings_and_workspaces_do_not_make_a_failure_new(staged, play):
    def trial(folder, seconds):
        found = f"{folder}/t.py failed in {seconds}s"
        return {**failing(found=found), "trajectory": {"work_dir": folder}}

    staged.add({"a": [trial("/w/x", "0.01"), trial("/w/y", "12.5")]})
    out = play()
    assert out.count("found │") == 1 and "like #1" in out


def test_a_test_runners_assertion_survives_its_rules_and_long_lines(staged, play):
    lines = ["=" * 70, "word " * 200, *["frame"] * 9, "AssertionError: 3 != 4", *["-" * 70] * 4]
    staged.add({"a": [failing(found="\n".join(lines))]})
    out = play()
    assert "│ AssertionError: 3 != 4" in out and "[…]" not in out and "-" * 13 not in out


def test_errors_stand_beside_the_rate(staged, play):
    staged.add({"a": [passing()] * 3 + [errored("timeout"), errored("setup")]})
    out = play(config={"k": 2})
    assert words(out, "stimulus") == "stimulus passed rate 95% CI pass@2 pass^2 flaky errors"
    assert words(out, "! a") == "! a 3/4 75% 30–95% 100% 50% 25% 1 setup"


@pytest.mark.parametrize(
    ("stimuli", "options", "verdict"),
    [
        ({"a": [passing()] * 2}, {}, "PASSED  2 of 2 trials passed"),
        ({"a": [{}]}, {}, "PASSED  1 trial ran, but none was graded"),
        ({"a": [passing(), failing()]}, {}, "FAILED  demo: 1 of 2 trials failed"),
        ({"a": [passing(), errored()]}, {}, "FAILED  demo: 1 agent error"),
        ({"a": [passing(), errored("timeout")]}, {}, "FAILED  demo: 1 trial timed out"),
        (
            {"a": [passing(), errored("timeout")]},
            {"threshold": 0.5},
            "FAILED  demo: 1 trial timed out",
        ),
        (
            {"a": [passing(), failing()]},
            {"threshold": 0.5},
            "PASSED  1 of 2 trials passed; the score meets the threshold",
        ),
        (
            {"a": [passing(), failing()]},
            {"threshold": 0.6},
            "FAILED  demo: score 0.50 is below the threshold 0.60",
        ),
        ({}, {"error": "no such grader"}, "FAILED  demo: it could not be planned"),
        ({}, {"skipped": ["a"]}, "FAILED  every stimulus was skipped, so nothing was checked"),
        (
            {"a": [passing(), None]},
            {},
            "FAILED  incomplete, 1 of 2: the run stopped early; 1 trial not run",
        ),
    ],
)
def test_the_last_line_is_the_verdict(staged, play, stimuli, options, verdict):
    staged.add(stimuli, **options)
    assert play().splitlines()[-1] == verdict


def test_spend_plan_failures_and_skips_are_in_the_summary(staged, play):
    staged.add({"a": [passing()]}, skipped=["b"]).add({}, name="bad", error="no grader regx")
    out = play(summary={"spend": Spend(total_tokens=900, unpriced_models=("local",))})
    assert "900 tokens, cost unknown (no price for local)" in out and "$" not in out
    assert "plan error │ no grader regx" in out and "b skipped: unsupported" in out


@pytest.mark.parametrize(("evals", "stimuli", "runs"), [(1, 1, 3000), (1, 3000, 1), (500, 3, 2)])
def test_a_large_run_fits_a_few_screens_of_80_columns(staged, play, evals, stimuli, runs):
    def trial(number):
        return [passing(), failing(f"reason {chr(0x3B1 + number % 23)} " * 60), errored("timeout")][
            number % 3
        ]

    for index in range(evals):
        trials = {f"stimulus-{s}": [trial(s + r) for r in range(runs)] for s in range(stimuli)}
        staged.add(trials, name=f"e{index}")
    *lines, verdict = play().splitlines()
    assert len(lines) < 600 and max(map(len, lines)) <= 80
    assert verdict.startswith("FAILED")


def test_verbose_explains_every_failure(staged, play):
    staged.add({"a": [failing("x" * (n + 1)) for n in range(60)]})
    assert play().count("why │") == 3
    assert play(verbose=True).count("why │") == 60


def test_untrusted_text_cannot_act_on_the_terminal_or_on_ci(staged, capsys):
    staged.add({HOSTILE: [failing(HOSTILE, name=HOSTILE, found=HOSTILE), errored(error=HOSTILE)]})
    staged.add({}, name="bad", error=HOSTILE, skipped=[HOSTILE], model=HOSTILE)
    warning = Diagnostic(severity="warning", code="x", message=HOSTILE)
    staged.play(ConsoleReporter(), diagnostics=[warning])
    for text in capsys.readouterr():
        assert "[red]x[/]" in text
        assert not re.search(r"[\x00-\x09\x0b-\x1f]|##\[|^\s*::", text, re.MULTILINE)


def test_diagnostics_go_to_stderr_and_do_not_flood_it(staged, capsys):
    warnings = [Diagnostic(severity="warning", code="c", message=f"n{n}") for n in range(99)]
    errors = [Diagnostic(severity="error", code="c", message="fatal")]
    staged.add({"a": [passing()]}).play(ConsoleReporter(), diagnostics=warnings + errors)
    out, err = capsys.readouterr()
    assert "warning" not in out and "n9 [c]" in err and "fatal" in err
    assert len(err.splitlines()) == 12


def test_stdout_is_left_to_a_reporter_that_took_it(staged, capsys):
    staged.add({"a": [passing()]}).play(ConsoleReporter(), stdout_taken=True)
    out, err = capsys.readouterr()
    assert out == "" and "PASSED" in err


def test_an_abort_prints_no_summary(staged, play):
    staged.add({"a": [passing(), None]})
    assert play(status="cancelled").splitlines()[-1].startswith("PASS  a #1")


def test_replayed_trials_are_counted_and_not_printed(staged, play):
    staged.add({"a": [{**failing(), "replayed": True}, passing()]})
    out = play(resumed=True)
    assert "a #1" not in out and "1 passed, 1 failed (1 from before the resume)" in out


def test_an_ascii_stream_is_no_error(staged, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    staged.add({"日本": [failing()]}).play(ConsoleReporter())
    assert sys.stdout.buffer.getvalue().endswith(b"1 of 1 trial failed\n")
