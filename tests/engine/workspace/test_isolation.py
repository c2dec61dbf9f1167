"""No trial reaches the next one or the user's repository, and what is declared is there."""

import os
import subprocess
import sys

import pytest

from support.specs import (
    grader,
    is_running,
    only_trial,
    patch_of,
    records,
    run,
    shell,
    spec,
    stimulus,
)
from trialrun.base import posix
from trialrun.base.git import REPOSITORY_VARIABLES

OBEY = shell('eval "$TRIALRUN_PROMPT"')
GIT = """git() { command git -c user.name=T -c user.email=t@example.com \
-c protocol.file.allow=always "$@"; }
"""
WORKTREE = {"git": {"type": "worktree", "source": "repo"}}
DAEMON = """
import os, sys, time
os.chdir(sys.argv[2]); os.setsid()
if pid := os.fork():
    open(sys.argv[1], "w").write(str(pid))
    os._exit(0)
os.closerange(0, 1000)
os.execve("/bin/sleep", ["sleep", "60"], {})
"""


def sh(project, script):
    line = ["sh", "-ec", GIT + script]
    return subprocess.run(line, cwd=project.path, check=True, capture_output=True, text=True).stdout


def said(project, environment, *prompts):
    tasks = [stimulus(f"s{n}", prompt=GIT + prompt) for n, prompt in enumerate(prompts)]
    result = run(project, spec(*tasks, executor=OBEY, agent_environment=environment), workers=1)
    return [one.error or one.trajectory.output for one in result.trials()]


@pytest.fixture
def repo(project):
    sh(project, "git init -qb main repo; cd repo; echo 1 > a; git add .; git commit -qm One")
    return project.path / "repo"


def daemon(project, name, folder="/"):
    script = project.write("daemon.py", DAEMON)
    return f"env -i {sys.executable} -S {script} {project.path}/{name} {folder}"


@pytest.mark.skipif(not posix.can_tag(), reason="only Linux can tell whose such a daemon is")
def test_a_daemon_ends_with_its_own_trial_and_no_other(project):
    def alive(name):
        return f"ps -o stat= -p $(cat {project.path}/{name}) | grep -qv Z"

    short = f"{daemon(project, 'short')}; until [ -s {project.path}/long ]; do sleep 0.05; done"
    long = f"""{daemon(project, "long")}; until [ -s {project.path}/short ]; do sleep 0.05; done
    while {alive("short")}; do sleep 0.05; done; {alive("long")} && echo mine lives"""
    tasks = stimulus("short", prompt=short), stimulus("long", prompt=long)
    result = run(project, spec(*tasks, executor=OBEY, defaults={"timeout": "40s"}), workers=2)
    assert sorted(one.trajectory.output for one in result.trials()) == ["", "mine lives"]
    assert not is_running((project.path / "long").read_text())


@pytest.mark.skipif(not posix.can_tag(), reason="only Linux adopts orphans")
def test_a_workspace_is_not_reused_while_a_stray_may_hold_it(project):
    stray = project.write(
        "stray.py",
        """
import os, resource, sys, time
resource.setrlimit(10, (-1, -1))
here = os.open("inner", os.O_RDONLY); os.chdir("/")
if os.fork(): os._exit(0)
os.setsid()
open(sys.argv[1] + "/ready", "w").close()
while not os.path.exists(sys.argv[1] + "/go"): time.sleep(0.01)
try: os.open("late", os.O_CREAT, dir_fd=here)
finally: open(sys.argv[1] + "/done", "w").close()
""",
    )
    project.write("fixture/inner/a", "")
    start = f"env -i {sys.executable} -S {stray} $P >/dev/null 2>&1; until [ -e $P/ready ]; do sleep 0.01; done"
    look = "touch $P/go; until [ -e $P/done ]; do sleep 0.01; done; ls inner"
    tasks = stimulus("a", prompt=start), stimulus("b", prompt=look)
    environment = {"files": [{"src": "fixture", "dest": "."}]}
    project.write("eval.yaml", spec(*tasks, executor=OBEY, agent_environment=environment))
    project.cli("eval", "-e", "eval.yaml", "--workers", "1", env={"P": str(project.path)})
    assert records(project.latest_run())[1]["trajectory"]["output"] == "a"


def test_as_on_macos_an_orphan_is_known_by_its_folder_and_nothing_is_reused(project, monkeypatch):
    monkeypatch.setattr(posix, "can_tag", lambda: False)
    monkeypatch.setattr("psutil.Process.environ", lambda self: {})
    mended = []
    monkeypatch.setattr("trialrun.stages.workspace.pool.mend", lambda *given: mended.append(given))
    project.write("fixture/a", "")
    environment = {"files": [{"src": "fixture", "dest": "."}]}
    check = f"ps -o stat= -p $(cat {project.path}/pid) | grep -v Z; true"
    assert said(project, environment, daemon(project, "pid", "."), check) == ["", ""]
    assert not mended


def test_an_orphan_that_falls_to_the_callers_own_process_is_known_by_its_folder(project):
    project.write("eval.yaml", spec(executor=shell(daemon(project, "pid", "."))))
    script = """
import trialrun
from trialrun.base import posix
posix.adopt_orphans()  # As the first process of a container does.
posix.can_tag = lambda: False
trialrun.evaluate("eval.yaml")
"""
    subprocess.run([sys.executable, "-c", script], cwd=project.path, check=True)
    assert not is_running((project.path / "pid").read_text())


@pytest.mark.parametrize("fixture", [{}, {"files": [{"src": "eval.yaml", "dest": "a"}]}])
def test_what_a_plugin_does_to_the_folder_itself_reaches_no_later_trial(project, fixture):
    project.write(
        "toucher.py",
        """
import os
class Toucher:
    name = "toucher"
    async def execute(self, ctx):
        was_touched = os.stat(ctx.workspace).st_mtime == 5
        os.utime(ctx.workspace, (5, 5))
        return str(was_touched)
def register_executors(registry):
    registry.register(Toucher())
""",
    )
    document = spec(executor="toucher", agent_environment=fixture, defaults={"runs": 4})
    result = run(project, document, executor_plugin="./toucher.py", workers=1)
    assert [one.trajectory.output for one in result.trials()] == ["False"] * 4


@pytest.mark.parametrize("kind", ["worktree", "clone"])
def test_a_git_environment_is_the_trials_own(project, repo, kind):
    state = "git for-each-ref; git stash list; cat .git/config; ls .git/hooks"
    sh(project, "cd repo; git config user.name Ada; git branch other")
    before = sh(project, f"cd repo; {state}; find .git -type f | sort")
    vandal = """git checkout -qb fix; echo 2 > a; git commit -qam Two; git tag t; echo 3 > a
    git stash -q; git config a.b c; touch .git/hooks/pre-push; git push -q origin fix; true"""
    look = "git for-each-ref; git stash list; git config a.b; ls .git/hooks; git ls-remote -q; true"
    clone = {"git": {"type": "clone", "url": repo.as_uri()}}
    first, _, last = said(project, clone if kind == "clone" else WORKTREE, look, vandal, look)
    assert first == last and "refs/heads/other" in first
    assert sh(project, f"cd repo; {state}; find .git -type f | sort") == before


def test_a_clone_from_a_server_can_fetch_but_not_push(project, repo, monkeypatch):
    url = "https://git.invalid/repo"  # Git rewrites it, so nothing leaves this machine.
    config = project.write("gitconfig", f'[url "{repo}"]\ninsteadOf = {url}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    work = "git fetch -q && git branch mine && ! git push -q origin mine && echo refused"
    assert said(project, {"git": {"type": "clone", "url": url}}, work) == ["refused"]
    assert sh(project, "git -C repo branch -l mine") == ""


def test_a_commit_during_the_run_reaches_no_later_trial(project, repo):
    commit = f"cd {repo}; echo 2 > a; git commit -qam Two; git tag new; cat a"
    assert said(project, WORKTREE, commit, "cat a; git tag") == ["2", "1"]


def test_in_place_the_repository_around_the_workspace_says_what_is_tracked(project, repo):
    script = """cd repo; mkdir sub; echo '*.lock' > sub/.gitignore; echo 1 > sub/a.lock
    git add -f .; git commit -qm Two"""
    sh(project, script)
    document = spec(executor=shell("echo 2 | tee a.lock new.lock"))
    patch = patch_of(run(project, document, in_place=True, workspace=repo / "sub"))
    assert "a.lock" in patch and "new.lock" not in patch


@pytest.mark.parametrize("environment", [WORKTREE, {"files": [{"src": "repo", "dest": "."}]}])
def test_the_record_names_a_change_that_only_the_index_or_a_mode_shows(project, repo, environment):
    prompts = ["touch -t 200101010000 a; git status", "git rm -q --cached a", "chmod o+w a"]
    tasks = [stimulus(f"s{n}", prompt=prompt) for n, prompt in enumerate(prompts)]
    result = run(project, spec(*tasks, executor=OBEY, agent_environment=environment), workers=1)
    found = [one.trajectory.alterations for one in result.trials()]
    assert [one and one.left_out for one in found] == [None, (".git/",), ("a",)]


def test_a_fixture_that_is_a_linked_worktree_is_cut_off_from_its_repository(project, repo):
    sh(project, "git -C repo worktree add -q ../linked")
    said(project, {"files": [{"src": "linked", "dest": "."}]}, "git branch mine; true")
    assert sh(project, "git -C repo branch --list mine") == ""


def test_gits_repository_variables_reach_no_child(project, repo, monkeypatch):
    names = sh(project, "git rev-parse --local-env-vars").split()
    assert set(names) <= REPOSITORY_VARIABLES
    for name in names:
        monkeypatch.setenv(name, str(repo / "nonsense"))
    clean = "! env | grep nonsens[e]"
    task = stimulus("s", grader("run-command", command=clean), prompt=f"touch new; {clean}")
    environment = {**WORKTREE, "commands": [clean]}
    result = run(project, spec(task, executor=OBEY, agent_environment=environment))
    assert result.passed and "b/new" in patch_of(result)


def test_git_does_not_find_a_repository_around_the_temporary_folder(project, repo):
    project.write("eval.yaml", spec(executor=shell("! git rev-parse --git-dir")))
    project.cli("eval", "-e", "eval.yaml", env={"TMPDIR": str(repo)})
    assert [row["status"] for row in records(project.latest_run())] == ["success"]


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize(
    "environment",
    [WORKTREE, {"files": [{"src": "repo", "dest": "in"}]}, {"commands": ["cp -R REPO in"]}],
)
def test_a_tracked_file_counts_though_a_rule_matches_it(project, hashes, environment):
    script = f"""git init -q --object-format={hashes} repo; cd repo; echo '*.lock' > .gitignore
    echo 1 > a.lock; git add -f .; git commit -qm One; git update-index --split-index"""
    sh(project, script)
    if "commands" in environment:
        environment = {"commands": [f"cp -R {project.path}/repo in"]}
    agent = shell("cd in; echo 2 | tee a.lock new.lock; rm -rf .git")
    patch = patch_of(run(project, spec(executor=agent, agent_environment=environment)))
    assert "a.lock" in patch and "new.lock" not in patch


def test_an_agents_rule_keeps_a_folder_out_of_the_patch_but_not_out_of_the_record(project):
    agent = "mkdir -p node_modules/a; touch node_modules/a/.gitignore; echo '*' > .gitignore"
    result = run(project, spec(executor=shell(agent)))
    trajectory = only_trial(result).trajectory
    assert "b/.gitignore" in patch_of(result) and "node_modules" not in patch_of(result)
    assert trajectory.alterations.left_out == ("node_modules/",)
    assert trajectory.file_changes.added == (".gitignore", "node_modules/a/.gitignore")


@pytest.mark.parametrize("kind", ["worktree", "clone"])
def test_submodules_are_brought_along_or_refused_by_name(project, repo, kind):
    script = """for name in inner lib; do git init -q $name; echo $name > $name/text; done
    git -C inner add .; git -C inner commit -qm One
    cd lib; git submodule add -q ../inner; git add .; git commit -qm One
    cd ../repo; git submodule add -q ../lib vendor/lib; git commit -qm Two
    git submodule update -q --init --recursive"""
    sh(project, script)
    source = WORKTREE if kind == "worktree" else {"git": {"type": "clone", "url": repo.as_uri()}}
    work = "git status -s; cd vendor/lib; cat text inner/text; git branch mine; git push -q origin mine; true"
    assert said(project, source, work) == ["lib\ninner"]
    assert sh(project, "git -C lib branch -l mine; git -C repo/vendor/lib branch -l mine") == ""

    sh(project, "rm -rf lib repo/vendor/lib")
    assert 'the submodule "vendor/lib" would be empty' in said(project, source, "true")[0]
    assert said(project, {**source, "commands": ["rmdir vendor/lib"]}, "cat a") == ["1"]


def test_what_a_skill_links_to_is_brought_along_but_never_an_answer(project):
    skill = project.write("skills/a/SKILL.md", "---\nname: a\ndescription: A\n---\n").parent
    project.write("shared/style.md", "style\n")
    project.write("more.md", "more\n")
    project.write("answer", "42")
    links = {"shared/more.md": "../more.md", "skills/a/refs": "../../shared"}
    links |= {"skills/a/hint": "../../answer", "skills/a/same": "SKILL.md"}
    for name, target in links.items():
        (project.path / name).symlink_to(target)
    document = spec(
        executor=shell("cat a/refs/*; ls a; readlink a/same; echo changed > a/refs/more.md"),
        agent_environment={"skills": [str(skill)]},
        grading_environment={"files": [{"src": "answer", "dest": "answer"}]},
    )
    output = only_trial(run(project, document)).trajectory.output
    assert sorted(output.split()) == ["SKILL.md", "SKILL.md", "more", "refs", "same", "style"]
    assert (project.path / "more.md").read_text() == "more\n"


@pytest.mark.parametrize("target", ["../absent", "..", os.__file__])
def test_a_skills_link_that_cannot_be_brought_is_refused_by_name(project, target):
    (project.write("a/SKILL.md", "").parent / "link").symlink_to(target)
    result = run(project, spec(agent_environment={"skills": ["a"]}))
    assert "a/link links to" in result.summary.evals[0].error


def test_eval_names_a_file_that_a_skill_refers_to_and_will_not_have(project):
    project.write("a/SKILL.md", "See [b](../b/SKILL.md) and [the style](../shared/style.md).")
    project.write("b/SKILL.md", "")
    project.write("shared/style.md", "")
    project.write("eval.yaml", spec(agent_environment={"skills": ["a", "b"]}))
    output = " ".join(project.cli("eval", "-e", "eval.yaml").output.split())
    assert "links to ../shared/style.md, which" in output
