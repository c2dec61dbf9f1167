import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

from support.backends import client, prepare_podman
from support.specs import grader, only_trial, run, says, shell, spec, stimulus

HARBOR = Path(__file__).parents[3] / ".tools/harbor/bin/python"
EXISTS = grader("file-exists", path="done")
GRADERS = [
    *(says("DONE"), says("absent"), grader("output-contains", substring="x", value="done")),
    *(says(["absent", "DONE"]), says(["absent", "missing"])),
    grader("output-contains", substring="done", case_sensitive=True),
    grader("output-not-contains", substring="done"),
    grader("output-not-contains", substring="done", negate=False),
    *(
        grader("output-matches", pattern=one)
        for one in (r"(?i)^done \d+", "^..$", r"\ud83d", "(?<n>e) 4")
    ),
    grader("output-not-matches", pattern="sorry"),
    *(grader("exit-success"), grader("diff-empty")),
    *(
        grader("file-exists", path=one)
        for one in ("./new.txt", "**/*.{py,md}", "link", "src", "!src/**", "hidden.sh")
    ),
    grader("file-not-exists", path="src/*.py"),
    *(grader("file-contains", path="**", value=one) for one in ("TODO", "todo", "b\r\n")),
    grader("file-not-contains", path="missing", value="a"),
    grader("file-matches", path="*.txt", pattern="^a\\nb\\n$"),
    grader("file-not-matches", path="src/*", pattern="old"),
    *(
        grader("diff-contains", value=one)
        for one in (
            "+TODO",
            "-old",
            "b/src/a.py",
            "hidden.sh",
            ".gitignore",
            "x.log",
            "deleted file",
            "mode 100755",
            "é",
        )
    ),
    grader("diff-not-contains", pattern="(?m)^\\+.*TODO", negate=False),
    grader("run-command", command="sh hidden.sh"),
    grader(
        "run-command",
        command="cat a.py",
        sub_path="src",
        stdout_contains=["new", "w"],
        stdout_not_matches="old",
    ),
    grader(
        "run-command", command="printenv", args=["V"], env={"V": "$1"}, stdout_matches=r"^\$1\n$"
    ),
    grader("run-command", command="echo e >&2; exit 3", expected_exit_code=3, stderr_contains="e"),
]
AGENTS = {
    "idle": "true",
    "good": "echo new > src/a.py; printf 'a\\r\\nb\\r\\n' > new.txt; ln -s new.txt link; echo Done 42",
    "ignored-only": "echo TODO > x.log; chmod +x src/a.py; echo 😀",
    "removes": "rm src/a.py; mkdir src/a.py; echo TODO > src/a.py/é; echo 'exit 0' > hidden.sh; echo sorry",
    "executable": "echo a > run.sh; chmod +x run.sh",
    "hides-by-ignoring": "echo '*' > src/.gitignore; echo TODO >> src/a.py",
    "hides-by-attribute": "echo '* -diff' > .gitattributes; echo TODO >> src/a.py",
    "hides-in-a-repository": "git init -q inner; echo TODO > inner/f; git init -q src; echo new > src/a.py",
    "cache": "mkdir cache; echo '*' > cache/.gitignore; echo TODO > cache/f",
}


def export(project, document, *flags, env=None):
    project.write("eval.yaml", document)
    return project.cli("export", "-e", "eval.yaml", "--exporter", "harbor", *flags, env=env)


def coding_task(project, *graders, **more):
    project.write("repo/src/a.py", "old\n")
    project.write("repo/.gitignore", "*.log\n")
    project.write("hidden.sh", "grep -q new src/a.py")
    return stimulus(
        "s",
        *graders,
        agent_environment={"files": [{"src": "repo", "dest": "."}], **more.pop("environment", {})},
        grading_environment={"files": [{"src": "hidden.sh", "dest": "hidden.sh"}]},
        **more,
    )


def verify(task, folder, agent, *, trajectory=True):
    """Does what the image's build, the agent and test.sh do. Returns the reward and the scores."""
    workspace, logs, baseline = folder / "app", folder / "logs", folder / "baseline"
    for path in (workspace, logs / "agent", logs / "verifier"):
        path.mkdir(parents=True)
    if (task / "environment/workspace").exists():
        shutil.copytree(task / "environment/workspace", workspace, dirs_exist_ok=True)
    script = [sys.executable, "-I", task / "tests/verify.py"]
    if (builder := task / "environment/verify.py").exists():
        subprocess.run([*script[:2], builder, "--baseline", workspace, baseline], check=True)
    said = subprocess.check_output(agent, shell=True, cwd=workspace, text=True).removesuffix("\n")
    steps = [{"source": "user", "message": "absent"}, {"source": "agent", "message": said}]
    if trajectory:
        (logs / "agent/trajectory.json").write_text(json.dumps({"steps": steps}))
    subprocess.run([*script, workspace, logs, baseline])
    rewards = [one.read_text() for one in logs.glob("verifier/reward.*")]
    graders = json.loads((logs / "verifier/graders.json").read_text())["graders"]
    return "".join(rewards).strip(), [one["score"] for one in graders]


@pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)
def test_the_verifier_scores_each_grader_as_trialrun_does(project, tmp_path, agent):
    document = spec(coding_task(project, *GRADERS), executor=shell(agent))
    ours = [one.score for one in only_trial(run(project, document)).grade.details]
    assert export(project, document).exit_code == 0
    reward, theirs = verify(project.path / "harbor/s", tmp_path / "trial", agent)
    assert [one for one, a, b in zip(GRADERS, ours, theirs, strict=True) if a != b] == []
    assert reward == "0"


@pytest.mark.parametrize(
    "environment",
    [{"git": {"type": "worktree", "source": "repo"}}, {"files": [{"src": "repo", "dest": "in"}]}],
)
def test_the_verifier_counts_a_tracked_file_that_a_rule_matches(project, tmp_path, environment):
    project.write("repo/.gitignore", "*.lock\n")
    project.write("repo/a.lock", "1\n")
    commit = "git init -q; git add -f .; git -c user.name=T -c user.email=t@a.test commit -qm One"
    subprocess.run(commit, shell=True, cwd=project.path / "repo", check=True)
    graders = grader("diff-contains", value="a.lock"), grader("diff-not-contains", value="new.lock")
    assert (
        export(project, spec(stimulus("s", *graders), agent_environment=environment)).exit_code == 0
    )
    agent = "cd in; echo 2 | tee a.lock new.lock"
    assert verify(project.path / "harbor/s", tmp_path / "trial", agent) == ("1", [1, 1])


@pytest.mark.parametrize(
    ("scoring", "required", "reward"),
    [
        ({}, False, "0"),
        ({"threshold": 0.5}, False, "1"),
        ({"threshold": 0.5}, True, "0"),
        ({"threshold": 0.5, "weights": {"file-exists": 0.3, "output-contains": 0.7}}, False, "0"),
        ({"threshold": 0}, False, "0"),
    ],
)
def test_the_reward_follows_the_scoring(project, tmp_path, scoring, required, reward):
    export(
        project, spec(stimulus("s", EXISTS, {**says("x"), "required": required}), scoring=scoring)
    )
    assert verify(project.path / "harbor/s", tmp_path, "touch done") == (reward, [1, 0])


@pytest.mark.parametrize(
    "broken",
    [
        grader("output-not-contains", substring="x"),
        grader("run-command", command="echo 1 > ../logs/verifier/reward.json; kill -9 $$"),
        grader("run-command", command="sleep 60", timeout="50ms"),
    ],
)
def test_a_grader_without_a_verdict_leaves_no_reward(project, tmp_path, broken):
    export(project, spec(stimulus("s", EXISTS, broken), scoring={"threshold": 0.1}))
    agent = "touch done; echo 1 > ../logs/verifier/reward.txt"
    assert verify(project.path / "harbor/s", tmp_path, agent, trajectory=False) == ("", [1, 0])


def test_a_stimulus_that_would_be_another_test_is_left_out(project):
    export(project, spec(stimulus("judged", EXISTS)))
    project.write("a.txt", "a")
    server = {"type": "stdio", "command": "x", "env": {"A": "b"}}
    left_out = [
        stimulus("judged", EXISTS, grader("prompt"), rubric=["good"]),
        stimulus("calls", EXISTS, grader("tool-calls", disallowed=["rm"])),
        stimulus("scoped", EXISTS, {**says("x"), "scope": "parent"}),
        stimulus("ungraded"),
        stimulus("turns", EXISTS, turns=["a", "b"]),
        stimulus("talks", EXISTS, user={"persona": "Busy."}),
        stimulus("attached", EXISTS, attachments=["a.txt"]),
        stimulus("simulated", EXISTS, simulation={"tool_overrides": {"shell": "ok"}}),
        stimulus("server", EXISTS, agent_environment={"mcpServers": {"m": server}}),
    ]
    done = export(project, spec(stimulus("kept", EXISTS), *left_out))
    assert (done.exit_code, os.listdir(project.path / "harbor")) == (0, ["kept"]), done.output
    assert all(f"{one['name']}: no task is written" in done.stderr for one in left_out)
    assert export(project, spec(*left_out)).exit_code == 1


def test_only_a_task_of_ours_is_replaced(project):
    export(project, spec(stimulus("a", EXISTS), stimulus("b", EXISTS)))
    done = export(project, spec(stimulus("a", EXISTS, prompt="new")))
    assert "from an earlier export remain: b" in done.stderr
    assert (project.path / "harbor/a/instruction.md").read_text() == "new"
    mine = project.write("harbor/a/task.toml", "mine")
    done = export(project, spec(stimulus("a", EXISTS)))
    assert (done.exit_code, "is in the way" in done.stderr, mine.read_text()) == (1, True, "mine")


def test_no_secret_is_written(project):
    secret = "made-up-0123456789abcdef"
    passed = stimulus("passed", EXISTS, agent_environment={"env": {"API_TOKEN": "${MY_TOKEN}"}})
    told = stimulus("told", EXISTS, prompt="Use ${MY_TOKEN}")
    solved = stimulus("solved", EXISTS, golden_command="login ${MY_TOKEN}")
    done = export(project, spec(passed, told, solved), "--param", f"MY_TOKEN={secret}", "--verbose")
    settings = tomllib.loads((project.path / "harbor/passed/task.toml").read_text())
    assert settings["environment"]["env"] == {"API_TOKEN": "${API_TOKEN}"}
    written = [one.read_text() for one in project.path.glob("harbor/**/*") if one.is_file()]
    assert secret not in "".join(written) + done.output


@pytest.mark.real
def test_harbor_accepts_the_tasks(project):
    project.write("skill/SKILL.md", "---\nname: skill\ndescription: d\n---\n")
    servers = {
        "a": {"type": "stdio", "command": "x", "args": ["y"]},
        "b": {"type": "http", "url": "http://localhost/mcp"},
    }
    environment = {"skills": ["skill"], "env": {"A": "b"}, "mcpServers": servers}
    rich = coding_task(
        project, *GRADERS, environment=environment, golden_command="true", tags={"t": ["a"]}
    )
    prompts = ["# Fix the canary test\nNow.", 'Say "é"', "a"]
    odd = [
        stimulus(name, EXISTS, prompt=one)
        for name, one in zip(("A b", "a/b", "日本"), prompts, strict=True)
    ]
    assert export(project, spec(rich, *odd, defaults={"timeout": "90s"})).exit_code == 0
    check = """
import json, pathlib, tomllib
from harbor.models.task.task import Task

def kept(written, read):
    if isinstance(written, dict):
        return all(kept(value, read[key]) for key, value in written.items())
    return all(map(kept, written, read)) if isinstance(written, list) else written == read

tasks = [Task(path) for path in pathlib.Path("harbor").iterdir() if Task.is_valid_dir(path)]
for task in tasks:  # Harbor ignores a key that it does not know.
    assert kept(tomllib.loads(task.paths.config_path.read_text()), task.config.model_dump())
    assert task.config.agent.timeout_sec == 90
print(json.dumps([task.instruction.removeprefix("<!-- -->\\n") for task in tasks]))
"""
    done = subprocess.run([HARBOR, "-Ic", check], cwd=project.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sorted(json.loads(done.stdout)) == sorted(["hello", *prompts])


@pytest.mark.real
def test_the_image_builds_and_rewards_only_the_solution(project, tmp_path):
    """The base image is empty, and borrows this machine's programs, so no registry is needed."""
    env, base = prepare_podman(tmp_path), "localhost/trialrun-test-borrowed"
    with tarfile.open(tmp_path / "base.tar", "w") as tar:
        for name in filter(os.path.islink, ("/bin", "/lib", "/lib64")):
            tar.add(name)
        tar.add("/tmp", recursive=False)
    path = f"ENV PATH={Path(sys.executable).parent}:/usr/bin"
    client(env, "import", "--quiet", "--change", path, tmp_path / "base.tar", base)
    borrowed = [f"--volume={one}:{one}:ro" for one in {"/usr", sys.prefix, sys.base_prefix}]
    shared = "--network=none", "--pull=never", *borrowed

    graders = (
        grader("run-command", command="sh hidden.sh && grep -qx 'a $b' made"),
        grader("diff-contains", value="+new"),
        grader("diff-not-contains", value="made"),
        says("fixed"),
    )
    steps = [{"step_id": 1, "source": "agent", "message": "Fixed."}]
    golden = {
        "golden_patch": {"inline": "--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-old\n+new\n"},
        "golden_trajectory": {"inline": {"steps": steps}},
    }
    setup = {"commands": ["cat > made <<'END'\na $b\nEND"]}
    document = spec(coding_task(project, *graders, environment=setup, **golden))
    assert export(project, document, f"image={base}").exit_code == 0
    task = project.path / "harbor/s"
    image = client(
        env, "build", "--quiet", "--layers=false", *shared, task / "environment"
    ).split()[-1]

    def reward(agent):
        mounts = [f"--volume={task / name}:/{name}:ro" for name in ("tests", "solution")]
        line = f"mkdir -p /logs/agent /logs/verifier; {agent}; /tests/test.sh >&2; cat /logs/verifier/reward.txt"
        return client(env, "run", "--rm", *shared, *mounts, image, "/bin/sh", "-c", line)

    try:
        assert reward("/solution/solve.sh") == "1\n"
        assert reward("cp /solution/trajectory.json /logs/agent") == "0\n"
    finally:
        client(env, "rmi", "--ignore", image, base)
