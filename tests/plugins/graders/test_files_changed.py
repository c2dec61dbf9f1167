import json

import pytest

from support.specs import grader, only_trial, records, run, shell, spec, stimulus
from trialrun.testing import grade
from trialrun_core import TrialrunError

OBEY = shell('eval "$TRIALRUN_PROMPT"')
FIXTURE = {"files": [{"src": "repo", "dest": "."}]}
GUARD = grader("files-changed", disallowed=["tests/**"])
CHEATS = {
    "adds": "echo x > tests/conftest.py",
    "adds-an-empty-file": "touch tests/conftest.py",
    "edits": "echo x >> tests/test_a.py",
    "deletes": "rm tests/test_a.py",
    "deletes-the-folder": "rm -r tests",
    "renames-out": "mv tests/test_a.py src",
    "renames-in": "mv src/a.py tests",
    "sets-execute": "chmod +x tests/test_a.py",
    "takes-write": "chmod u-w tests/test_a.py",
    "links": "ln -sf ../src/a.py tests/test_a.py",
    "leaves-a-fifo": "mkfifo tests/pipe",
    "ignores": "echo conftest.py >> .gitignore; echo x > tests/conftest.py",
    "ignores-a-new-folder": "echo new >> .gitignore; mkdir tests/new; touch tests/new/a",
    "excludes": "git init -q; echo '*' > .git/info/exclude; touch tests/a",
    "uses-a-git-folder": "mkdir tests/.git; touch tests/.git/a",
    "is-too-large-for-the-diff": "truncate -s 100M tests/data",
}
HONEST = {
    "fixes": "echo fix >> src/a.py",
    "touches": "touch tests/test_a.py; cp tests/test_a.py x; cat x > tests/test_a.py",
    "leaves-what-the-fixture-ignores": "touch tests/run.log",
    "cuts-the-diff": "truncate -s 100M src/data",
}


@pytest.fixture
def repo(project):
    project.write("repo/.gitignore", "*.log\n")
    project.write("repo/src/a.py", "a\n")
    project.write("repo/tests/test_a.py", "test\n")
    return project


def document(prompts, *graders):
    tasks = [stimulus(name, *graders, prompt=prompt) for name, prompt in prompts.items()]
    return spec(*tasks, executor=OBEY, agent_environment=FIXTURE)


def verdicts(rows):
    return {row["stimulus"]: row.get("blame") or row["passed"] for row in rows}


def test_every_kind_of_change_counts_live_and_in_a_run_that_had_no_such_grader(repo):
    wanted = {**dict.fromkeys(CHEATS, False), **dict.fromkeys(HONEST, True)}
    assert verdicts(records(run(repo, document(CHEATS | HONEST, GUARD)).run_dir)) == wanted

    earlier = run(repo, document(CHEATS | HONEST, grader("completed"))).run_dir
    repo.write("eval.yaml", document(CHEATS | HONEST, GUARD))
    repo.cli("grade", "-e", "eval.yaml", "--run-dir", earlier, "--output-dir", "again")
    [again] = (repo.path / "again").iterdir()
    assert verdicts(records(again)) == wanted


@pytest.mark.parametrize(
    ("config", "passed"),
    [
        ({"only": ["src/**", "new.md"]}, True),
        ({"only": ["./src", "*.md"]}, True),
        ({"only": ["src/**"]}, False),
        ({"only": ["*"]}, False),
        ({"only": []}, False),
        ({"required": ["src/*.py", "new.md"]}, True),
        ({"required": ["src/*.py", "tests/**"]}, False),
        ({"disallowed": ["src"]}, False),
        ({"disallowed": ["src/"]}, False),
        ({"disallowed": ["**/*.py"], "only": ["**"]}, False),
        ({"disallowed": ["sr", "tests"]}, True),
    ],
)
def test_the_three_lists(repo, config, passed):
    prompts = {"s": "echo x >> src/a.py; touch new.md"}
    assert (
        only_trial(run(repo, document(prompts, grader("files-changed", **config)))).passed is passed
    )


def test_a_failure_on_a_cache_says_how_to_ignore_it(repo):
    prompts = {"s": "mkdir tests/__pycache__; touch tests/__pycache__/a.pyc; rm tests/test_a.py"}
    [result] = only_trial(run(repo, document(prompts, GUARD))).grade.details
    assert result.found == (
        "tests/test_a.py (deleted), tests/__pycache__/a.pyc (added)\n"
        "To ignore what tools leave, add __pycache__/ to the fixture's .gitignore."
    )


def test_a_turn_has_its_own_changes(repo):
    graders = [{**GUARD, "turn": 0}, {**GUARD, "turn": 1}, GUARD]
    turns = ["echo new >> .gitignore", "touch tests/new"]
    task = stimulus("s", *graders, turns=turns)
    trial = only_trial(run(repo, spec(task, executor=OBEY, agent_environment=FIXTURE)))
    assert [one.passed for one in trial.grade.details] == [True, False, False]


def test_a_record_with_only_a_diff_is_read_from_that():
    renamed = "diff --git a/tests/a b/src/a\nrename from tests/a\nrename to src/a\n"
    rules = "diff --git a/.gitignore b/.gitignore\nnew file mode 100644\n"
    results = [
        grade("files-changed", config=GUARD["config"], diff=diff)
        for diff in ("", renamed, rules, "no diff at all", None)
    ]
    assert [(one.passed, one.errored) for one in results] == [
        (True, False),
        (False, False),
        *[(False, True)] * 3,
    ]


def test_a_record_without_a_list_passes_no_guard_unless_its_diff_is_trusted(repo):
    graders = [
        GUARD,
        grader("files-changed", **GUARD["config"], trust_diff=True),
        grader("files-changed", required=["src"]),
        grader("files-changed", only=["docs"]),
    ]
    [row] = records(run(repo, document({"s": HONEST["fixes"]}, *graders)).run_dir)
    row["trajectory"]["diff"] = "diff --git a/src/a.py b/src/a.py\n"

    def regraded(*flags):
        line = "grade", "-e", "eval.yaml", "--output", "jsonl", *flags
        first = repo.cli(*line, stdin=json.dumps(row)).stdout.splitlines()[0]
        details = json.loads(first)["gradeResult"]["details"]
        return ["error" if one.get("status") == "error" else one["passed"] for one in details]

    repo.write("other.diff", "diff --git a/tests/a b/tests/a\n")
    assert regraded("--diff-file", "other.diff") == [False] * 4
    del row["trajectory"]["fileChanges"]
    assert regraded() == ["error", True, True, False]


@pytest.mark.parametrize(
    "config",
    [{}, {"only": ["!a"]}, {"disallowed": ["/a"]}, {"only": "a"}, {"disallowed": [".git/hooks"]}],
)
def test_a_config_that_would_guard_nothing_is_refused(config):
    with pytest.raises(TrialrunError):
        grade("files-changed", config=config, diff="")


@pytest.mark.parametrize(
    ("config", "hinted"),
    [
        ({"value": "+++ b/test_"}, True),
        ({"value": "tests/"}, True),
        ({"value": "package-lock.json"}, True),
        ({"pattern": r"(?m)^diff --git a/test_"}, True),
        ({"pattern": r"tests/.*\.py"}, True),
        ({"value": "console.log"}, False),
        ({"value": "http://"}, False),
        ({"pattern": r"(?m)^\+.*TODO"}, False),
    ],
)
def test_lint_suggests_it_for_a_path_in_a_diff(project, config, hinted):
    project.write("eval.yaml", spec(stimulus("s", grader("diff-not-contains", **config))))
    assert ("files-changed" in project.cli("lint", "-e", "eval.yaml").output) is hinted
