import pytest

from support.specs import grader, only_trial, run, says, shell, spec, stimulus
from trialrun.inputs.plugins import Configurer, new_plugins
from trialrun.inputs.spec.checks import check_spec
from trialrun.inputs.spec.loading import load_spec
from trialrun.project import find_project

HEAD = "name: demo\nstimuli:\n  - name: s\n    prompt: hi\n"


def load(project, content):
    loaded = load_spec(project.write("eval.yaml", content), find_project(project.path), {})
    check_spec(loaded, Configurer(new_plugins()))
    return loaded


def problems(project, content, severity="error"):
    found = [one for one in load(project, content).diagnostics if one.severity == severity]
    return [f"{one.location.line}: {str(one).partition(f'{severity}: ')[2]}" for one in found]


def test_every_problem_comes_at_once_with_its_line_and_a_fix(project):
    text = """\
name: demo
defaults: {timeout: 30}
scoring: {treshold: 1}
stimuli:
  - name: a
    promt: hi
  - name: b
    prompt: hi
    agent_environment:
      files: [{src: absent.txt, dest: a}]
    graders:
      - type: output-contain
      - type: output-contains
        config: {substring: 10}
      - type: output-matches
        config: {pattern: "a("}
"""
    found = problems(project, text)
    expected = [
        '2: defaults.timeout: expected a duration with a unit, such as "30s", found 30',
        '3: scoring.treshold: unknown key "treshold"; did you mean "threshold"?',
        '6: stimuli[0].promt: unknown key "promt"; did you mean "prompt"?',
        f"10: stimuli[1].agent_environment.files[0].src: there is no {project.path}/absent.txt",
        '12: stimuli[1].graders[0].type: no grader "output-contain"; did you mean "output-contains"?',
        "14: stimuli[1].graders[1].config.substring: expected a string, found 10; put it in quotes",
        "16: stimuli[1].graders[2].config.pattern: /a(/ is not a JavaScript regex",
    ]
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HEAD + "    prompt: again\n", '5: "prompt" is given twice (first on line 4)'),
        (HEAD + "\ttags: {}\n", "indent with spaces, not tabs"),
        (HEAD + '    rubric: ["\\d"]\n', "use single quotes"),
        (HEAD + "    runs:\xa02\n    tags: {}\n", "replace the no-break space"),
        (HEAD + "    rubric: *absent\n", "names no anchor"),
        (HEAD + "    rubric: !!python/object/apply:os.system [x]\n    runs: !!int x\n", "is no"),
        (HEAD + "---\nname: other\n", "6: a second document"),
        (
            HEAD.encode() + b"    rubric: [caf\xe9]\n",
            "5: invalid trailing UTF-8 octet; save the file as UTF-8",
        ),
        ("", 'expected a map with "name" and "stimuli"'),
        ("name: demo\nstimuli: []\n", "2: stimuli: must not be empty"),
        ("name: demo\nstimuli: [hi]\n", "2: stimuli[0]: expected a map"),
        (HEAD + "    tags: {n: 1}\n", "tags.n: expected a string or a list, found 1"),
        (HEAD + "    turns: hi\n", 'expected a list, found "hi"; write ["hi"]'),
        (HEAD + "    agent_environment: {git: {type: clone}}\n", "git.url: is required"),
        (
            HEAD + "    agent_environment: {files: [{src: ., dest: ../x}]}\n",
            "leads outside the folder",
        ),
        (
            HEAD + "    agent_environment: {git: {type: clone, url: 'https://u:p@h/r'}}\n",
            "credentials",
        ),
        (HEAD + "defaults: {executor: {nmae: mock}}\n", 'did you mean "name"?'),
        (
            HEAD + "    graders: [{type: diff-empty, scope: parent}]\n",
            "cannot be told apart by agent",
        ),
        (HEAD + "    graders: [{type: completed, turn: 1}]\n", "has turns 0 to 0"),
    ],
)
def test_a_bad_spec_is_explained(project, text, expected):
    [found] = problems(project, text)
    assert expected in found


def test_input_past_the_limits_is_refused(project):
    bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
    bomb += "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    assert "over the limit of 2,000,000 values" in problems(project, bomb)[0]
    assert "over the limit of 100 levels" in problems(project, "a: " + "[" * 200_000)[0]
    assert "over the limit of 32 MiB" in problems(project, "#" * (33 << 20))[0]
    assert "too long" in problems(project, HEAD + "    runs: " + "9" * 5000)[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(project, encoding):
    text = "name: demo\nstimuli:\n  - name: s\n    prompt: |\n      é\n      b\n".replace(
        "\n", "\r\n"
    )
    assert load(project, text.encode(encoding)).spec.stimuli[0].prompt == "é\nb\n"


def test_yaml_is_1_2_with_merge_keys_and_json_escapes(project):
    text = """\
name: demo
stimuli:
  - &base {name: no, prompt: 1:30, tags: {on: yes}}
  - <<: *base
    name: "\\ud83d\\ude80"
"""
    first, second = load(project, text).spec.stimuli
    assert (first.name, first.prompt, first.tags) == ("no", "1:30", {"on": "yes"})
    assert (second.name, second.prompt) == ("🚀", "1:30")


def test_an_unknown_key_that_is_no_typo_only_warns(project):
    text = HEAD + "    owner: me\n"
    assert problems(project, text) == []
    assert problems(project, text, "warning")[0].startswith(
        '5: stimuli[0].owner: unknown key "owner"'
    )


def test_old_spellings_load_with_a_warning_each(project):
    old = stimulus("s", config={"runs": 2, "timeout": "5s"}, constraints={"expect_tools": ["a.b"]})
    document = {"name": "old", "config": {"runs": 9}, "environment": {}, "stimuli": [old]}
    loaded = load(project, document)
    assert [one.code for one in loaded.diagnostics] == ["deprecated-key"] * 4
    [new] = loaded.spec.stimuli
    assert (loaded.spec.defaults.runs, new.runs, new.constraints.max_duration) == (9, 2, "5s")
    assert (new.graders[0].required, new.graders[0].config) == (True, {"required": ["^a\\.b$"]})


def test_a_bad_value_fails_only_its_eval_and_a_bad_shape_stops_the_run(project):
    project.write("good.yaml", spec(name="good"))
    project.write("value.yaml", spec(name="value", scoring={"threshold": 70}))
    project.write("shape.yaml", "name: [")
    result = project.evaluate("good.yaml", "value.yaml", quiet=True, require_pass=False)
    assert [(one.name, one.passed) for one in result.summary.evals] == [
        ("good", True),
        ("value", False),
    ]
    assert result.exit_code == 1

    done = project.cli("eval", "-e", "good.yaml", "-e", "shape.yaml", "--output-dir", "none")
    assert (done.exit_code, (project.path / "none").exists()) == (1, False)
    assert "shape.yaml:" in done.stderr and "Traceback" not in done.stderr


def test_root_settings_merge_into_each_stimulus(project):
    project.write(
        ".trialrun.yaml",
        {"environments": {"base": {"commands": ["echo a > log"], "env": {"A": "1", "B": "1"}}}},
    )
    own = {"commands": ["echo b >> log"], "env": {"B": "2"}}
    graded = stimulus(
        "s", grader("file-exists", path="log"), agent_environment=own, tags={"b": "own"}
    )
    agent = shell("echo $A$B $(cat log)")
    document = spec(
        graded,
        executor=agent,
        agent_environment="base",
        graders=[says("12 a b")],
        tags={"a": "x", "b": "x"},
    )
    trial = only_trial(run(project, document))
    assert [(one.grader_type, one.passed) for one in trial.grade.details] == [
        ("output-contains", True),
        ("file-exists", True),
    ]
    assert trial.trajectory.stimulus.tags == {"a": "x", "b": "own"}


def test_an_mcp_command_resolves_from_the_file_that_declares_it(project):
    server = {"type": "stdio", "command": "./bin/server", "args": ["./bin/data", "./"]}
    project.write("bin/data", "")
    project.write(".trialrun.yaml", {"environments": {"mcp": {"mcpServers": {"x": server}}}})
    path = project.write("deep/eval.yaml", spec(agent_environment="mcp"))
    loaded = load_spec(path, find_project(path.parent), {}).spec.environment.mcp_servers["x"]
    assert (loaded.command, loaded.args) == (
        f"{project.path}/bin/server",
        (f"{project.path}/bin/data", "./"),
    )


def test_grading_files_that_the_agent_would_see_are_refused(project):
    project.write("repo/answer.txt", "42")
    document = spec(
        agent_environment={"files": [{"src": "repo", "dest": "."}]},
        grading_environment={"files": [{"src": "repo/answer.txt", "dest": "a"}]},
    )
    assert "grading-file-src-agent-visible" in problems(project, document)[0]


def test_a_file_url_with_escapes_does_not_hide_that_the_agent_sees_a_grading_file(project):
    answer = project.write("my repo/answer.txt", "42")
    document = spec(
        agent_environment={"git": {"type": "clone", "url": answer.parent.as_uri()}},
        grading_environment={"files": [{"src": "my repo/answer.txt", "dest": "a"}]},
    )
    assert "grading-file-src-agent-visible" in problems(project, document)[0]
