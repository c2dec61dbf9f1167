"""Eval providers, through every command that reads specs."""

import json
import subprocess

import pytest

from support.specs import grader, records, says, shell, spec, stimulus
from trialrun_core import TrialrunError

LINES = """
class Lines:
    name = "lines"

    async def provide(self, ctx):
        if ctx.path.suffix == ".yaml":
            return None
        with open("asked", "a") as log:
            log.write(f"{dict(ctx.tags)}\\n")
        file = ctx.path / "words.txt" if ctx.path.is_dir() else ctx.path
        return [
            {
                "name": word,
                "defaults": {"executor": "mock"},
                "stimuli": [{
                    "name": "say", "prompt": word + " ${x}", "tags": {"word": word},
                    "graders": [{"type": "output-contains", "config": {"substring": word}}],
                }],
            }
            for word in ctx.read(file).decode().split()
        ]

def register_eval_providers(registry):
    registry.register(Lines())
"""
PROJECT = {"plugins": {"eval_provider": ["./lines.py"]}, "defaults": {"eval_provider": "lines"}}
EXPERIMENT = {
    "name": "x",
    "vary": ["/defaults/model"],
    "baseline": "a",
    "variants": {"a": {}, "b": {"overrides": {"model": "m"}}},
}


@pytest.fixture
def words(project):
    project.write("lines.py", LINES)
    project.write("words.txt", "one two")
    return project


@pytest.fixture
def quiz(project):
    project.write("evals/qa/data.csv", "word\none\ntwo\n")
    check = grader("file-contains", path="said", value="{{word}}")
    template = stimulus("s", check, prompt="{{word}}", golden_command="echo {{word}} > said")
    project.write(
        "evals/qa/eval.yaml", spec(template, dataset="data.csv", executor=shell("cat > said"))
    )
    return project


def ok(project, *arguments):
    done = project.cli(*arguments)
    assert done.exit_code == 0, done.output
    return done


def prompts(result):
    return sorted(one.trajectory.stimulus.prompt for one in result.trials())


def test_the_flag_chooses_a_provider_and_params_do_not_apply(words):
    done = ok(words, "eval", "-e", "words.txt", "--eval-plugin", "./lines.py", "--param", "x=1")
    found = records(words.latest_run())
    assert sorted(one["trajectory"]["output"] for one in found) == ["one ${x}", "two ${x}"]
    assert "--param does not apply" in done.output
    assert "2 passed" in ok(words, "grade", "--run-dir", words.latest_run()).output


def test_the_project_file_chooses_one_and_a_declined_file_is_a_spec(words):
    words.write(".trialrun.yaml", PROJECT)
    words.write("eval.yaml", spec(stimulus(tags={"word": "two"})))
    result = words.evaluate(".", "eval.yaml", ".", tag="word=two", quiet=True)
    assert prompts(result) == ["hello", "two ${x}"]
    assert (words.path / "asked").read_text() == "{'word': ('two',)}\n"


def test_a_run_that_the_projects_provider_made_can_be_linted_and_graded_again(words):
    words.write(".trialrun.yaml", PROJECT)
    ok(words, "lint", "-e", ".")
    run_dir = words.evaluate("words.txt", quiet=True).run_dir
    assert "2 passed" in ok(words, "grade", "--run-dir", run_dir).output


def test_the_flag_replaces_the_projects_choice(quiz):
    quiz.write(".trialrun.yaml", {**PROJECT, "plugins": {"eval_provider": ["./gone.py"]}})
    assert prompts(quiz.evaluate("evals", eval_plugin="dataset", quiet=True)) == ["one", "two"]
    with pytest.raises(TrialrunError, match="needs -e"):
        quiz.evaluate(suite="all", eval_plugin="dataset")


def test_a_root_key_chooses_a_provider_for_every_command(quiz):
    quiz.write(".trialrun.yaml", {"suites": {"all": {"evals": "**/eval.yaml"}}})
    quiz.write("x.yaml", {**EXPERIMENT, "evals": ["evals/*/eval.yaml"]})
    assert "2 passed" in ok(quiz, "eval", "--suite", "all").output
    assert "2 passed" in ok(quiz, "grade", "--run-dir", quiz.latest_run()).output
    ok(quiz, "lint", "-e", "evals", "--strict")
    assert "s-2" in ok(quiz, "oracle", "-e", "evals/qa/eval.yaml").output
    ok(quiz, "experiment", "run", "x.yaml", "--require-pass", "--output-dir", "x")
    assert [len(records(one.parent)) for one in quiz.path.glob("x/*/*/results.jsonl")] == [2, 2]
    ok(quiz, "export", "-e", "evals", "--exporter", "harbor")
    assert (quiz.path / "harbor/s-2/instruction.md").read_text() == "two"


def test_a_misspelt_root_key_never_runs_the_template(project):
    project.write("eval.yaml", spec(stimulus("s", says("{{a}}"), prompt="{{a}}"), datasets="d.csv"))
    with pytest.raises(TrialrunError, match='did you mean "dataset"'):
        project.evaluate("eval.yaml")


def test_an_experiment_asks_once_for_all_variants(words):
    words.write("x.yaml", {**EXPERIMENT, "evals": ["words.txt"]})
    ok(words, "experiment", "run", "x.yaml", "--eval-plugin", "./lines.py", "--require-pass")
    assert (words.path / "asked").read_text() == "{}\n"


def test_resume_names_and_refuses_a_changed_data_file(quiz):
    run_dir = quiz.evaluate("evals", quiet=True).run_dir
    data = quiz.path / "evals/qa/data.csv"
    assert str(data) in json.loads((run_dir / "run.json").read_text())["inputs"]
    results = run_dir / "results.jsonl"
    results.write_bytes(results.read_bytes().splitlines(keepends=True)[0])
    for text in ("word\none\nthree\n", "other\none\n"):
        data.write_text(text)
        refused = quiz.cli("resume", run_dir)
        assert (refused.exit_code, str(data) in refused.stderr) == (1, True), refused.output
    data.write_text("word\none\ntwo\n")
    ok(quiz, "resume", run_dir)
    assert len(records(run_dir)) == 2


def test_resume_refuses_an_answer_that_changed_without_any_file(project, monkeypatch):
    source = LINES.replace("ctx.read(file).decode()", "__import__('os').environ['WORDS']")
    project.write("lines.py", source)
    monkeypatch.setenv("WORDS", "one")
    run_dir = project.evaluate("remote", eval_plugin="./lines.py", quiet=True).run_dir
    ok(project, "resume", run_dir)
    refused = project.cli("resume", run_dir, env={"WORDS": "two"})
    assert (refused.exit_code, "(provided as one)" in refused.stderr) == (1, True)


def test_changed_since_sees_the_data_file(quiz):
    for line in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm one"):
        subprocess.run(["git", *line.split()], cwd=quiz.path, check=True)
    command = "eval", "-e", "evals", "--changed-since", "HEAD"
    assert "No eval" in ok(quiz, *command).output
    quiz.write("evals/qa/data.csv", "word\nthree\n")
    assert "1 passed" in ok(quiz, *command).output


def test_the_data_does_not_reach_the_agent_through_a_skill(project):
    project.write("s/SKILL.md", "---\nname: s\ndescription: d\n---\n")
    project.write("s/data.csv", "word\none\n")
    template = stimulus("s", prompt="{{word}}", agent_environment={"skills": ["."]})
    project.write("s/qa.yaml", spec(template, dataset="data.csv", executor=shell("ls s")))
    [trial] = project.evaluate("s/qa.yaml", quiet=True).trials()
    assert trial.trajectory.output == "SKILL.md"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("1 / 0", "failed on .*ZeroDivisionError"),
        ("{'name': 'a'}", "return a list of specs"),
        ("[]", "made no eval"),
        ("['a']", "give a dict"),
        ("[{'name': {1}}]", "not JSON data"),
        ("[{'name': 'a', 'filePath': 3}]", "not JSON data"),
        ("[{'name': 'a'}]", "stimuli"),
    ],
)
def test_a_providers_fault_stops_the_run(project, answer, message):
    source = f"class P:\n    name = 'p'\n    def provide(self, ctx): return {answer}\n"
    project.write("p.py", source + "def register_eval_providers(registry): registry.register(P())")
    with pytest.raises(TrialrunError, match=message):
        project.evaluate("anything", eval_plugin="./p.py")
