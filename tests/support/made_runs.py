"""Runs that the real commands leave behind: stopped ones, experiments, gates and the like."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

HOSTILE = "<img src=x onerror=alert(1)>"
SPEND = """echo '{"type":"token_usage","data":{"inputTokens":90,"outputTokens":10}}' \
>> "$TRIALRUN_EVENTS"
"""


def stimulus(name, prompt="ok"):
    return {"name": name, "prompt": prompt}


def spec(command, *stimuli, runs=2, **more):
    return {
        "name": "demo",
        "defaults": {"executor": {"name": "command", "config": {"command": command}}, "runs": runs},
        "graders": [{"type": "output-contains", "config": {"substring": "ok"}}],
        "stimuli": list(stimuli),
        **more,
    }


def eight_trials(project, hang_after=99):
    """Each passes and uses 100 tokens. With one worker, the one after `hang_after` never ends."""
    calls = project.path / "calls"
    calls.unlink(missing_ok=True)
    hang = f"echo >> {calls}; [ $(wc -l < {calls}) = {hang_after + 1} ] && sleep 300\n"
    project.write("eval.yaml", spec(f"{hang}{SPEND}echo ok", *map(stimulus, "abcd")))
    return "eval", "-e", "eval.yaml", "--workers", "1"


@contextmanager
def hanging_after_three(project):
    """Yields the process of a run that has ended 3 of its 8 trials."""
    command = [sys.executable, "-m", "trialrun", *eight_trials(project, 3)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    files = partial(project.path.glob, "trialrun-results/*/results.jsonl")
    earlier = {*files()}
    with subprocess.Popen(command, cwd=project.path, **quiet) as process:
        try:
            while sum(one.read_text().count("\n") for one in {*files()} - earlier) < 3:
                assert process.poll() is None
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


def cut_short(folder, kept):
    """As a kill would have left it, whoever wrote it."""
    results, manifest = folder / "results.jsonl", folder / "run.json"
    results.write_text("".join(results.read_text().splitlines(keepends=True)[:kept]))
    if manifest.exists():
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"status": "running"}))


def _made(project, *arguments, into):
    done = project.cli(*arguments, "--output-dir", into)
    assert "Traceback" not in done.output
    folders = sorted((project.path / into).glob("*/run.json"))
    assert folders, done.output
    return folders[-1].parent


def mixed(project):
    """One stimulus passes, one fails, and one crashes in all its trials."""
    agent = 'read p; [ "$p" = crash ] && { echo "no disk" >&2; exit 3; }; echo "$p"'
    stimuli = stimulus("good"), stimulus(HOSTILE, "wrong"), stimulus("crashes", "crash")
    project.write("mixed.yaml", spec(agent, *stimuli, runs=3))
    return _made(project, "eval", "-e", "mixed.yaml", "--max-retries", "0", into="trialrun-results")


def experiment(project):
    """`helped` always passes, and `plain` and `same` never do."""
    project.write("greet.yaml", spec("echo $SAY", stimulus("greet"), runs=6))
    variants = {
        name: {"environment": {"env": {"SAY": word}}}
        for name, word in (("plain", "no"), ("helped", "ok"), ("same", "nay"))
    }
    design = {"name": "x", "evals": ["greet.yaml"], "baseline": "plain", "variants": variants}
    project.write("experiment.yaml", design | {"vary": ["/environment/env"]})
    return _made(project, "experiment", "run", "experiment.yaml", into="trialrun-results")


def gate(project):
    """`refund` breaks, and its grader changes too. `steady` is reused."""

    def write(policy, *graders):
        project.write("policy.md", policy)
        files = {"files": [{"src": "policy.md", "dest": "policy.md"}]}
        refund = stimulus("refund") | {"environment": files, "graders": list(graders)}
        agent = "cat policy.md 2>/dev/null || echo ok"
        project.write("gate.yaml", spec(agent, refund, stimulus("steady"), runs=4, depends_on=[]))

    write("ok: 14 days", {"type": "completed"})
    baseline = _made(project, "eval", "-e", "gate.yaml", into="trialrun-results")
    write(f"Ask billing. {HOSTILE}", {"type": "output-not-contains", "config": {"substring": "zz"}})
    arguments = "gate", "-e", "gate.yaml", "--baseline", baseline
    return _made(project, *arguments, into="trialrun-results")


def audit(project):
    graders = [{"type": "file-exists", "config": {"path": "report.md"}}]
    stimuli = [stimulus("summary", "Write report.md") | {"graders": graders}]
    project.write("audit.yaml", {"name": "report", "stimuli": stimuli})
    return _made(project, "audit", "-e", "audit.yaml", into="trialrun-audit-results")


def skill_test(project):
    """The skill helps, and misses one of its queries."""
    agent = """if [ -n "$TRIALRUN_SKILLS" ] && grep -q Shout; then
  echo '{"type": "skill_activation", "data": {"name": "shout"}}' >> "$TRIALRUN_EVENTS"; echo HELLO
else echo hello; fi"""
    executor = {"name": "command", "config": {"command": agent}}
    project.write(".trialrun.yaml", {"defaults": {"executor": executor, "runs": 5}})
    project.write("shout/SKILL.md", "---\nname: shout\ndescription: To shout.\n---\nShout.\n")
    checks = [{"type": "content_regex", "value": "^HELLO"}]
    case = {"id": "loud", "prompt": "Shout hello", "assertions": checks}
    project.write("shout/evals/evals.json", {"skill_name": "shout", "evals": [case]})
    queries = [{"query": one, "should_trigger": True} for one in ("Shout it", f"Yell {HOSTILE}")]
    project.write("shout/evals/trigger-evals.json", queries)
    folder = _made(project, "skill", "test", "shout", into="trialrun-results")
    (project.path / ".trialrun.yaml").unlink()
    shutil.rmtree(project.path / "shout")
    return folder
