"""One rate everywhere: of five trials, two pass, and one each fails, hangs and crashes."""

import trialrun
from support.comparisons import cli
from support.report_runs import Html
from support.specs import records, says, shell, spec, stimulus
from trialrun_stats import Tally, wilson_interval

COUNTS = "2 passed, 2 failed (1 timed out), 1 agent error"


def flat(text):
    return " ".join(text.split())


def test_the_run_is_at_half_with_one_error_wherever_it_is_read(project):
    scripts = {"a": "echo ok", "b": "echo ok", "fails": "echo no", "crashes": "exit 3"}
    stimuli = [stimulus(name, says("ok"), prompt=script) for name, script in scripts.items()]
    limit = {"max_duration": "200ms"}
    stimuli.append(stimulus("slow", says("ok"), prompt="sleep 600", constraints=limit))
    project.write("eval.yaml", spec(*stimuli, executor=shell('eval "$TRIALRUN_PROMPT"')))
    job_summary = project.write("job.md", "")
    project.write(".trialrun.yaml", {"plugins": {"reporter": ["github"]}})

    done = project.cli("eval", "-e", "eval.yaml", env={"GITHUB_STEP_SUMMARY": str(job_summary)})
    folder = project.latest_run()
    assert done.exit_code == 1
    assert "all 5 2/4 50% 15–85% 1 agent" in flat(done.stdout)
    assert COUNTS in done.stdout

    for markdown in (folder / "eval-results.md", job_summary):
        assert "| 2/4 (50%) | 15–85% | 1 agent error |" in markdown.read_text()
        assert f"- Trials: {COUNTS}" in markdown.read_text()

    shown = cli(project, "show").stdout
    assert "Pass rate 50% (2/4; 95% CI 15% to 85%)" in shown
    assert "5 trials: 2 passed, 2 failed (1 timed out), 1 errored (1 agent)" in shown

    assert cli(project, "view", "--out", "site").exit_code == 0
    page = Html((project.path / "site/index.html").read_text()).text
    assert "Pass rate 50% 95% CI 15% to 85%" in page
    assert "Passed 2 ✕ Failed 2 1 timed out ! Errored 1 1 agent" in page

    compared = cli(project, "compare", "--baseline", folder, "--treatment", folder).stdout
    assert "The pass rate went from 50% to 50%" in flat(compared)
    assert "1 stimulus has no usable trial on one side or both: crashes." in flat(compared)

    history = cli(project, "show", "--all", "--report", "history").stdout
    assert "demo 50% (2/4) 1 " in flat(history)

    graded = project.cli("grade", "-e", "eval.yaml", stdin=(folder / "results.jsonl").read_bytes())
    assert "2 of 4 trials passed, 1 timed out, 1 error" in graded.output

    tally = trialrun.open_run(folder).tally
    assert tally == Tally(passed=2, failed=2, timed_out=1, errors=1)
    assert (tally.pass_rate, tally.interval) == (0.5, wilson_interval(2, 4))

    # The stored fields keep their released meaning.
    assert records(folder, "run-summary")[0]["errors"] == {"agent": 1, "timeout": 1}
    [slow] = [one for one in records(folder) if one["stimulus"] == "slow"]
    assert (slow["status"], slow["blame"]) == ("error", "timeout")
