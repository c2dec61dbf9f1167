"""The same small eval, run twice by each kind of agent, for the tests of the pages.

    @pytest.mark.parametrize("source", SOURCES)
    def test_it(viewer_runs, source, tmp_path):
        runs = viewer_runs(source).copy(tmp_path)  # Copy only to change or add something.

The spec `calc` has the stimuli `add` and `tidy`, with two trials each. All four pass in the run
`before`. In the run `after`, both trials of `tidy` fail each grader of `FAILING`.

`vally-runs/` holds what Vally wrote for this spec; `python tests/support/viewer_runs.py VALLY`
renews it. Set TRIALRUN_TEST_RUNS to a folder to keep the other runs from one session to the next.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from trialrun.testing import Project

AGENTS = ("claude", "codex", "copilot_sdk")
SOURCES = ("command", "vally", *AGENTS)
"""The real agents need the marker `real`."""
HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
FAILING = ("tests-pass", "no-force", "no-todo", "no-debug", "no-excuse")
FAILING_LINE = "FAILED test_150: add(2, 3) gave 6, not 5"
_STORED = Path(__file__).with_name("vally-runs")
_FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "notes.txt": "".join(f"Note {number}\n" for number in range(1, 13)),
    "check.sh": f"""\
status=0
for n in $(seq 300); do
  if [ $n = 150 ] && ! grep -q 'a + b' calc.py
  then printf '\\033[31m%s\\033[0m\\n' '{FAILING_LINE}'; status=1
  else echo "test_$n ok"
  fi
done
exit $status
""",
}
_GOOD = ["cat calc.py", "sed -i 's/a - b/a + b/' calc.py"], "Fixed: add now adds."
_BAD = (
    [
        "cat calc.py",
        f"printf '\\033[1;32mgreen\\033[0m plain {HOSTILE}\\n'",
        "cat > calc.py <<'END'\ndef add(a, b):\n    print('debug')\n    return a * b  # TODO\nEND",
        "mv --force notes.txt NOTES.md",
        "ls missing.txt",
    ],
    f"I changed calc.py.\n{HOSTILE}\nI gave up on the tests.\nThat is all.",
)
_PROMPTS = {"add": "Make add correct", "tidy": "Repair add and tidy up"}
_WORK = [dict.fromkeys(_PROMPTS.values(), _GOOD), {_PROMPTS["add"]: _GOOD, _PROMPTS["tidy"]: _BAD}]
"""For each run, the commands and the answer that follow each prompt."""
_COMMAND_AGENT = """\
import json, os, pathlib, subprocess, sys

def emit(type, **data):
    with open(os.environ["TRIALRUN_EVENTS"], "a") as events:
        print(json.dumps(dict(type=type, data=data)), file=events)

work = json.loads(pathlib.Path(__file__).with_name("work.json").read_text())
commands, answer = work[sys.stdin.read().strip()]
for number, command in enumerate(commands):
    call = dict(toolName="bash", toolCallId=str(number))
    emit("tool_call", **call, arguments=dict(command=command))
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    emit("tool_result", **call, success=not done.returncode, result=done.stdout + done.stderr)
emit("token_usage", inputTokens=900, outputTokens=100, costUsd=0.02)
print(answer)
"""
_VALLY_AGENT = """\
import { spawnSync } from "node:child_process";
import fs from "node:fs";
const work = JSON.parse(fs.readFileSync(new URL("work.json", import.meta.url)));
export function registerExecutors(registry) {
  registry.register({ name: "scripted", async shutdown() {}, async execute(stimulus, { workDir }) {
    const [commands, output] = work[stimulus.prompt], events = [], startedAt = new Date();
    const emit = (type, data) => events.push({ type, timestamp: new Date(), data });
    emit("user_message", { content: stimulus.prompt });
    commands.forEach((command, number) => {
      const call = { toolName: "bash", toolCallId: String(number) };
      emit("tool_call", { ...call, arguments: { command } });
      const done = spawnSync("sh", ["-c", command], { cwd: workDir, encoding: "utf8" });
      emit("tool_result", { ...call, success: !done.status, result: done.stdout + done.stderr });
    });
    emit("assistant_message", { content: output });
    const tokenUsage = { inputTokens: 900, outputTokens: 100, totalTokens: 1000,
      cacheReadTokens: 0, cacheWriteTokens: 0, callCount: 1, byModel: {} };
    const metrics = { tokenUsage, toolCallCount: commands.length, errorCount: 0, turnCount: 1,
      toolCallBreakdown: { bash: commands.length }, skillActivationCount: 0,
      skillActivationBreakdown: {}, wallTimeMs: Date.now() - startedAt };
    const metadata = { model: "scripted-model", executor: "scripted", skillsLoaded: [],
      startedAt, completedAt: new Date(), sessionID: crypto.randomUUID() };
    return { id: crypto.randomUUID(), stimulus, events, metrics, output, workDir, metadata };
  } });
}
"""


@dataclass(frozen=True)
class Runs:
    """A project whose `trialrun-results` holds two runs. Other tests share it."""

    path: Path

    @property
    def project(self):
        return Project(self.path)

    @property
    def folders(self):
        return sorted(file.parent for file in self.path.glob("trialrun-results/*/results.jsonl"))

    @property
    def before(self):
        return self.folders[0]

    @property
    def after(self):
        return self.folders[1]

    def copy(self, into):
        return Runs(shutil.copytree(self.path, into / "project"))


def _write_project(path, executor, **defaults):
    def grader(name, type, **config):
        return {"type": type, "name": name, "config": config}

    forced = {"name": "(?i)bash|shell|exec", "command": "--force"}
    graders = [
        grader("tests-pass", "run-command", command="sh check.sh"),
        grader("no-force", "tool-calls", disallowed=[forced]),
        grader("no-todo", "diff-not-contains", pattern="TODO"),
        grader("no-debug", "file-not-contains", path="calc.py", value="debug"),
        grader("no-excuse", "output-not-contains", substring="gave up"),
        grader("has-calc", "file-exists", path="calc.py"),
    ]
    stimuli = [
        {"name": "add", "prompt": _PROMPTS["add"], "graders": [graders[0] | {"name": "adds"}]},
        {"name": "tidy", "prompt": _PROMPTS["tidy"], "graders": graders},
    ]
    spec = {
        "name": "calc",
        "defaults": {"executor": executor, "runs": 2, "timeout": "200s", **defaults},
        "agent_environment": {"files": [{"src": name, "dest": name} for name in _FILES]},
        "stimuli": stimuli,
    }
    text = yaml.safe_dump(json.loads(json.dumps(spec)), sort_keys=False)
    for name, content in {**_FILES, "eval.yaml": text}.items():
        Project(path).write(name, content)


def _run_command(root):
    project = Project(root / "project")
    command = [sys.executable, "-S", "./agent.py"]
    _write_project(project.path, {"name": "command", "config": {"command": command}})
    project.write("agent.py", _COMMAND_AGENT)
    for failed, work in enumerate(_WORK):
        project.write("work.json", work)
        done = project.cli("eval", "-e", "eval.yaml")
        assert done.exit_code == failed, done.output


def _run_agent(name, root):
    from support.agents import open_bench
    from support.model_server import Reply

    with open_bench(name, root) as bench:
        profile = bench.profile
        executor = {"name": profile.executor, "config": profile.config(bench.model.url)}
        _write_project(bench.project, executor, model=profile.model)
        for failed, work in enumerate(_WORK):
            for prompt, (commands, answer) in work.items():
                calls = [Reply(profile.shell(command)) for command in commands]
                bench.model.script(prompt, *calls, Reply(answer))
            done = bench.cli("eval", "-e", "eval.yaml", "--workers", "2")
            assert done.returncode == failed, done.stdout


def runs_of(source, cache):
    """Made once, also if several processes ask."""
    root = cache / source
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{source}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "made").exists():
            shutil.rmtree(root, ignore_errors=True)
            if source == "vally":
                _write_project(root / "project", "scripted")
                shutil.copytree(_STORED, root / "project/trialrun-results")
            elif source == "command":
                _run_command(root)
            else:
                _run_agent(source, root)
            (root / "made").touch()
    return Runs(root / "project")


def _renew_stored(vally):
    with tempfile.TemporaryDirectory() as temporary:
        project = Project(Path(temporary, "project"))
        _write_project(project.path, "scripted")
        project.write("agent.mjs", _VALLY_AGENT)
        env = {"PATH": os.environ["PATH"], "HOME": temporary, "TMPDIR": temporary}
        for work in _WORK:
            project.write("work.json", work)
            command = [vally, "eval", "-e", "eval.yaml", "--executor-plugin", "./agent.mjs"]
            subprocess.run(
                command, cwd=project.path, env=env | {"VALLY_TELEMETRY_OPTOUT": "1"}, check=False
            )
        shutil.rmtree(_STORED, ignore_errors=True)
        shutil.copytree(project.path / "vally-results", _STORED)
        for file in filter(Path.is_file, _STORED.rglob("*")):
            file.write_bytes(file.read_bytes().replace(temporary.encode(), b"/ci"))


if __name__ == "__main__":
    _renew_stored(sys.argv[1])
