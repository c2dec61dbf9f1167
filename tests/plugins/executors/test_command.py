import json
import sys
from xml.etree import ElementTree

import pytest

from support.specs import emit, grader, only_trial, records, run, says, shell, spec, stimulus
from trialrun.testing import execute


def command(line, **options):
    return execute("command", config={"command": line}, **options)


def test_the_prompt_is_on_stdin_and_in_a_variable_for_each_turn():
    line = 'echo "$TRIALRUN_TURN $TRIALRUN_MODEL $TRIALRUN_PROMPT $(cat)" >> log; cat log'
    result = command(line, turns=["a $HOME", "b `id`"], model="m")
    assert result.trajectory.output == "0 m a $HOME a $HOME\n1 m b `id` b `id`"


def test_a_prompt_too_long_for_a_variable_is_only_on_stdin():
    result = command('echo "${TRIALRUN_PROMPT-unset}" $(wc -c)', prompt="x" * 300_000)
    assert result.trajectory.output == "unset 300000"
    assert command("echo ignored", prompt="x" * 300_000).trajectory.output == "ignored"


def test_only_the_final_newline_is_dropped():
    assert command(r"printf ' a\n\n'").trajectory.output == " a\n"


def test_an_argvs_relative_items_resolve_from_the_spec(project):
    project.write("agent.sh", '#!/bin/sh\ncat "$1"; echo " $2"')
    project.write("evals/data", "from the spec's folder")
    result = command(["../agent.sh", "./data", "$plain"], spec_dir=project.path / "evals")
    assert result.trajectory.output == "from the spec's folder $plain"


def test_attachments_skills_and_servers_are_handed_over(project):
    project.write("note.txt", "attached")
    project.write("greet/SKILL.md", "skill")
    environment = {
        "skills": ["greet"],
        "mcpServers": {"x": {"type": "http", "url": "http://127.0.0.1:9"}},
    }
    line = 'cat "$TRIALRUN_ATTACHMENTS" "$TRIALRUN_SKILLS/SKILL.md"; grep -o 127.0.0.1 "$TRIALRUN_MCP_CONFIG"'
    own = {"attachments": ["note.txt"], "agent_environment": environment}
    assert (
        command(line, stimulus=own, spec_dir=project.path).trajectory.output
        == "attachedskill127.0.0.1"
    )


def test_a_failure_shows_the_end_of_stderr_and_keeps_what_was_said():
    result = command("echo so far; seq 5000 >&2; exit 3")
    assert (result.status, result.blame, result.trajectory.output) == ("error", "agent", "so far")
    assert result.error.startswith("the command exited with 3: …") and result.error.endswith(
        "4999\n5000"
    )
    assert command(["no-such-program"]).blame == "setup"


def test_events_are_followed_live():
    line = (
        emit("tool_call", toolName="t", toolCallId="1")
        + emit("tool_result", toolCallId="1")
        + "sleep 300"
    )
    assert (
        command(line, stimulus={"stop_when": {"tool": "t"}}).trajectory.end_reason
        == "stop_condition"
    )


def test_a_bad_line_warns_and_the_rest_count(project):
    bad = [
        "not json",
        "[]",
        '{"type": "tool_call", "data": {}}',
        '{"type": "fact", "data": {"name": "x", "value": 1}}',
    ]
    line = "".join(f"echo '{text}' >> $TRIALRUN_EVENTS\n" for text in bad)
    line += emit("fact", name="com.example.energy", value=2.5) + emit(
        "assistant_message", content="hello"
    )
    project.write("eval.yaml", spec(stimulus("s", says("hello")), executor=shell(line)))
    done = project.cli("eval", "-e", "eval.yaml")
    assert done.exit_code == 0
    assert [f"line {number} of the events" in done.stderr for number in range(1, 7)] == [
        True
    ] * 4 + [False] * 2
    [record] = records(project.latest_run())
    facts = json.loads((project.latest_run() / record["trialDir"] / "facts.json").read_text())
    assert facts["com.example.energy"]["value"] == 2.5


@pytest.mark.parametrize("swap", ["mkfifo", "ln -s {outside}"])
def test_a_swapped_events_file_is_never_read(project, swap):
    outside = project.write(
        "outside", json.dumps({"type": "assistant_message", "data": {"content": "outside"}})
    )
    result = command(
        f"rm $TRIALRUN_EVENTS; {swap.format(outside=outside)} $TRIALRUN_EVENTS", turns=["a", "b"]
    )
    assert (result.status, result.trajectory.output) == ("success", "")
    assert "events" in result.trajectory.alterations.cut


def test_binary_output_leaves_the_result_files_valid(project):
    agent = shell(r"printf 'a\0b\377\033[2J]]>\357\277\276'; printf '\0\377' >&2")
    result = run(project, spec(stimulus("s", says("absent")), executor=agent), junit=True)
    assert records(result.run_dir)[0]["trajectory"]["output"] == "a\0b\ufffd\x1b[2J]]>\ufffe"
    assert ElementTree.parse(result.artifacts.junit).getroot().get("failures") == "1"


def test_a_flood_is_cut_marked_and_cannot_pass_as_an_absence(project):
    flood = "import sys\nfor n in range(200): sys.stdout.write('bad' if n == 100 else 'x' * 2**20)\nprint('end')"
    graded = stimulus("s", says("end"), grader("output-not-contains", substring="bad"))
    result = run(project, spec(graded, executor=shell([sys.executable, "-c", flood])))
    trial = only_trial(result)
    assert [(one.passed, one.errored) for one in trial.grade.details] == [
        (True, False),
        (False, True),
    ]
    assert "trialrun cut" in trial.trajectory.output
    assert (result.run_dir / "results.jsonl").stat().st_size < 6 << 20


def test_a_flood_of_events_is_bounded_and_still_counted(project):
    event = json.dumps({"type": "tool_call", "data": {"toolName": "t", "arguments": "x" * 900}})
    result = command(f"yes '{event}' | head -n 40000 >> $TRIALRUN_EVENTS", timeout="4m")
    assert result.trajectory.metrics.tool_call_count == 40_000 > len(result.trajectory.events)
    assert "events" in result.trajectory.alterations.cut


def test_endless_junk_in_the_events_file_is_given_up_on():
    result = command("yes | head -c 60000000 >> $TRIALRUN_EVENTS; echo done")
    assert result.trajectory.output == "done"
    assert result.trajectory.alterations.cut == ("events", "metrics")


def test_an_agent_that_removes_its_workspace_between_turns_is_to_blame():
    assert command('rm -rf "$PWD"', turns=["a", "b"]).blame == "agent"
