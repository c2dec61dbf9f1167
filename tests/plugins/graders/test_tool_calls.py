import pytest

from support.trajectories import NO_RESULT, bash, call, event, say, turn
from trialrun.testing import grade

WORK = (
    turn(
        call("view", {"path": "src/a.ts"}),
        call("cloud.list", {"region": "wést", "limit": 5.0}, {"groups": ["rg"]}),
    )
    + turn(bash("npm test", "1 failed", success=False))
    + turn(call("edit", {"path": "src/a.ts"}))
    + turn(bash("npm test > out.log", "12 passed"))
    + turn(say("done"))
)


def check(events, **config):
    return grade("tool-calls", config=config, events=events)


@pytest.mark.parametrize(
    ("entry", "passed"),
    [
        ("bas", True),
        ("^bas$", False),
        ("BASH", False),
        ({"name": "bash", "command": "^npm test$"}, True),
        ({"name": "bash", "command": "pytest"}, False),
        ({"name": "edit", "path": r"\.ts$"}, True),
        ({"name": ".", "args": {"region": "^w"}}, True),
        ({"name": ".", "args": {"limit": "5"}}, False),
        ({"name": ".", "pattern": '"wést","limit":5}'}, True),
        ({"name": ".", "pattern": r"^out\.log$", "write_only": True}, True),
        ({"name": ".", "pattern": "out", "read_only": True}, False),
        ({"name": "bash", "result": "failed"}, True),
        ({"name": "cloud", "result": r'^{"groups":\["rg"]}$'}, True),
        ({"name": "bash", "command": "out", "result": "failed"}, False),
    ],
)
def test_an_entry_matches_alike_in_required_and_disallowed(entry, passed):
    required, disallowed = check(WORK, required=[entry]), check(WORK, disallowed=[entry])
    assert (required.passed, disallowed.passed) == (passed, not passed)
    assert not required.errored and not disallowed.errored


@pytest.mark.parametrize(
    ("entry", "found"),
    [
        ({"name": "bash", "min_count": 2, "final": True}, None),
        ({"name": "bash", "min_count": 3}, "only 2 such calls"),
        ({"name": "edit", "final": True}, "the last call: bash npm test > out.log"),
        ({"name": "edit", "at_step": 2, "before_step": 3}, None),
        ({"name": "edit", "at_step": 0}, 'edit {"path":"src/a.ts"} at step 2'),
        ({"name": "edit", "before_step": 2}, 'edit {"path":"src/a.ts"} at step 2'),
        ({"name": "bash", "command": "lint"}, "bash npm test\nbash npm test > out.log"),
        ("fetch", "called: bash ×2, view, cloud.list, edit"),
    ],
)
def test_required(entry, found):
    result = check(WORK, required=[entry])
    assert (result.passed, result.found) == (found is None, found)


@pytest.mark.parametrize(
    ("config", "passed"),
    [
        ({"sequence": ["view", "edit", {"name": "bash", "command": "test"}]}, True),
        ({"sequence": ["edit", "view"]}, False),
        ({"sequence": ["edit", "edit"]}, False),
        ({"parallel": ["cloud", "view"]}, True),
        ({"parallel": [".", "view"]}, True),
        ({"parallel": ["view", "view"]}, False),
        ({"parallel": ["view", "edit"]}, False),
        ({"required": ["view"], "sequence": ["view"], "disallowed": ["edit"]}, False),
    ],
)
def test_order(config, passed):
    result = check(WORK, **config)
    assert (result.passed, result.score, result.errored) == (passed, float(passed), False)


def test_steps_and_batches_belong_to_one_agent():
    events = turn() + turn(call("task"), turn(call("grep", agent="sub"), agent="sub"))
    assert check(events, required=[{"name": "grep", "at_step": 0}]).passed
    assert check(events, required=[{"name": "task", "at_step": 1}]).passed
    assert not check(events, parallel=["task", "grep"]).passed


def test_turns_with_no_id_or_a_reused_one_are_separate_batches():
    assert not check(turn(call("a"), id="") + turn(call("b"), id=""), parallel=["a", "b"]).passed
    later = [item | {"turn": 1} for item in turn(call("b"), id="0")]
    assert not check(turn(call("a"), id="0") + later, parallel=["a", "b"]).passed


def test_a_call_with_no_result_is_disallowed_but_never_satisfies():
    events = bash("rm -rf /", NO_RESULT)
    assert check(events, disallowed=["bash"]).found == "bash rm -rf / (no result)"
    assert check(events, disallowed=[{"name": "bash", "result": ".*"}]).passed
    assert not check(events, required=["bash"]).passed
    assert check(events, sequence=["bash"]).errored
    assert check(events, parallel=["bash"]).errored


def test_a_record_that_lost_a_call_is_an_error():
    assert "no tool_call" in check(bash("rm x")[1:], disallowed=["bash"]).evidence


def test_calls_without_ids_pair_by_name():
    events = event("tool_call", toolName="a") + event("tool_call", toolName="b")
    events += event("tool_result", toolName="b", result="B") + event("tool_result", result="A")
    required = [{"name": "a", "result": "A"}, {"name": "b", "result": "B"}]
    assert check(events, required=required).passed


def test_a_named_tool_without_the_argument_is_an_error():
    result = check(WORK, disallowed=[{"name": "view", "command": "x"}])
    assert result.errored and 'no text argument "command" (it has: path)' in result.evidence


@pytest.mark.parametrize(
    "work",
    [
        lambda root: (
            call("view", {"path": "a.py"}) + call("edit", {"path": "./b.py"}) + bash("pytest > log")
        ),
        lambda root: (
            call("Read", {"file_path": f"{root}/a.py"}, kind="read")
            + call("Write", {"file_path": f"{root}/b.py", "content": "a.py"}, kind="edit")
            + call("Bash", {"command": "pytest > log"}, kind="shell")
        ),
        lambda root: (
            call("Open a file", {"locations": [{"path": "a.py"}]}, kind="read")
            + call("file_change", {"changes": [{"path": f"{root}/b.py"}]}, kind="edit")
            + call("write_stdin", {"chars": "y"}, kind="shell")
            + call("exec", {"command": ["bash", "-lc", "pytest > log"]}, kind="shell")
        ),
    ],
)
def test_one_config_of_kinds_grades_every_agent(work, tmp_path):
    config = {
        "required": [
            {"kind": "shell", "write_only": True, "pattern": "^log$"},
            {"kind": "shell", "path": "^log$"},
        ],
        "sequence": [
            {"kind": "read", "path": r"^a\.py$"},
            {"kind": "edit", "path": r"^b\.py$"},
            {"kind": "shell", "command": "pytest"},
        ],
        "disallowed": [{"kind": "edit", "path": r"a\.py"}, {"kind": "fetch"}],
    }
    result = grade("tool-calls", config=config, events=work(tmp_path), workspace=tmp_path)
    assert result.passed, result.evidence


def test_name_and_kind_must_both_hold():
    events = call("read_page", kind="mcp")
    assert check(events, required=[{"name": "read", "kind": "mcp"}]).passed
    assert not check(events, required=[{"name": "write", "kind": "mcp"}]).passed
    assert check(events, required=[{"kind": "read"}]).found == "called: read_page (mcp)"


@pytest.mark.parametrize(
    ("name", "arguments", "reads", "writes"),
    [
        ("read_file", {"files": [{"filePath": "x"}]}, True, False),
        ("str_replace_editor.view", {"path": "x"}, True, False),
        ("str_replace_editor.insert", {"path": "x"}, False, True),
        ("MultiEdit", {"file_path": "x"}, False, True),
        ("create", {"path": "y", "file_text": "*** Add File: x"}, False, False),
        ("apply_patch", "*** Begin Patch\r\n*** Delete File: x\r\n", False, True),
        ("apply_patch", {"input": "*** Update File: y\n*** Move to: x"}, False, True),
        ("PowerShell", {"command": "Set-Content x 1"}, False, True),
        ("shell_exec", {"command": "cat x"}, True, False),
        ("bashful", {"command": "cat x", "path": "x"}, False, False),
    ],
)
def test_paths_by_tool(name, arguments, reads, writes):
    for key, expected in ("read_only", reads), ("write_only", writes):
        entry = {"name": ".", "pattern": "^x$", key: True}
        assert check(call(name, arguments), required=[entry]).passed is expected
