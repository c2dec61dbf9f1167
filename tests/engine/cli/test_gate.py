"""`trialrun gate`, with an agent whose results each test scripts."""

import json
import shlex
import shutil
import signal
from xml.etree import ElementTree

import pytest

from support.cli import started
from support.comparisons import as_vallys, cli, vally_folder
from support.judges import block, grade_answer, question, submit
from support.model_server import ModelServer
from support.report_runs import trial
from support.specs import grader, records, says, spec, stimulus, wait_for
from trialrun import resume
from trialrun.record.gate import read_gate

# Call n of a prompt does what letter n of its script says, and the last letter repeats.
AGENT = """\
read -r p; n=1
until mkdir "$CALLS/$p.$n" 2>/dev/null; do n=$((n+1)); done
script=$(cat "$CALLS/../script-$p" 2>/dev/null || echo P)
[ $n -gt ${#script} ] && n=${#script}
usage='{"inputTokens": 90, "outputTokens": 10, "model": "m"}'
echo "{\\"type\\": \\"token_usage\\", \\"data\\": $usage}" >> "$TRIALRUN_EVENTS"
case $(echo "$script" | cut -c$n) in
  P) echo good fine;; H) echo fine;; F) echo "bad $GATE_API_KEY";; E) exit 3;; T) sleep 60;;
esac
"""


class Suite:
    def __init__(self, project, monkeypatch):
        self.project, self.path, self._calls = project, project.path, project.path / "state/calls"
        project.write("agent.sh", AGENT)
        project.write(".trialrun.yaml", {"prices": {"m": {"input": 1000, "output": 1000}}})
        self.env = {"CALLS": str(self._calls)}
        monkeypatch.setenv("CALLS", self.env["CALLS"])
        self.script()

    def write(self, *stimuli, runs=3, version="1", **root):
        """A new `version` is a change to every stimulus's agent."""
        stimuli = [
            stimulus(s, says("good"), prompt=s) if isinstance(s, str) else s for s in stimuli
        ]
        agent = {"name": "command", "config": {"command": ["sh", "./agent.sh"]}}
        root = {"depends_on": [], "agent_environment": {"env": {"V": version}}, **root}
        defaults = {"runs": runs, **root.pop("defaults", {})}
        document = spec(*stimuli, executor=agent, defaults=defaults, **root)
        self.project.write("eval.yaml", document)

    def script(self, **scripts):
        shutil.rmtree(self._calls.parent, ignore_errors=True)
        self._calls.mkdir(parents=True)
        for name, script in scripts.items():
            self.project.write(f"state/script-{name}", script)

    def calls(self, prompt="*"):
        return len([*self._calls.glob(f"{prompt}.*")])

    def baseline(self, *stimuli, scripts=None, **how):
        self.write(*stimuli, **how)
        self.script(**scripts or {})
        found = self.project.evaluate("eval.yaml", output_dir="main", quiet=True).run_dir
        self.script()
        return found

    def gate(self, *flags, baseline="main", run=cli, **scripts):
        self.script(**scripts)
        done = run(self.project, "gate", "-e", "eval.yaml", "--baseline", baseline, *flags)
        assert "Traceback" not in done.output
        return done

    @property
    def folder(self):
        return max((self.path / "trialrun-results").glob("2*"))

    @property
    def found(self):
        return read_gate(self.folder)

    @property
    def statuses(self):
        return {one.stimulus: one.status for one in self.found.stimuli}


@pytest.fixture
def suite(project, monkeypatch):
    return Suite(project, monkeypatch)


def test_an_unchanged_suite_calls_no_agent_and_old_failures_do_not_block(suite):
    suite.baseline("a", "b", scripts={"b": "PF"})
    done = suite.gate()
    assert (done.exit_code, suite.calls()) == (0, 0)
    assert done.stdout.startswith("Gate passed: this change broke nothing\n")
    assert suite.statuses == {"a": "passed", "b": "already-failing"}
    assert "b: 1/3 on the baseline, 1/3 now" in done.stdout
    assert "Saved: 600 tokens, $0.60, by reusing 6 trials" in done.stdout
    assert "FAILED" not in done.output


@pytest.mark.parametrize(("a", "word"), [("P", "passed"), ("F", "failed")])
def test_the_folders_reports_give_the_gates_verdict(suite, a, word):
    suite.baseline("a", "b", scripts={"b": "F"})
    suite.write("a", "b", version="2")
    suite.gate(a=a, b="F")
    report = ElementTree.parse(suite.folder / "gate.junit.xml").getroot()
    cases = {case.get("name"): [one.tag for one in case] for case in report.iter("testcase")}
    failure = ["failure"] * (a == "F")
    assert cases == {"verdict": failure, "a": failure, "b": ["skipped"]}
    assert (report.get("tests"), report.get("failures")) == ("3", str(2 * len(failure)))
    assert cli(suite.project, "show").stdout.startswith(f"demo: the gate {word}\n")
    page = (suite.folder / "eval-results.md").read_text()
    assert ("verdict is in `gate.md`" in page, "**Failed**" in page) == (True, False)
    (suite.folder / "gate.json").unlink()
    assert cli(suite.project, "show").stdout.startswith("demo: the gate did not finish, ")


def test_a_judge_is_paid_only_for_what_changed_and_its_failures_are_confirmed(suite):
    def judge(request):
        score = 5 if "good fine" in question(request) else 1
        return submit(**grade_answer(score, {"Kind.": score}))

    def task(**config):
        return stimulus("a", grader("prompt", **config), prompt="a", rubric=["Kind."])

    with ModelServer() as server:
        server.script("Kind.", judge)
        defaults = {"judge_provider": block(server)}
        suite.baseline(task(), defaults=defaults)
        assert (suite.gate().exit_code, suite.calls(), len(server.requests)) == (0, 0, 3)
        suite.write(task(prompt="Be strict."), version="2", defaults=defaults)
        assert (suite.gate(a="F").exit_code, suite.statuses) == (1, {"a": "broke"})
        assert len(server.requests) == 3 + 3 + suite.calls()  # The baseline's work, judged again.


def test_a_break_is_confirmed_and_shown_with_its_evidence(suite):
    suite.baseline("a", "b c")
    suite.write("a", "b c", version="2")
    done = suite.gate("--timeout", "50s", **{"b c": "F"})
    found = suite.found
    assert (done.exit_code, suite.statuses) == (1, {"a": "passed", "b c": "broke"})
    assert done.stdout.startswith("Gate failed: 1 stimulus broke\n\nBroke: demo › b c\n")
    broke = found.stimuli[1]
    assert suite.calls("a") == 3
    assert 3 < suite.calls("b c") == 3 + broke.confirming.trials < 13
    assert (broke.failing.output.strip(), broke.passing.output) == ("bad", "good fine")
    assert (suite.folder / broke.failing.folder).is_dir()
    assert (suite.path / found.baseline.path / broke.passing.folder).is_dir()
    assert found.spend.cost_usd == pytest.approx(0.1 * suite.calls())
    assert len(records(suite.folder)) == 6  # Confirming trials stay out of the pass rate.
    assert (suite.folder / "gate.md").read_text().startswith("## Gate failed: 1 stimulus broke")

    assert broke.reproduce == "trialrun eval -e eval.yaml --stimulus 'b c' --runs 3 --timeout 50s"
    again = cli(suite.project, *shlex.split(broke.reproduce)[1:])
    assert (again.exit_code, "3 of 3 trials failed" in again.stdout) == (1, True)


def test_one_run_each_is_enough_for_always_to_never_and_warns_that_it_is_thin(suite):
    suite.baseline("a", "b", runs=1)
    suite.write("a", "b", runs=1, version="2")
    done = suite.gate(a="F", b="FFFP")
    assert (done.exit_code, suite.statuses) == (1, {"a": "broke", "b": "cleared"})
    assert (suite.calls("a"), suite.calls("b")) == (11, 4)
    assert "too thin to keep false alarms within 5%" in done.stdout
    assert suite.gate("--confirm-runs", "2", "--no-require-pass", a="F").exit_code == 0
    assert (suite.calls("a"), suite.found.verdict) == (3, "failed")
    done = suite.gate("--confirm-runs", "0", a="F")
    assert (done.exit_code, "too thin to show a break" in done.stdout) == (0, True)


def test_a_required_graders_failure_is_confirmed_like_any_other(suite):
    graded = stimulus("a", says("good") | {"required": True}, says("fine"), prompt="a")
    suite.baseline(graded, "b", scoring={"threshold": 0.5})
    suite.write(graded, "b", scoring={"threshold": 0.5}, version="2")
    assert (suite.gate(a="HP").exit_code, suite.statuses["a"]) == (0, "cleared")
    assert (suite.gate(a="H").exit_code, suite.statuses["a"]) == (1, "broke")


def test_a_broad_small_drop_fails_the_overall_test(suite):
    names = [*"abcdefgh"]
    suite.baseline(*names)
    suite.write(*names, version="2")
    done = suite.gate(**dict.fromkeys(names, "FP"))
    assert (done.exit_code, {*suite.statuses.values()}) == (1, {"cleared"})
    assert done.stdout.startswith("Gate failed: the pass rate fell from 100% to 67%")
    assert done.stdout.count("Reproduce:") == 3


def test_a_fluke_that_was_cleared_is_no_broad_drop(suite):
    suite.baseline("a", "b", runs=4)
    suite.write("a", "b", runs=4, version="2")
    assert (suite.gate(a="FFFFP").exit_code, suite.statuses["a"]) == (0, "cleared")
    assert (suite.found.overall.now, suite.found.overall.high < 0) == (0.5, True)


def test_what_is_new_or_reworded_answers_to_the_threshold_alone(suite):
    how = {"scoring": {"threshold": 0.6}}
    suite.baseline("a", "b", scripts={"b": "F"}, **how)
    reworded = stimulus("b", says("good"), prompt="b2")
    suite.write("a", reworded, "c", stimulus("ungraded"), **how)
    assert suite.gate(b2="PPF", c="PPF").exit_code == 0
    assert [one.new for one in suite.found.stimuli] == [None, "prompt", "stimulus", "stimulus"]
    done = suite.gate(b2="PF")
    assert (done.exit_code, suite.statuses["b"], suite.calls("b2")) == (1, "missed", 3)
    assert "its prompt changed, 1/3 passed, score 0.33, threshold 0.60" in done.stdout


def test_changed_graders_are_applied_to_the_baselines_work(suite):
    def graded(word):
        return [stimulus(name, says(word), prompt=name) for name in "ab"]

    suite.baseline(*graded("fine"), scripts={"a": "H"})
    suite.write(*graded("good"))
    done = suite.gate()
    assert (done.exit_code, suite.calls(), suite.statuses["a"]) == (0, 0, "already-failing")
    assert "0/3 on the baseline under today's grading (3/3 as stored)" in done.stdout
    assert "demo: grader output-contains changed: a, b" in done.stdout

    suite.write(*graded("good"), version="2")
    done = suite.gate(a="H", b="H")
    assert (done.exit_code, suite.statuses) == (1, {"a": "already-failing", "b": "broke"})
    assert (suite.calls("a"), suite.found.warnings) == (3, ())


def test_work_that_cannot_be_graded_again_keeps_its_verdicts_and_warns(suite):
    def write(how, path, **more):
        suite.project.write("fixture.txt", path)
        files = {"files": [{"src": "fixture.txt", "dest": "fixture.txt"}]}
        check = {"type": "run-command", "config": {"command": f"test -f {path}"}}
        how(stimulus("a", check, prompt="a"), agent_environment=files, **more)

    write(suite.baseline, "fixture.txt")
    write(suite.write, "absent.txt")
    done = suite.gate()
    assert (done.exit_code, "could not be graded again" in done.stdout) == (1, True)


def test_what_weakens_the_suite_is_listed_and_a_filter_is_not(suite):
    both = stimulus("a", says("good"), says("fine") | {"name": "polite"}, prompt="a")
    suite.baseline(both, "gone", "other", scoring={"threshold": 0.9})
    suite.write("a", "other", scoring={"threshold": 0.5}, runs=2)
    done = suite.gate("--stimulus", "a")
    assert (done.exit_code, "it weakens the suite" in done.stdout.splitlines()[0]) == (0, True)
    assert {(one.what, one.stimuli) for one in suite.found.weakened} == {
        ("stimulus removed", ("gone",)),
        ("grader polite removed", ("a",)),
        ("threshold lowered from 0.9 to 0.5", ()),
        ("runs lowered from 3 to 2", ("a",)),
    }
    assert [one.stimuli for one in suite.found.left_out] == [("other",)]


def test_a_deleted_spec_is_listed_in_another_checkout(project, tmp_path):
    for name in ("kept", "unselected", "deleted"):
        project.write(f"evals/{name}/eval.yaml", spec(stimulus("s", says("hello")), name=name))
    project.evaluate("evals", output_dir="main", quiet=True)
    branch = type(project)(shutil.copytree(project.path, tmp_path.resolve() / "branch"))
    shutil.rmtree(branch.path / "evals/deleted")
    done = cli(branch, "gate", "-e", "evals/kept", "--baseline", "main", "--format", "json")
    found = json.loads(done.stdout)
    assert [(one["evalName"], one["what"]) for one in found["weakened"] + found["leftOut"]] == [
        ("deleted", "stimulus removed"),
        ("unselected", "not selected"),
    ]
    assert (done.exit_code, found["savings"]["trials"]) == (0, 1)


def test_another_model_is_compared_with_the_baselines(suite):
    suite.baseline("a", "b")
    assert suite.gate("--model", "next", a="F").exit_code == 1
    broke = suite.found.stimuli[0]
    assert (broke.status, broke.changed, broke.new) == ("broke", ("model",), None)
    assert broke.reproduce.endswith("--model next")


def test_a_timeout_is_a_failure(suite):
    slow = stimulus("a", says("good"), prompt="a", constraints={"max_duration": "200ms"})
    suite.baseline(slow, scripts={"a": "T"}, runs=1)
    assert (suite.gate().exit_code, suite.calls()) == (0, 0)
    suite.write(slow, runs=1, version="2")
    assert (suite.gate(a="T").exit_code, suite.statuses) == (0, {"a": "already-failing"})


@pytest.mark.parametrize("script", ["PPEP", "FFFEP"], ids=["planned", "confirming"])
def test_other_errors_exit_1_until_they_are_redone(suite, script):
    suite.baseline("a", "b")
    suite.write("a", "b", version="2")
    done = suite.gate("--no-require-pass", "--workers", "1", a=script)
    assert (done.exit_code, suite.found.verdict, suite.statuses["a"]) == (1, "error", "error")
    assert "a, in 1 trial: agent error" in done.stdout
    done = cli(suite.project, "resume", suite.folder, "--errors")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (
        0,
        "Gate passed: " + suite.found.reason,
    )


def test_a_spec_that_cannot_be_planned_is_an_error(suite):
    suite.baseline("a")
    suite.write(stimulus("a", {"type": "no-such-grader"}))
    assert (suite.gate().exit_code, suite.found.verdict, suite.found.weakened) == (1, "error", ())


def test_with_no_baseline_it_says_so_and_acts_as_eval(suite):
    suite.write("a")
    for scripts, code in (({}, 0), ({"a": "PF"}, 1)):
        done = suite.gate(baseline="nowhere", **scripts)
        assert (done.exit_code, suite.calls(), suite.found.baseline) == (code, 3, None)
        assert "there is no baseline" in done.stderr
        assert "no baseline yet" in (suite.folder / "gate.md").read_text()


def test_a_gate_that_failed_does_not_become_the_baseline(suite):
    suite.baseline("a", "b")
    suite.write("a", "b", version="2")
    assert [suite.gate("--output-dir", "main", a="F").exit_code for _ in range(2)] == [1, 1]


def test_one_budget_covers_both_plans_and_resume_repeats_nothing(suite):
    suite.baseline("a", "b", runs=1)
    suite.write("a", "b", runs=1, version="2")
    done = suite.gate("--max-cost", "0.5", a="F")
    assert (done.exit_code, suite.found.verdict, suite.calls()) == (1, "incomplete", 5)
    assert "Finish it with: trialrun resume" in done.stderr
    assert (resume(suite.folder).status, suite.calls()) == ("failed", 5)
    result = resume(suite.folder, max_cost=5)
    assert (result.status, result.passed, suite.calls()) == ("completed", False, 12)
    assert (suite.statuses["a"], suite.found.spend.total_tokens) == ("broke", 1200)
    done = cli(suite.project, "resume", suite.folder / "gate-confirming")
    assert "resume the folder that holds it" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_gate_that_is_stopped_while_confirming_is_resumed(suite, number):
    suite.baseline("a", runs=1)
    suite.write("a", runs=1, version="2")
    suite.script(a="FFFTF")
    with started(suite.project, "gate", "-e", "eval.yaml", "--baseline", "main") as process:
        wait_for(lambda: suite.calls() == 4)
        process.send_signal(number)
        assert process.wait() in (128 + number, -number)
    suite.project.evaluate("eval.yaml", output_dir="main", quiet=True)  # A newer baseline.
    done = cli(suite.project, "resume", suite.folder)
    assert (done.exit_code, suite.statuses, suite.calls()) == (1, {"a": "broke"}, 13)


def test_fail_fast_stops_at_the_first_confirmed_break(suite):
    suite.baseline("a", "b", runs=1)
    suite.write("a", "b", runs=1, version="2")
    assert suite.gate("--fail-fast", "--workers", "1", a="F", b="F").exit_code == 1
    assert (suite.statuses, suite.calls("b")) == ({"a": "broke", "b": "unsettled"}, 1)


def test_secrets_and_markup_reach_no_output(suite, monkeypatch):
    secret, name = "made-up-key-7c1e9b2f44d0", "<img src=x> @all"
    monkeypatch.setenv("GATE_API_KEY", secret)
    marked = stimulus(name, says("good"), prompt="a", tags={"key": "${MY_TOKEN}"})
    suite.write(marked, runs=1)
    suite.project.evaluate("eval.yaml", output_dir="main", quiet=True, param={"MY_TOKEN": "x"})
    suite.write(marked, runs=1, version="2")
    flags = "--confirm-runs", "1", "--format", "markdown", "--param", f"MY_TOKEN=it's-{secret}"
    done = suite.gate(*flags, a="F")
    assert (done.exit_code, done.stdout) == (1, (suite.folder / "gate.md").read_text())
    assert "### Broke: demo › \\<img src=x\\> \\@all\n" in done.stdout
    files = [path for path in suite.folder.rglob("*") if path.is_file()]
    assert secret not in done.output + "".join(path.read_text() for path in files)


def test_a_baseline_of_vallys_is_compared_and_not_reused(suite):
    lines = [as_vallys(trial(name, n, name != "b")) for name in "abc" for n in range(3)]
    vally_folder(suite.project, "main", lines)
    prompts = {"a": "Fix a", "b": "Fix b", "c": "other"}
    suite.write(*(stimulus(name, says("good"), prompt=text) for name, text in prompts.items()))
    assert suite.gate(**dict.fromkeys(prompts.values(), "F")).exit_code == 1
    assert suite.statuses == {"a": "broke", "b": "already-failing", "c": "missed"}


def test_kept_workspaces_of_confirming_trials_stand_apart(suite):
    suite.baseline("a", runs=1)
    suite.write("a", runs=1, version="2")
    assert suite.gate("--workspace", "kept", a="FP").exit_code == 0
    assert [*(suite.path / "kept/main/a").iterdir()] == []
    assert (suite.path / "kept/gate-confirming/main/a/trial-1").is_dir()


def test_a_dry_run_says_what_would_run_and_why(suite):
    suite.baseline("a")
    suite.write("a", version="2")
    done = suite.gate("--dry-run")
    assert (done.exit_code, suite.calls()) == (0, 0)
    assert "a: 3 trials to run (env" in done.stdout
    assert "up to 10 trials more" in done.stdout


@pytest.mark.parametrize(
    ("flags", "baseline", "code", "words"),
    [
        ("--skip-grade", "main", 1, "cannot take --skip-grade"),
        ("--in-place --workspace .", "main", 1, "cannot take --in-place"),
        ("--confirm-runs -1", "main", 2, "--confirm-runs"),
        ("--output jsonl --format json", "main", 1, "share stdout"),
        ("", "damaged", 1, "run.json is damaged"),
        ("", "agent.sh", 1, "holds no trials"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(suite, flags, baseline, code, words):
    suite.write("a")
    suite.project.write("damaged/run.json", "{")
    done = suite.gate(*flags.split(), baseline=baseline)
    assert (done.exit_code, words in done.stderr, suite.calls()) == (code, True, 0), done.output
