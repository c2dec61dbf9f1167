import json
import subprocess
import sys

import pytest

from support.specs import grader, says, spec, stimulus

FILES = {"files": [{"src": "a.txt", "dest": "a"}]}
JUDGE = grader("prompt", prompt="Is it kind?")


def one(*graders, **keys):
    return spec(stimulus("s", *graders, **keys))


def environment(**keys):
    return one(agent_environment=keys)


def grading(*pairs, **keys):
    files = [{"src": src, "dest": dest} for src, dest in pairs]
    return one(grading_environment={"files": files}, **keys)


def simulated(**overrides):
    return spec(stimulus(simulation={"tool_overrides": overrides}), executor="copilot-sdk")


ERRORS = [
    ("eval-load-error", one(prompt=" ")),
    ("duplicate-stimulus-name", spec(stimulus(), stimulus())),
    ("environment-alias-conflict", one(environment={}, agent_environment={})),
    ("unknown-grader-type", one({"type": "pairwise"})),
    ("duplicate-grader-name", one(*[says("a") | {"name": "x"}] * 2)),
    ("invalid-grader-config", one(grader("output-matches", pattern="("))),
    ("invalid-grader-config", one(grader("output-contains", substring="a", other=1))),
    ("scoring-weight-sum", spec(scoring={"weights": {"completed": -1}})),
    ("scoring-threshold-range", spec(scoring={"threshold": 2})),
    ("scoring-timeout-invalid", spec(scoring={"timeout": 5})),
    ("invalid-defaults-timeout", spec(defaults={"timeout": "1m30s"})),
    ("invalid-constraint-value", one(constraints={"max_turns": 0})),
    ("environment-command-timeout-invalid", environment(commandTimeout="0s")),
    ("invalid-rubric", one(rubric=[""])),
    ("unknown-environment-ref", one(agent_environment="nowhere")),
    ("environment-file-missing-field", environment(files=[{"src": "a.txt"}])),
    ("environment-file-invalid-field", environment(files=[FILES["files"][0] | {"dest_root": "x"}])),
    ("environment-file-not-found", environment(files=[{"src": "no", "dest": "a"}])),
    ("environment-file-workdir-escape", environment(files=[{"src": "a.txt", "dest": "../a"}])),
    (
        "environment-file-assets-escape",
        environment(files=[{"src": "a.txt", "dest": "/a", "dest_root": "assets"}]),
    ),
    ("environment-mcp-invalid", environment(mcpServers={"a": {"type": "http"}})),
    ("environment-env-invalid", environment(env={"A": 1})),
    ("grading-file-dest-unconfined", grading(("a.txt", "../a"))),
    ("grading-file-dest-overlap", grading(("a.txt", "a"), ("a.txt", "A/b"))),
    ("grading-file-src-agent-visible", grading(("a.txt", "b"), agent_environment=FILES)),
    ("attachment-file-not-found", one(attachments=["no"])),
    ("attachment-file-not-a-file", one(attachments=["."])),
    ("invalid-simulation", one(simulation={"tool_overrides": {"bash": "hi"}})),
    ("invalid-simulation", simulated(view="hi")),
    ("invalid-simulation", simulated(bash={"output": "", "structured_output": {}})),
    ("invalid-simulation", simulated(bash={"patterns": [{"output": ""}]})),
    ("executor-name-invalid", spec(executor=4)),
    ("executor-config-invalid", spec(executor={"name": "command", "config": {}})),
    ("undefined-param", one(prompt="${WHO}")),
    ("unknown-key", one(rubrik=["a"])),
]
WARNINGS = [
    ("scoring-weight-coverage", one(says("a")) | {"scoring": {"weights": {"completed": 1}}}),
    ("invalid-scoring-weight-key", spec(scoring={"weights": {"completed": 1}})),
    ("scoring-weights-without-threshold", spec(scoring={"weights": {"completed": 1}})),
    ("scoring-defaults-applied", one(says("a"), says("b")) | {"scoring": None}),
    ("rubric-without-llm-judge", one(says("a"), rubric=["kind"])),
    ("llm-judge-prompt-without-rubric", one(JUDGE)),
    ("regression-without-baseline", spec(type="regression")),
    ("ineffective-constraint", one(constraints={"max_duration": "1s", "max_agent_duration": "2s"})),
    ("unreferenced-golden-patch", one(says("a"), golden_patch={"inline": ""})),
    ("deprecated-grader-config", one(grader("prompt", output_delivery="workspace"))),
    ("deprecated-key", one(constraints={"expect_skills": ["pdf"]})),
    ("executor-not-installed", spec(executor="homemade")),
    ("executor-unsupported", one(attachments=["a.txt"])),
    ("invalid-golden-input", one(golden_trajectory={"inline": {"steps": []}})),
    ("invalid-golden-input", one(golden_custom_metrics={"path": "a.txt"})),
    ("invalid-golden-input", one(grader("diff-empty"), golden_patch={"path": "../a.txt"})),
    ("unknown-key", spec(area="storage")),
]


@pytest.mark.parametrize(("code", "document"), ERRORS)
def test_errors(project, findings, code, document):
    project.write("a.txt", "text")
    project.write("eval.yaml", document)
    errors = [one for one in findings("eval.yaml") if one["severity"] == "error"]
    assert {one["code"] for one in errors} == {code}
    assert all(one["location"]["line"] for one in errors)


@pytest.mark.parametrize(("code", "document"), WARNINGS)
def test_warnings(project, findings, code, document):
    project.write("a.txt", "text")
    project.write("eval.yaml", document)
    found = findings("eval.yaml")
    assert code in [one["code"] for one in found]
    assert {one["severity"] for one in found} == {"warning"}


@pytest.mark.parametrize(
    ("prompt", "sidecar", "code"),
    [
        ("${A}", "params: {}", "invalid-params-file"),
        ("${A}${B}", "params: {A: !zip [1], B: !zip [1, 2]}", "zip-length-mismatch"),
        ("${A}", "params: {A: 1, B: 2}", "unused-param"),
        ("plain", "params: {A: 1}", "unused-params-file"),
    ],
)
def test_params_files(project, findings, prompt, sidecar, code):
    project.write("eval.yaml", one(prompt=prompt))
    project.write("eval.params.yaml", sidecar)
    assert [one["code"] for one in findings("eval.yaml")] == [code]


def test_a_stimulus_that_the_executor_skips_needs_no_support(project, findings):
    project.write("a.txt", "")
    project.write("eval.yaml", one(attachments=["a.txt"], supported_executors=["claude"]))
    assert findings("eval.yaml") == []


def test_a_bad_project_file_is_one_finding(project, findings):
    project.write(".trialrun.yaml", "paths: 4")
    for name in "ab":
        project.write(f"evals/{name}/eval.yaml", one(agent_environment="named"))
    [found] = findings("evals")
    assert (found["code"], found["location"]["file"]) == ("project-load-error", ".trialrun.yaml")


def test_secrets_are_not_shown(project, findings):
    project.write("eval.yaml", spec(defaults={"runs": "${API_KEY}"}))
    assert "k3y-abcdef" not in json.dumps(findings("eval.yaml", params={"API_KEY": "k3y-abcdef"}))


def test_specs_and_skills_in_one_command(project):
    project.write("skills/demo/SKILL.md", "# Demo")
    project.write("eval.yaml", one(prompt="${WHO}") | {"area": "storage"})
    plain = "lint", "-e", "eval.yaml", "--param", "WHO=me"
    assert project.cli(*plain).exit_code == 0
    assert project.cli(*plain, "--strict").exit_code == 1
    both = project.cli(*plain, ".")
    assert both.exit_code == 1
    assert both.stdout.endswith("Checked 1 spec and 1 skill: 2 errors and 1 warning.\n")


PLUGIN = """
from trialrun_core import GraderResult

class Mine:
    name = "mine"

    def grade(self, ctx):
        return GraderResult(passed=True)

    async def format(self, ctx):
        return f"{len(ctx.diagnostics)} in {ctx.specs}"

def register_graders(registry):
    registry.register(Mine())

register_lint_reporters = register_graders
"""


def test_plugins_come_from_flags_or_the_project(project):
    project.write("mine.py", PLUGIN)
    project.write("evals/eval.yaml", one({"type": "mine"}))
    plain, said = ("lint", "-e", "evals", "--format", "mine"), "0 in ('evals/eval.yaml',)\n"
    assert 'no lint reporter "mine"' in project.cli(*plain).stderr
    flags = "--grader-plugin", "./mine.py", "--lint-reporter-plugin", "./mine.py"
    assert project.cli(*plain, *flags).stdout == said
    project.write(".trialrun.yaml", "plugins: {grader: [./mine.py], lint_reporter: [./mine.py]}")
    assert project.cli(*plain).stdout == said


def test_lint_imports_nothing_heavy(project):
    graders = says("a"), grader("tool-calls", required=["bash"]), grader("diff-empty")
    project.write("eval.yaml", one(*graders, golden_patch={"inline": ""}))
    command = [sys.executable, "-X", "importtime", "-m", "trialrun", "lint", "-e", "eval.yaml"]
    done = subprocess.run(command, cwd=project.path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "trialrun.inputs.spec.checks" in imported
    assert not imported & {"asyncio", "rich", "trialrun.trial", "trialrun.plan", "markdown_it"}


PROVIDER = """
class Lines:
    name = "lines"

    def provide(self, ctx):
        kinds = ctx.path.read_text().split()
        stimuli = [{"name": kind, "prompt": "go", "graders": [{"type": kind}]} for kind in kinds]
        return [{"name": kinds[0], "stimuli": stimuli}]

def register_eval_providers(registry):
    registry.register(Lines())
"""


def test_provided_specs_are_checked(project, findings):
    project.write("lines.py", PROVIDER)
    project.write("bad.txt", "completed nonsense")
    project.write("empty.txt", "")
    found = findings("bad.txt", "empty.txt", eval_plugin="./lines.py")
    assert [one["code"] for one in found] == ["unknown-grader-type", "eval-load-error"]
