import pytest

from support.staged_run import HOSTILE, errored, failing, passing
from trialrun_core import Diagnostic, Location
from trialrun_reporter_github import GithubReporter

LIMIT = 1024 * 1024


@pytest.fixture
def summary_file(staged, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(staged.folder))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(staged.folder / "summary.md"))
    return staged.folder / "summary.md"


@pytest.fixture
def play(staged, summary_file, capsys):
    def play(**options):
        staged.play(GithubReporter(), **options)
        return capsys.readouterr().out.splitlines()

    return play


def test_a_failing_line_gets_one_escaped_annotation(staged, play, monkeypatch):
    (staged.folder / "sub").mkdir()
    monkeypatch.chdir("sub")
    trial = failing("50% done\nof it", location=Location(file="a,b.yaml", line=7))
    staged.add({"fix": [trial, trial, passing()]})
    assert play() == [
        "::error file=sub/a%2Cb.yaml,line=7,title=demo › fix #1%3A check::"
        "why:    50%25 done%0A        of it%0AAlso in 1 other trial."
    ]


def test_a_failure_within_the_threshold_is_a_warning(staged, play):
    staged.add({"a": [passing(), failing()]}, threshold=0.5)
    assert [line.split()[0] for line in play()] == ["::warning"]


def test_agent_text_cannot_issue_a_command(staged, play):
    staged.add({HOSTILE: [errored(error=HOSTILE)]})
    (line,) = play()
    assert line.startswith("::error file=demo.yaml,line=1,title=") and "##[" not in line
    assert line.split("::")[2].startswith("why:")


def test_a_spec_outside_the_workspace_has_no_file(staged, play):
    staged.add({"a": [failing(location=Location(file="../elsewhere.yaml", line=3))]})
    assert play()[0].startswith("::error title=")


def test_plan_failures_and_aborts_are_annotated(staged, play):
    staged.add({}, name="one", error="bad").add({}, name="two", error="worse").add({"a": [None]})
    place = Location(file="one.yaml", line=4)
    found = Diagnostic(
        severity="error", code="c", message="m", location=place, scope=staged.plans[0]
    )
    assert play(status="cancelled", diagnostics=[found]) == [
        "::error title=Trialrun::incomplete, 0 of 1: the run was cancelled; 1 trial not run",
        "::error file=one.yaml,line=4,title=c::m",
        "::error file=two.yaml,line=1,title=two::worse",
    ]


def test_a_huge_run_stays_within_githubs_limits(staged, play, summary_file):
    summary_file.write_text("Earlier output\n" * 1000)
    for index in range(6):
        trials = {
            f"s{n}": [failing("é" * 3000, location=Location(file="a.yaml", line=n + 1))]
            for n in range(100)
        }
        staged.add(trials, name=f"e{index}")
    assert [line.split()[0] for line in play()] == ["::error"] * 10 + ["::notice"]
    written = summary_file.read_text()
    assert LIMIT - 10_000 < summary_file.stat().st_size <= LIMIT
    assert written.startswith("Earlier output") and "6 of 6 evals failed" in written
    assert written.count("```") % 2 == 0 and "size limit" in written.splitlines()[-1]


def test_each_part_can_be_switched_off(staged, play, summary_file):
    staged.add({"a": [failing()]})
    assert len(play(config={"summary": False})) == 1 and not summary_file.exists()
    assert play(config={"annotations": False}) == [] and "Failed" in summary_file.read_text()


def test_annotations_keep_out_of_a_taken_stdout(staged, summary_file, capsys):
    staged.add({"a": [failing()]}).play(GithubReporter(), stdout_taken=True)
    out, err = capsys.readouterr()
    assert out == "" and err.startswith("::error ")


def test_outside_github_it_does_nothing(staged, capsys):
    staged.add({"a": [failing()]}).play(GithubReporter())
    assert tuple(capsys.readouterr()) == ("", "") and not list(staged.run_dir.iterdir())
