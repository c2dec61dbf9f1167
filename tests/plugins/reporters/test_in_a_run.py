"""The reporters in real runs of the CLI."""

import json
import os
import pty
import re
import subprocess
import sys
import xml.etree.ElementTree as ET
from contextlib import suppress
from pathlib import Path

import pytest

CLI = [str(Path(sys.executable).with_name("trialrun")), "eval", "-e", "eval.yaml"]
SPEC = r"""name: demo
defaults:
  executor:
    name: command
    config: {command: 'echo changed > a.txt; printf "[red]no[/] \033[2J"'}
stimuli:
  - name: fix
    prompt: Fix it
    graders:
      - {type: output-contains, config: {substring: fixed}}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "eval.yaml").write_text(SPEC)
    return tmp_path


def environment(**extra):
    return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **extra}


def run(folder, *flags, **env):
    return subprocess.run(
        [*CLI, *flags], cwd=folder, env=environment(**env), text=True, capture_output=True
    )


def on_a_terminal(folder, **env):
    ours, theirs = pty.openpty()
    env = environment(TERM="xterm-256color", COLUMNS="80", LINES="24", **env)
    with subprocess.Popen(CLI, cwd=folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux reports the other side's exit as an error.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_a_log_points_at_real_evidence_and_never_imports_rich(folder):
    done = run(folder, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 1 and "\x1b" not in done.stdout
    assert "trialrun_reporter_console" in done.stderr and not re.search(r"\| +rich\b", done.stderr)
    rows = dict(re.findall(r"(\w+) │ (.*)", done.stdout))
    assert rows["grader"].endswith("eval.yaml:10")
    assert "+changed" in (folder / rows["patch"]).read_text()
    file, line = rows["trajectory"].rsplit(":", 1)
    assert json.loads((folder / file).read_text().splitlines()[int(line) - 1])["stimulus"] == "fix"
    assert done.stdout.splitlines()[-1] == "FAILED  demo: 1 of 1 trial failed"


def test_a_terminal_shows_progress_and_agent_text_as_text(folder):
    shown = on_a_terminal(folder)
    assert "0/1" in shown and "─" * 10 in shown and "\x1b[1;31mFAILED" in shown
    assert "[red]no[/]" in shown and "\x1b[2J" not in shown


def test_no_color_and_ci_are_honoured_on_a_terminal(folder):
    shown = on_a_terminal(folder, NO_COLOR="1")
    assert "FAILED" in shown and not re.search(r"\x1b\[[\d;]*3\dm", shown)
    shown = on_a_terminal(folder, CI="true")
    assert "FAILED" in shown and "\x1b" not in shown


def test_all_reporters_together(folder):
    (folder / ".trialrun.yaml").write_text(
        "plugins:\n  reporter: [github, {name: otel, config: {capture_content: true}}]\n"
    )
    done = run(folder, "--junit", "--output", "jsonl", "--runs", "2", GITHUB_STEP_SUMMARY="job.md")
    *trials, summary = map(json.loads, done.stdout.splitlines())
    assert len(trials) == 2 and "FAILED" in done.stderr and "warning" not in done.stderr
    assert "\n::error file=eval.yaml,line=10,title=" in done.stderr
    assert ET.parse(summary["junitPath"]).getroot().get("failures") == "2"
    assert Path(summary["markdownPath"]).read_text() == (folder / "job.md").read_text()

    spans = map(json.loads, Path(summary["otelTracesFile"]).read_text().splitlines())
    last = {span["name"].split()[0]: span for span in spans}
    trial, agent, grader = last["trial"], last["invoke_agent"], last["grade"]
    assert trial["startTime"] <= agent["startTime"] < agent["endTime"] <= grader["startTime"]


def test_a_limit_comes_first_and_a_spent_budget_leaves_errors_in_junit(folder):
    (folder / "usage").write_text(
        '{"type":"token_usage","data":{"inputTokens":9,"outputTokens":9}}\n'
    )
    spec = SPEC.replace("echo changed > a.txt", f"cat {folder}/usage >> $TRIALRUN_EVENTS")
    spec += "    constraints: {max_tokens: 5}\n"
    spec += "  - {name: other, prompt: x, supported_executors: [mock]}\n"
    (folder / "eval.yaml").write_text(spec)
    done = run(folder, "--junit", "--runs", "2", "--workers", "1", "--max-total-tokens", "10")
    assert re.findall(r"(\w+) │ (\w+)", done.stdout)[0] == ("cause", "max_tokens")
    assert done.stdout.count("--ignore-limits") == 1 and "FAILED" not in done.stdout
    (suite,) = ET.parse(next(folder.glob("trialrun-results/*/*.xml"))).getroot()
    assert suite.find("testcase[@name='fix (trial 2)']/error").get("type") == "NotRun"


@pytest.mark.parametrize("flags", [[], ["--output", "jsonl"]])
def test_a_reader_that_leaves_does_not_disturb_the_run(folder, flags):
    (folder / "eval.yaml").write_text(SPEC.replace("substring: fixed", "substring: red"))
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*CLI, *flags], cwd=folder, env=environment(), stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.returncode == 0 and b"Broken" not in done.stderr
