"""Trials at the far end of a channel: what goes there, and what comes back."""

import hashlib
import json
import os
import random
import signal
import subprocess

import psutil

from support.cli import started
from support.judges import block, grade_answer, submit
from support.model_server import Fail, ModelServer
from support.specs import emit, grader, records, says, shell, spec, stimulus, wait_for

OBEY = shell('eval "$(cat)"')
SECRET, OTHER = "made-up-secret-7a41c9e0", "made-up-secret-b3d5f812"
SKILL = "---\nname: s\ndescription: A skill\n---\n"


def evaluate(project, document, *flags, env=None, code=0, path="eval.yaml"):
    project.write(path, document)
    done = project.cli("eval", "-e", path, *flags, env=env)
    assert (done.exit_code, "Traceback" in done.output) == (code, False), done.output
    return done


def by_name(project):
    return {one["stimulus"]: one for one in records(project.latest_run())}


def stored(project):
    return b"".join(one.read_bytes() for one in project.latest_run().rglob("*") if one.is_file())


def staged(*sources):
    return {"files": [{"src": str(source), "dest": "."} for source in sources]}


def test_files_arrive_as_they_would_be_staged_here(project, remote, tmp_path):
    large = random.Random(1).randbytes(3 << 20)
    project.write("real/large", large)
    project.write("real/run.sh", "#!/bin/sh\n")
    project.write("real/ü ber/" + os.fsdecode(b"\xff"), "")
    (project.path / "real/empty").mkdir()
    (project.path / "real/inner").symlink_to("run.sh")
    (project.path / "real/outer").symlink_to("/nowhere")
    (project.path / "absolute").symlink_to(project.path / "real")
    (project.path / "relative").symlink_to("absolute")
    (tmp_path / "outside").write_text("outside")
    task = stimulus(
        prompt="find . -printf '%p %y %m %l\\n' | sort; sha256sum large; cp large back",
        agent_environment=staged("../relative", tmp_path / "outside"),
        artifacts={"include": ["back"]},
    )
    seen = []
    for flags in ((), remote()):
        evaluate(project, spec(task, executor=OBEY), *flags, path="evals/eval.yaml")
        trial = by_name(project)["s"]
        back = project.latest_run() / trial["trialDir"] / "artifacts/back"
        seen.append([trial["trajectory"][key] for key in ("output", "stimulus")])
        assert back.read_bytes() == large
    assert seen[0] == seen[1]
    assert hashlib.sha256(large).hexdigest() in seen[1][0]
    assert list((tmp_path / "far").iterdir()) == []


def test_only_what_is_named_goes_and_a_skill_brings_no_answers(project, remote, tmp_path):
    project.write(".env", "private")
    project.write("skill/SKILL.md", SKILL)
    project.write("skill/answer", "42")
    (project.path / "s").symlink_to(project.path / "skill")
    task = stimulus(
        "s",
        grader("run-command", command="grep 42 answer"),
        grader("file-not-exists", path=".env"),
        prompt=f"ls s; find {tmp_path}/far -name .env",
        agent_environment={"skills": ["../s"]},
        grading_environment={"files": [{"src": "answer", "dest": "answer"}]},
    )
    evaluate(
        project, spec(task, executor=OBEY), *remote(), "--require-pass", path="skill/eval.yaml"
    )
    assert by_name(project)["s"]["trajectory"]["output"] == "SKILL.md"


def test_a_servers_own_files_go_and_the_machines_programs_do_not(project, remote):
    project.write("server.py", "the server")
    servers = {"own": {"type": "stdio", "command": "/bin/cat", "args": ["./server.py"]}}
    prompt = """python3 -c 'import json, os, subprocess
one = json.load(open(os.environ["TRIALRUN_MCP_CONFIG"]))["mcpServers"]["own"]
print(one["command"].count("/"), "/far/" in one["args"][0], flush=True)
subprocess.run([one["command"], *one["args"]])'"""
    task = stimulus(prompt=prompt, agent_environment={"mcpServers": servers})
    evaluate(project, spec(task, executor=OBEY), *remote())
    assert by_name(project)["s"]["trajectory"]["output"] == "2 True\nthe server"


def test_a_repository_goes_without_its_settings_and_errors_name_our_paths(project, remote):
    project.write("my repo/sub/file", "one\n")
    script = """git init -q; git config user.name T; git config user.email t@example.com; git add .
    git commit -qm One; git tag first; echo two > sub/file; git commit -qam Two
    git remote add origin /somewhere; git worktree add -q --detach ../linked first"""
    subprocess.run(script, shell=True, cwd=project.path / "my repo", check=True)
    (project.path / "plain").mkdir()
    sources = {
        "tag": {"type": "worktree", "source": "my repo/sub", "ref": "first"},
        "linked": {"type": "worktree", "source": "linked"},
        "url": {"type": "clone", "url": (project.path / "my repo").as_uri()},
        "wrong": {"type": "worktree", "source": "my repo", "ref": "nothing"},
        "plain": {"type": "worktree", "source": "plain"},
    }
    prompt = "cat sub/file; git remote -v | grep -v file:; true"
    tasks = [stimulus(n, prompt=prompt, agent_environment={"git": g}) for n, g in sources.items()]
    evaluate(project, spec(*tasks, executor=OBEY), *remote(), code=1)
    trials = by_name(project)
    said = [trials[name]["trajectory"]["output"] for name in ("tag", "linked", "url")]
    assert said == ["one", "one", "two"]
    assert trials["tag"]["trajectory"]["stimulus"]["environment"]["git"]["source"] == "my repo/sub"
    assert f"git -C {project.path}/my repo rev-parse" in trials["wrong"]["error"]
    assert "not a git repository" in trials["plain"]["error"]
    assert b"/repositories/" not in stored(project)


def test_submodules_and_what_a_skill_links_to_go_along(project, remote):
    project.write("lib/text", "lib\n")
    skill = project.write("skills/a/SKILL.md", "---\nname: a\ndescription: A\n---\n").parent
    (skill / "absolute").symlink_to(project.write("shared/one", "one\n"))
    (skill / "relative").symlink_to("../../shared/one")
    script = """git() { command git -c user.name=T -c user.email=t@example.com "$@"; }
    git init -q repo; cd lib; git init -q; git add .; git commit -qm One; cd ../repo
    git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm One"""
    subprocess.run(["sh", "-ec", script], cwd=project.path, check=True)
    environment = {"git": {"type": "worktree", "source": "repo"}, "skills": ["skills/a"]}
    task = stimulus(prompt="cat lib/text a/absolute a/relative", agent_environment=environment)
    evaluate(project, spec(task, executor=OBEY), *remote())
    assert by_name(project)["s"]["trajectory"]["output"] == "lib\none\none"


def test_a_kept_workspace_comes_back(project, remote):
    for word in ("first", "second"):
        task = stimulus(prompt=f"mkdir d; echo made > d/{word}; ln -s d/{word} link; pwd")
        evaluate(project, spec(task, executor=OBEY), *remote(), "--workspace", "kept")
    trial, kept = by_name(project)["s"], project.path / "kept/main/s"
    assert trial["workspacePath"] == trial["trajectory"]["output"] == str(kept)
    assert (os.listdir(kept / "d"), (kept / "link").read_text()) == (["second"], "made\n")


def test_our_secrets_are_redacted_without_being_sent(project, remote):
    project.write("settings", SECRET)
    task = stimulus(
        prompt="cp settings copy; cat copy; echo ${CLIENT_KEY:- unset}",
        agent_environment=staged("settings"),
        artifacts={"include": ["copy"]},
    )
    evaluate(project, spec(task, executor=OBEY), *remote(), env={"CLIENT_KEY": SECRET})
    trajectory = by_name(project)["s"]["trajectory"]
    assert trajectory["output"] == "[REDACTED:CLIENT_KEY]unset"
    assert set(trajectory["alterations"]["redacted"]) == {"output", "events", "diff", "workspace"}
    assert SECRET.encode() not in stored(project)


def test_a_secret_param_is_kept_out_of_a_binary_patch(project, remote):
    task = stimulus(prompt="printf '\\0${MY_TOKEN}' > binary")
    evaluate(project, spec(task, executor=OBEY), *remote(), "--param", f"MY_TOKEN={SECRET}")
    assert b"GIT binary patch" not in stored(project)
    assert SECRET.encode() not in stored(project)


def test_one_name_with_two_values_is_never_restored_as_either(project, remote):
    project.write("ours", SECRET)
    task = stimulus(prompt="cat ours; echo $A_KEY", agent_environment=staged("ours"))
    evaluate(project, spec(task, executor=OBEY), *remote(A_KEY=OTHER), env={"A_KEY": SECRET})
    trajectory = by_name(project)["s"]["trajectory"]
    assert trajectory["output"] == "[REDACTED:A_KEY]" * 2
    assert trajectory["alterations"]["secrets"] == {"A_KEY": ""}


def test_the_judge_is_called_with_the_workers_key_and_its_rate_limits_come_back(project, remote):
    task = stimulus("s", grader("prompt"), prompt="echo $JUDGE_LOGIN", rubric=["Good"])
    with ModelServer() as server:
        server.script("", Fail(429, retry_after=0, times=1), submit(**grade_answer(5, {"Good": 5})))
        endpoint = block(server, apiKeyEnv="JUDGE_LOGIN")
        document = spec(task, executor=OBEY, defaults={"judge_provider": endpoint})
        done = evaluate(project, document, *remote(), env={"JUDGE_LOGIN": SECRET}, code=1)
        assert "cannot judge: the provider block names JUDGE_LOGIN" in done.stderr
        done = evaluate(project, document, *remote(JUDGE_LOGIN=OTHER), "--require-pass")
    assert by_name(project)["s"]["trajectory"]["output"] == "[REDACTED:JUDGE_LOGIN]"
    assert "heard of a rate limit of 0 s" in done.stderr


def test_phases_and_warnings_arrive_while_it_runs(project, remote, tmp_path):
    project.write(
        "watch.py",
        "class Watch:\n"
        "    def on_trial_phase(self, item_id, phase, detail):\n"
        "        with open('phases', 'a') as file: print(phase, detail and detail.grader_name, file=file)\n"
        "    def on_trial_result(self, event): pass\n"
        "    def on_run_complete(self, summary, artifacts): pass\n"
        "def register_reporters(registry): registry.register(Watch())\n",
    )
    project.write(
        "limited.py",
        "import asyncio, os\n"
        "from trialrun_core import TransientError\n"
        "class Limited:\n"
        "    name, tries = 'limited', 0\n"
        "    async def execute(self, ctx):\n"
        f"        while not os.path.exists('{project.path}/phases'): await asyncio.sleep(0.01)\n"
        "        ctx.warn(f'look in {ctx.spec_dir}')\n"
        "        self.tries += 1\n"
        "        if self.tries == 1: raise TransientError('slow down', retry_after=0, rate_limited=True)\n"
        "        return 'hello'\n"
        "def register_executors(registry): registry.register(Limited())\n",
    )
    flags = "--executor-plugin", "./limited.py", "--reporter-plugin", "./watch.py"
    document = spec(stimulus("s", says("hello")), executor="limited")
    done = evaluate(project, document, *remote(), *flags, "--require-pass")
    assert (project.path / "phases").read_text().splitlines() == [
        *["preparing None", "running-prompt None"] * 2,
        "running-graders output-contains 'hello'",
        "completed None",
    ]
    assert f"look in {project.path} [" in done.output
    assert "retrying: slow down" in done.output


def test_a_kill_during_grading_does_not_cost_the_agents_run(project, remote, tmp_path):
    slow = grader(
        "run-command", command=f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; cat made"
    )
    prompt = f"echo ran >> {tmp_path}/runs; echo > made;" + emit(
        "token_usage", inputTokens=1, outputTokens=1
    )
    project.write("eval.yaml", spec(stimulus("s", slow, prompt=prompt), executor=OBEY))
    with started(project, "eval", "-e", "eval.yaml", *remote()) as process:
        wait_for(
            lambda: [one for one in project.path.rglob("trajectory.json") if one.stat().st_size]
        )
        process.kill()
    wait_for(lambda: not list((tmp_path / "far").iterdir()))
    (tmp_path / "go").touch()
    done = project.cli("resume", project.latest_run())
    assert done.exit_code == 0, done.output
    assert by_name(project)["s"]["gradeResult"]["passed"]
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_worker_that_is_told_to_stop_is_lost_and_its_agent_is_not_blamed(
    project, remote, tmp_path
):
    project.write("eval.yaml", spec(executor=shell(f"touch {tmp_path}/began; sleep 300")))
    with started(project, "eval", "-e", "eval.yaml", *remote(), "--max-retries", "0") as process:
        wait_for((tmp_path / "began").exists)
        [server] = psutil.Process(process.pid).children()
        server.send_signal(signal.SIGTERM)
        process.communicate()
    trial = by_name(project)["s"]
    assert (trial["blame"], trial["error"]) == (
        "harness",
        "worker far was lost: its Trialrun process ended",
    )
    assert list((tmp_path / "far").iterdir()) == []


def test_saved_trials_are_graded_there_on_a_rebuilt_or_a_given_workspace(project, remote):
    project.write("base", "base\n")
    check = grader("run-command", command='cat base made && test -n "$ONLY_THERE"')
    task = stimulus("s", check, prompt="echo > made", agent_environment=staged("base"))
    evaluate(project, spec(task, executor=OBEY), "--skip-grade")
    first, flags = project.latest_run(), [*remote(ONLY_THERE="yes"), "--require-pass"]
    done = project.cli("grade", "--run-dir", first, *flags)
    assert done.exit_code == 0, done.output

    project.write("given/base", "")
    lines = (first / "results.jsonl").read_text()
    for passed in (False, True):
        line = "grade", "-e", "eval.yaml", "--workspace", "given", "--output", "jsonl"
        done = project.cli(*line, *flags, stdin=lines)
        assert json.loads(done.stdout)["gradeResult"]["passed"] is passed, done.output
        project.write("given/made", "")


def test_a_plugin_that_cannot_load_there_stops_the_run_before_it_starts(project, remote):
    project.write(
        "picky.py",
        "import os\n"
        "class Picky:\n"
        "    name = os.environ['HERE']\n"
        "    def grade(self, ctx): ...\n"
        "def register_graders(registry): registry.register(Picky())\n",
    )
    flags = *remote(), "--grader-plugin", "./picky.py"
    done = evaluate(project, spec(), *flags, env={"HERE": "yes"}, code=1)
    assert "KeyError: 'HERE'" in done.stderr
    assert f'grader plugin "{project.path}/picky.py" failed to load' in done.stderr
    assert not (project.path / "trialrun-results").exists()
