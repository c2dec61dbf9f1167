import os
import subprocess
import sys

import pytest

from support.specs import grader, only_trial, patch_of, run, shell, spec, stimulus
from trialrun.stages.workspace import scan as scanning
from trialrun.stages.workspace.changes import Baseline, Tracker
from trialrun.stages.workspace.differ import Differ

FIXTURE = {"files": [{"src": "fixture", "dest": "."}]}


def attempt(project, command, *graders, environment=FIXTURE, **more):
    project.write("fixture/a.txt", "one\n")
    project.write("fixture/dir/b.txt", "two\n")
    graded = stimulus("s", *graders, **more)
    return run(project, spec(graded, executor=shell(command), agent_environment=environment))


def changed(result):
    return [
        line.split(" b/")[-1]
        for line in patch_of(result).splitlines()
        if line.startswith("diff --git")
    ]


def tree(folder):
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in paths
    }


@pytest.mark.parametrize(
    "environment", [FIXTURE, {**FIXTURE, "commands": ["echo set-up >> a.txt"]}]
)
@pytest.mark.parametrize(
    "command",
    [
        "echo more >> a.txt; rm dir/b.txt; printf 'no newline' > new.txt; touch empty",
        r"printf '\0\1\377' > a.txt; printf 'caf\351\r\n' > latin.txt; echo x > run; chmod +x run",
        "rm -r dir; echo file > dir; rm a.txt; mkdir a.txt; echo x > a.txt/inner",
        "rm a.txt; ln -s dir a.txt; ln -s /absent dangling",
        r"""echo x > 'with space'; echo x > 'é"q'; echo x > "$(printf 'new\nline')"; echo x > ./-n; echo x > ':(top)'; echo '#' > .gitignore""",
        "mkdir -p a/b 'x b'; echo 'diff --git b/x b/x' > a/b/a; echo x > 'x b/y'",
    ],
)
def test_the_patch_rebuilds_what_the_agent_left(project, tmp_path, command, environment):
    result = attempt(
        project,
        f"cp -R . {tmp_path}/before; {command}; cp -RP . {tmp_path}/after",
        environment=environment,
    )
    patch = result.run_dir / only_trial(result).trial_dir / "workspace.patch"
    subprocess.run(["git", "apply", patch], cwd=tmp_path / "before", check=True)
    assert tree(tmp_path / "before") == tree(tmp_path / "after")


def test_touching_or_changing_a_mode_is_no_diff(project):
    result = attempt(project, "touch a.txt; chmod +x dir/b.txt; mkdir empty", grader("diff-empty"))
    assert result.passed
    assert only_trial(result).trajectory.alterations.left_out == ("dir/b.txt", "empty/")


def test_an_edit_that_keeps_size_and_time_is_found(project):
    assert changed(attempt(project, "cp -p a.txt ../t; echo ONE > a.txt; touch -r ../t a.txt")) == [
        "a.txt"
    ]


def test_an_edit_in_the_clock_tick_of_the_baseline_is_found(tmp_path, monkeypatch):
    # A clock that never ticks, as a coarse file system's seems to a quick agent.
    real = scanning.signature
    monkeypatch.setattr(
        scanning, "signature", lambda status: real(status)._replace(mtime=5, ctime=5)
    )
    (workspace := tmp_path / "w").mkdir()
    (workspace / "a").write_text("old\n")
    tracker = Tracker(workspace, None, Differ(tmp_path), tmp_path, ())
    baseline = tracker.remember(Baseline(), is_setup=True)
    (workspace / "a").write_text("new\n")
    assert b"-old\n+new\n" in tracker.patch(baseline, lambda data: False).data
    tracker.close()


@pytest.mark.parametrize("temp", ["/dev/shm", None])
@pytest.mark.parametrize("made_by", ["git", "commands"])
def test_an_edit_through_mmap_is_found(project, temp, made_by):
    if temp and not os.path.isdir(temp):
        pytest.skip("there is no tmpfs")
    project.write("repo/a", "1")
    commit = "git init -q; git add .; git -c user.name=T -c user.email=t@example.com commit -qm 1"
    subprocess.run(commit, shell=True, cwd=project.path / "repo", check=True)
    edit = "import mmap; f = open('a', 'r+b'); mmap.mmap(f.fileno(), 0)[0] += 1"
    made = {"git": {"type": "worktree", "source": "repo"}, "commands": ["printf 1 > a"]}
    document = spec(
        stimulus("s", grader("diff-contains", value="+2")),
        executor=shell([sys.executable, "-c", edit]),
        agent_environment={made_by: made[made_by]},
    )
    project.write("eval.yaml", document)
    assert project.cli("eval", "-e", "eval.yaml", env=temp and {"TMPDIR": temp}).exit_code == 0


def test_ignored_files_are_left_out_and_the_record_says_so(project):
    project.write("fixture/.gitignore", "*.log\nbuild/\n")
    project.write("fixture/old.log", "")
    command = "echo x >> old.log; mkdir -p build/deep .cache; touch .cache/data build/deep/x new.log kept; echo '*' > .cache/.gitignore"
    result = attempt(project, command)
    assert changed(result) == [".cache/.gitignore", "kept"]
    assert only_trial(result).trajectory.alterations.left_out == (
        ".cache/data",
        "build/",
        "new.log",
        "old.log",
    )


def test_an_agent_cannot_hide_its_changes_with_gitignore(project):
    result = attempt(project, "echo '*' > .gitignore; echo changed > a.txt", grader("diff-empty"))
    assert (changed(result), result.passed) == ([".gitignore", "a.txt"], False)


def test_planted_git_config_hooks_and_attributes_have_no_effect(project):
    marker = project.path / "ran"
    command = f"""
    git init -q .
    for key in core.fsmonitor diff.external diff.x.textconv filter.x.clean core.pager; do
      git config $key 'touch {marker}'
    done
    printf '#!/bin/sh\\ntouch {marker}' > .git/hooks/post-index-change; chmod +x .git/hooks/*
    printf '* diff=x filter=x\\n*.txt -diff\\n' > .gitattributes
    echo '*' > .git/info/exclude; echo '#' > .gitignore
    echo visible > a.txt"""
    result = attempt(project, command)
    assert "+visible" in patch_of(result)
    assert not marker.exists()
    assert only_trial(result).trajectory.alterations.left_out == (".git/",)


def test_fifos_and_links_capture_nothing_from_outside(project):
    secret = project.write("outside/secret.txt", "outside content")
    command = f"mkfifo pipe .gitignore; ln -s {secret} file; rm -r dir; ln -s {secret.parent} dir"
    reads = grader("file-not-contains", path="**", value="outside content")
    result = attempt(project, command, reads, artifacts={"include": ["**"]})
    assert result.passed
    assert changed(result) == ["dir", "dir/b.txt", "file"]
    kept = [
        path
        for path in (result.run_dir / only_trial(result).trial_dir).rglob("*")
        if path.is_file()
    ]
    assert not any(b"outside content" in path.read_bytes() for path in kept)


@pytest.mark.parametrize("then", ["", "; ln -s {outside} workspace"])
def test_a_deleted_workspace_is_every_file_deleted(project, then):
    outside = project.write("outside/secret.txt", "outside content").parent
    result = attempt(
        project, "cd ..; rm -rf workspace" + then.format(outside=outside), grader("diff-empty")
    )
    assert (changed(result), only_trial(result).passed) == (["a.txt", "dir/b.txt"], False)
    assert (outside / "secret.txt").exists()


def test_a_file_past_the_cap_is_left_out_and_cannot_pass_as_no_change(project):
    graders = grader("diff-not-contains", value="huge"), grader("diff-contains", value="small")
    trial = only_trial(attempt(project, "truncate -s 200M huge; echo small > note", *graders))
    assert [(one.passed, one.errored) for one in trial.grade.details] == [
        (False, True),
        (True, False),
    ]
    assert (trial.trajectory.alterations.cut, trial.trajectory.alterations.left_out) == (
        ("diff",),
        ("huge",),
    )


def test_each_turn_has_its_own_diff(project):
    def in_turn(turn, kind, value):
        return {**grader(kind, value=value), "turn": turn}

    graders = [
        in_turn(0, "diff-contains", "+first"),
        in_turn(0, "diff-not-contains", "second"),
        in_turn(1, "diff-contains", "-first\n+second"),
        grader("diff-not-contains", value="first"),
    ]
    result = attempt(project, "cat > a.txt; echo >> a.txt", *graders, turns=["first", "second"])
    assert [one.passed for one in only_trial(result).grade.details] == [True] * 4
