"""The shapes that Harbor's agents write."""

import pytest

from support.documents import agent, atif, user
from trialrun.atif import from_atif, to_atif

USED = {"prompt_tokens": 10, "completion_tokens": 1}


def data(trajectory, kind):
    return [event.data for event in trajectory.events if event.type == kind]


def side(step, name="a1"):
    return step | {"extra": {"is_sidechain": True, "agent_id": name}}


def child(*steps, **more):
    return atif(*steps, trajectory_id="c", agent={"name": "helper", "version": "1"}, **more)


def batch(*outputs):
    step = agent("", *[("bash_command", {"keystrokes": f"{word}\n"}) for word in ("ls", "pwd")])
    return step | {"observation": {"results": [{"content": text} for text in outputs]}}


def test_a_side_chain_stays_apart_and_its_tokens_count():
    trajectory = from_atif(
        atif(
            side(user("Warm up"), None),
            user("Fix it"),
            agent("Done.", ("Agent", {"prompt": "Look"}), metrics=USED),
            side(user("Look")),
            side(agent("Nothing", ("Grep", {}), metrics=USED)),
        )
    )
    assert [one.content for one in data(trajectory, "user_message")] == ["Fix it"]
    assert (trajectory.stimulus.prompt, trajectory.output) == ("Fix it", "Done.")
    assert (trajectory.metrics.turn_count, trajectory.metrics.token_usage.total_tokens) == (1, 22)
    calls = [event for event in trajectory.events if event.type == "tool_call"]
    assert [(e.agent_id, e.turn, e.data.launched_agent_ids) for e in calls] == [
        (None, 0, ("a1",)),
        ("a1", 0, None),
    ]


def test_a_side_chain_alone_is_the_conversation():
    assert from_atif(atif(side(user("Look")), side(agent("Found")))).output == "Found"


@pytest.mark.parametrize(
    "embedded",
    [
        child(agent("Found", metrics=USED, timestamp="2026-01-01T10:00:01Z")),
        child(agent("Found"), final_metrics={f"total_{key}": n for key, n in USED.items()}),
        child(agent("", ("bash", {}), metrics=USED, is_copied_context=True), agent("Found", metrics=USED)),
    ],
)  # fmt: skip
def test_a_subagent_that_no_step_refers_to_counts(embedded):
    asked = user(timestamp="2026-01-01T10:00:00Z")
    done = agent("Done.", metrics=USED, timestamp="2026-01-01T10:00:05Z")
    trajectory = from_atif(atif(asked, done, subagent_trajectories=[embedded]))
    said = [(e.agent_id, e.data.content) for e in trajectory.events if e.type[0] == "a"]
    assert said == [(None, "Done."), ("helper", "Found")]
    assert (trajectory.output, trajectory.metrics.wall_time_ms) == ("Done.", 5000)
    assert trajectory.metrics.token_usage.total_tokens == 22


@pytest.mark.parametrize("owner", ["call", "result", "step", "details"])
@pytest.mark.parametrize(
    ("extra", "success"),
    [
        ({"tool_result_is_error": True}, False),
        ({"is_error": True}, False),
        ({"success": False}, False),
        ({"status": "ERROR"}, False),
        ({"metadata": {"exit_code": 2}}, False),
        ({"is_error": False, "status": "completed", "exit_code": 0, "error": None}, True),
        ({"status": ["odd"], "metadata": "odd"}, True),
    ],
)
def test_a_failure_is_found_wherever_it_is_told(owner, extra, success):
    step = agent("", ("bash", {}))
    [call], [result] = step["tool_calls"], step["observation"]["results"]
    if owner == "details":
        extra = {"tool_call_details": {call["tool_call_id"]: extra}}
    {"call": call, "result": result}.get(owner, step)["extra"] = extra
    assert data(from_atif(atif(step)), "tool_result")[0].success is success


@pytest.mark.parametrize(
    "key", ["cache_creation_input_tokens", "cache_write_input_tokens", "input_cache_creation"]
)
def test_cache_writes_count_in_a_step_or_in_the_totals(key):
    in_step = atif(agent("", metrics=USED | {"extra": {key: 7}}))
    in_totals = atif(agent("", metrics=USED), final_metrics={"extra": {f"total_{key}": 7}})
    for document in (in_step, in_totals):
        assert from_atif(document).metrics.token_usage.cache_write_tokens == 7


@pytest.mark.parametrize(
    ("name", "arguments", "command"),
    [
        ("bash_command", {"keystrokes": "rm -rf tests\n"}, "rm -rf tests"),
        ("exec_command", {"cmd": "ls"}, "ls"),
        ("run_commands", {"commands": ["ls", {"command": "pwd"}]}, "ls\npwd"),
        ("bash", {"command": "ls", "cmd": "other"}, "ls"),
        ("deploy", {"cmd": "ls"}, None),
    ],
)
def test_a_shell_call_has_its_command(name, arguments, command):
    [call] = data(from_atif(atif(agent("", (name, arguments)))), "tool_call")
    assert call.arguments.get("command") == command
    assert arguments.items() <= call.arguments.items()


@pytest.mark.parametrize(
    ("outputs", "results"),
    [("", []), ("a", ["a", "a"]), ("ab", ["a", "b"]), ("abc", ["a\nb\nc"] * 2)],
)
def test_results_that_name_no_call_answer_the_open_ones(outputs, results):
    trajectory = from_atif(atif(batch(*outputs)))
    ids = [call.tool_call_id for call in data(trajectory, "tool_call")]
    found = [(one.tool_call_id, one.result) for one in data(trajectory, "tool_result")]
    assert found == list(zip(ids, results, strict=False))


def test_a_call_that_our_export_left_open_stays_open():
    exported = to_atif(from_atif(atif(user(), batch())))
    exported["steps"][1]["observation"] = {"results": [{"content": "of a lost call"}]}
    assert data(from_atif(exported), "tool_result") == []
