"""Changing any one input of a trial prevents its reuse, and changing anything else does not."""

import contextlib
import copy
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support.specs import grader, says, shell, spec, stimulus
from trialrun.plan.fingerprints import add_fingerprints, fingerprint_of
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval
from trialrun.plan.reuse import add_reuse
from trialrun.testing import Project

PLUGIN = """
from trialrun_core import GraderResult
class Mine:
    name = "mine"
    supports = {"sandbox"}
    def grade(self, ctx):
        return GraderResult(passed=True)
def register_graders(registry):
    registry.register(Mine())
"""
FILES = {
    "agent.sh": "#!/bin/sh\ncat\n",
    "server.sh": "#!/bin/sh\n",
    "fixture/deep/a.txt": "a",
    "fixture/check.sh": "#!/bin/sh\n",
    "note.txt": "note",
    "skill/SKILL.md": "---\nname: skill\ndescription: A skill.\n---\n",
    "skill/more.md": "more",
    "lib/one.py": "",
    "data/deep/x.csv": "",
    "answers.txt": "42",
    "mine.py": PLUGIN,
    "README.md": "",
}
SPEC = spec(
    stimulus(
        "s",
        says("two"),
        grader("run-command", command="sh fixture/check.sh"),
        grader("mine"),
        turns=["one", "two"],
        attachments=["note.txt"],
        rubric=["It is polite."],
        constraints={"max_turns": 9, "max_duration": "90s"},
        stop_when={"tool_calls": 9},
        grading_environment={"files": [{"src": "answers.txt", "dest": "answers.txt"}]},
    ),
    stimulus("other", says("hello")),
    executor=shell(["./agent.sh", "-v"]),
    defaults={"model": "m"},
    depends_on=["lib", "data/**/*.csv"],
    environment={
        "files": [{"src": "fixture", "dest": "fixture"}],
        "skills": ["skill"],
        "commands": ["true"],
        "env": {"MODE": "a", "API_KEY": "made-up-key-0001"},
        "mcpServers": {
            "local": {"type": "stdio", "command": "./server.sh", "args": ["a"]},
            "far": {
                "type": "http",
                "url": "http://127.0.0.1:1/a",
                "headers": {"X-Feature": "feature-one", "Authorization": "Bearer made-up-0002"},
            },
        },
    },
)


class Checkout:
    """Its methods each make one edit, with a word to vary it."""

    def __init__(self, path):
        self.project, self.spec = Project(path), copy.deepcopy(SPEC)
        self.options = {"grader_plugin": "./mine.py"}
        for name, text in FILES.items():
            self.project.write(name, text)

    def edit(self, change, word):
        kind, where, *value = change.split(" ", 2)
        path = self.project.path / where
        if kind == "append":
            self.project.write(where, f"{FILES.get(where, '')}\n# {word}\n")
        elif kind == "delete":
            path.unlink()
        elif kind == "rename":
            path.rename(path.with_name(f"{word}-{path.name}"))
        elif kind == "chmod":
            path.chmod(0o755)
        else:
            text = value[0].replace("WORD", word).replace("NUMBER", str(10 + len(word)))
            owner, keys = (self.options if kind == "flag" else self.spec), where.split(".")
            for key in keys[:-1]:
                owner = owner[int(key) if key.isdigit() else key]
            last = int(keys[-1]) if keys[-1].isdigit() else keys[-1]
            owner[last] = {"true": True, "half": 0.5}.get(
                text, int(text) if text.isdigit() else text
            )

    def fate(self, earlier):
        self.project.write("eval.yaml", self.spec)
        options = EvalOptions.of(
            eval_spec=self.project.path / "eval.yaml", reuse=earlier, **self.options
        )
        plan = add_reuse(plan_eval(options, self.project.path))
        [slot] = [one for one in plan.slots if one.stimulus.work.item.stimulus.name == "s"]
        how = "run" if not slot.source else "graded" if slot.source.grade_again else "reused"
        return how, plan.reuse_notes.get(slot.id, "")


AGENT = {
    "set stimuli.0.turns.0 x WORD": "prompt",
    "set stimuli.0.turns.1 x WORD": "prompt",
    "append note.txt": "attachments",
    "append fixture/deep/a.txt": "file fixture",
    "append fixture/new.txt": "file fixture",
    "delete fixture/deep/a.txt": "file fixture",
    "rename fixture/deep/a.txt": "file fixture",
    "chmod fixture/deep/a.txt": "file fixture",
    "set environment.files.0.dest to-WORD": "file to-",
    "append skill/SKILL.md": "skill skill",
    "delete skill/more.md": "skill skill",
    "set environment.commands.0 echo WORD": "commands",
    "set environment.commandTimeout NUMBERs": "command_timeout",
    "set environment.env.MODE x-WORD": "env",
    "set environment.env.OTHER_KEY made-up-key-WORD": "env",
    "set environment.mcpServers.local.args.0 x-WORD": "MCP server local",
    "append server.sh": "MCP server local",
    "set environment.mcpServers.far.url http://127.0.0.1:1/x-WORD": "MCP server far",
    "set environment.mcpServers.far.headers.X-Feature feature-x-WORD": "MCP server far",
    "set stimuli.0.constraints.max_turns NUMBER": "limits",
    "set stimuli.0.constraints.max_tokens NUMBER": "limits",
    "set stimuli.0.constraints.max_duration NUMBERs": "limits",
    "set stimuli.0.constraints.max_agent_duration NUMBERs": "limits",
    "set stimuli.0.stop_when.tool_calls NUMBER": "stop_when",
    "flag timeout NUMBERs": "limits",
    "flag ignore_limits true": "limits",
    "set defaults.model x-WORD": "model",
    "flag model x-WORD": "model",
    "flag reasoning_effort high": "reasoning effort",
    "set defaults.executor.config.command.1 x-WORD": "executor",
    "append agent.sh": "executor",
    "flag backend bubblewrap": "backend",
    "append lib/one.py": "depends_on",
    "rename lib/one.py": "depends_on",
    "append data/new.csv": "depends_on",
    "delete data/deep/x.csv": "depends_on",
}
GRADING = {
    "set stimuli.0.graders.0.config.substring x-WORD": "grader output-contains",
    "set stimuli.0.graders.0.required true": "grader output-contains",
    "set stimuli.0.graders.0.turn 1": "grader output-contains",
    "set stimuli.0.graders.1.config.command echo WORD": "grader run-command",
    "set stimuli.0.rubric.0 x WORD": "rubric",
    "append answers.txt": "grading files",
    "append mine.py": "grader mine",
    "set scoring.threshold half": "threshold",
    "flag threshold half": "threshold",
    "flag skip_grade true": "--skip-grade",
}
HARMLESS = [
    "set stimuli.1.prompt x WORD",
    "set stimuli.1.graders.0.config.substring x-WORD",
    "set description x WORD",
    "set environment.env.API_KEY made-up-key-1-WORD",
    "set environment.mcpServers.far.headers.Authorization Bearer made-up-2-WORD",
    "append README.md",
    "append data/notes.txt",
    "append lib/__pycache__/one.pyc",
    "flag workers NUMBER",
    "flag max_retries NUMBER",
    "flag max_total_tokens NUMBER",
]
WORDS = st.text("abcxyz019", min_size=1, max_size=9)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    first = Checkout(tmp_path_factory.mktemp("first").resolve())
    first.project.write("eval.yaml", first.spec)
    result = first.project.evaluate("eval.yaml", quiet=True, **first.options)
    assert result.passed
    return result.run_dir


def fate_after(earlier, changes, word):
    """Each is in a checkout at another path."""
    with tempfile.TemporaryDirectory() as folder:
        checkout = Checkout(Path(folder).resolve())
        for change in changes:
            checkout.edit(change, word)
        return checkout.fate(earlier)


def with_every_change(test):
    for change in AGENT | GRADING:
        test = example(change, [], "a")(test)
    return test


@with_every_change
@settings(max_examples=40)
@given(st.sampled_from([*AGENT, *GRADING]), st.lists(st.sampled_from(HARMLESS), max_size=3), WORDS)
def test_changing_any_one_input_prevents_reuse_and_is_named(earlier, change, harmless, word):
    how, why = fate_after(earlier, [*harmless, change], word)
    assert how == ("run" if change in AGENT else "graded")
    assert (AGENT | GRADING)[change] in why


@example(HARMLESS, "a")
@settings(max_examples=10)
@given(st.lists(st.sampled_from(HARMLESS)), WORDS)
def test_paths_secrets_and_other_stimuli_have_no_say(earlier, harmless, word):
    assert fate_after(earlier, harmless, word) == ("reused", "")


def fingerprint(project, document, **options):
    path = project.write("eval.yaml", document)
    with contextlib.chdir(project.path):
        plan = plan_eval(EvalOptions.of(eval_spec=path, **options), project.path)
    return fingerprint_of(add_fingerprints(plan).slots[0])


@pytest.mark.parametrize(
    ("name", "values", "counts"),
    [
        ("SORT_KEY", ("name", "date"), True),
        ("SORT_KEY", ("created_at", "updated_at"), True),
        ("KEYWORDS", ("red, green", "red, Blue"), True),
        ("TOKENIZER", ("wordpiece", "sentencepiece"), True),
        ("MAX_TOKENS", ("4096", "8192"), True),
        ("SERVICE_KEY", ("made-up-0001", "made-up-0002"), False),
        ("SERVICE_KEY", ("qWxZrTbNmKpL", "zXcVbNmLkJhG"), False),
        ("MY_API_KEY", ("made-up-first", "made-up-second"), False),
        ("MY_TOKEN", ("made-up-first", "made-up-second"), False),
        ("DB_PASSWORD", ("made up first", "made up second"), False),
    ],
)
def test_a_setting_whose_name_only_looks_secret_counts(project, name, values, counts):
    one, other = (fingerprint(project, spec(environment={"env": {name: v}})) for v in values)
    assert (one.agent != other.agent) == counts


@pytest.mark.parametrize("kind", ["worktree", "clone"])
def test_a_git_ref_counts_by_its_commit(project, kind):
    def git(*arguments):
        who = "-c", "user.name=A", "-c", "user.email=a@example.com"
        subprocess.run(["git", *who, *arguments], cwd=repository, check=True, capture_output=True)

    def at(ref):
        where = {"source": "repo"} if kind == "worktree" else {"url": repository.as_uri()}
        return fingerprint(project, spec(environment={"git": {"type": kind, "ref": ref, **where}}))

    repository = project.write("repo/a", "").parent
    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "One")
    git("tag", "-a", "v1", "-m", "One")
    first = at("main")
    git("commit", "--allow-empty", "-m", "Two")
    assert first == at("v1") != at("main")
    assert first.unseen is None
    assert "which commit" in at("nowhere").unseen[0]


def test_the_agents_version_counts(project, monkeypatch):
    program = project.write("bin/copilot", "#!/bin/sh\n")
    monkeypatch.setenv("COPILOT_CLI_PATH", str(program))

    def of(version):
        project.write("bin/package.json", {"name": "@github/copilot-x", "version": version})
        return fingerprint(project, spec(executor="copilot-sdk"))

    assert of("1.0.0") == of("1.0.0")
    assert of("1.0.0").agent["agent version"] != of("1.0.1").agent["agent version"]
    shutil.rmtree(program.parent)
    assert "cannot give its version" in fingerprint(project, spec(executor="copilot-sdk")).unseen[0]


@pytest.mark.parametrize("executor", ["claude", "codex", "api"])
def test_each_known_agent_can_be_reused(project, monkeypatch, tmp_path, executor):
    for name in ("HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    document = spec(executor=executor, defaults={"model": "claude-x"})
    before = fingerprint(project, document)
    assert before.unseen is None
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
    (tmp_path / "config.toml").write_text('openai_base_url = "http://127.0.0.1:1"')
    assert fingerprint(project, document).agent != before.agent


def test_the_judge_counts_as_variables_resolve_it(project, monkeypatch):
    endpoint = {"judge_provider": {"baseUrl": "http://127.0.0.1:1/v1"}}
    document = spec(stimulus("s", grader("prompt"), rubric=["Good."]), defaults=endpoint)
    before = fingerprint(project, document)
    monkeypatch.setenv("EVAL_JUDGE_MODEL", "another")
    after = fingerprint(project, document)
    assert before.agent == after.agent
    assert before.grading["grader prompt"] != after.grading["grader prompt"]
