"""What graders say of their configs, before any trial."""

import pytest

from trialrun.inputs.plugins import new_plugins, validate_config
from trialrun_core import TrialrunError
from trialrun_core.loader import kinds

PLUGINS = new_plugins()
LONG = "a long   text with\nmany words in it"


def describe(name, config):
    grader = PLUGINS.get(kinds.GRADER, name)
    return grader.describe(validate_config(grader, config))


def required(**entry):
    return {"required": [{"name": "a", **entry}]}


def assertion(**conditions):
    return {"assertions": [{"metric": "a", **conditions}]}


@pytest.mark.parametrize(
    ("grader", "config", "rest"),
    [
        ("output-contains", {"substring": LONG}, " 'a long text with ma…'"),
        ("output-contains", {"substring": "a", "value": "b"}, " 'b'"),
        ("output-contains", {"substring": " "}, ""),
        ("transcript-not-matches", {"pattern": "(?i)a"}, " /(?i)a/"),
        ("file-exists", {"path": "src/very/long/path/to/it"}, " src/very/long/path/…"),
        (
            "file-contains",
            {"path": "src/very/long/x", "value": LONG},
            " src/very/long… 'a long text w…'",
        ),
        ("file-matches", {"path": "a", "pattern": "b"}, " a /b/"),
        ("diff-contains", {"pattern": "b"}, " /b/"),
        ("diff-empty", None, ""),
        ("assistant-contains-tool-output", {"tools": ["a", "b"], "pattern": "x"}, " a,b /x/"),
        (
            "skill-invocation",
            {"required": ["a", "b"], "disallowed": ["c"]},
            " requires a,b; forbids c",
        ),
        (
            "tool-calls",
            {"disallowed": ["c"], "required": ["a", {"name": "b"}]},
            " requires a forbids c",
        ),
        (
            "tool-calls",
            {"parallel": ["a"], "sequence": [{"kind": "edit"}]},
            " in order edit in parallel a",
        ),
        ("tool-calls", required(), ""),
        ("wall-time", {"max": "90s"}, " max 90s"),
        ("max-repeat", {"max": 2}, " max 2"),
        ("loop-outcome", {"max_acceptable_retries": 2}, " retries 2"),
        ("run-command", {"command": "echo", "args": ["x"]}, " echo"),
        ("program", {"program": "sh"}, " sh"),
        ("custom-metrics", assertion(min=1), ""),
        ("custom-metrics", assertion(min=1) | {"path": "m.json"}, " m.json"),
    ],
)
def test_default_names_are_vallys(grader, config, rest):
    assert describe(grader, config).default_name == grader + rest


@pytest.mark.parametrize(
    ("grader", "config", "absence", "presence"),
    [
        ("output-contains", {"substring": "a"}, False, True),
        ("output-matches", {"pattern": "a", "negate": True}, True, False),
        ("output-not-matches", {"pattern": "a", "negate": False}, False, True),
        ("transcript-not-contains", {"substring": "a"}, False, False),
        ("diff-not-contains", {"value": "a", "negate": False}, False, False),
        ("tool-calls", {"disallowed": ["a"], "required": []}, True, False),
        ("tool-calls", {"disallowed": ["a"], "sequence": ["b"]}, False, False),
        ("tool-calls", required(), False, True),
        ("tool-calls", required(final=True), False, False),
        ("skill-invocation", {"disallowed": ["a"]}, True, False),
        ("system-event", {"disallowed": ["a"]}, False, False),
        ("max-repeat", {"max": 1}, True, False),
        ("loop-outcome", {"max_acceptable_retries": 1, "should_loop": True}, False, False),
        ("error-count", {"max": 0}, False, False),
        ("custom-metrics", assertion(absent=True), True, False),
    ],
)
def test_what_a_pass_rests_on(grader, config, absence, presence):
    info = describe(grader, config)
    assert (info.asserts_absence, info.proves_presence) == (absence, presence)


@pytest.mark.parametrize(
    ("grader", "config", "message"),
    [
        ("output-contains", {"value": "a"}, "substring"),
        ("output-contains", {"substring": "a", "negate": "yes"}, "negate"),
        ("output-matches", {"pattern": "a(?i)b"}, "not a JavaScript regex"),
        ("output-not-matches", {"pattern": "(?i)"}, "empty regex"),
        ("file-contains", {"path": "a", "value": ""}, "value"),
        ("diff-contains", {"value": "a", "pattern": "b"}, "exactly one"),
        ("diff-contains", {"value": ""}, "exactly one"),
        ("diff-empty", {"negate": True}, "negate"),
        ("skill-invocation", {}, '"required", "disallowed" or both'),
        ("skill-invocation", {"required": [], "disallowed": ["a"]}, "required"),
        ("skill-invocation", {"required": ["a", "a"]}, "listed twice"),
        ("system-event", {"required": ["a"], "disallowed": ["a"]}, "both required and disallowed"),
        ("tool-calls", {"required": []}, "list a tool"),
        ("tool-calls", {"required": "bash"}, "required"),
        ("tool-calls", {"required": [1]}, "expected a regex"),
        ("tool-calls", {"required": [""]}, "empty regex"),
        ("tool-calls", {"required": [{"command": "a"}]}, '"name", "kind" or both'),
        ("tool-calls", {"required": [{"kind": "bash"}]}, "shell"),
        ("tool-calls", {"disallowed": [{"kind": "edit", "command": "a"}]}, "no command"),
        ("tool-calls", {"disallowed": [{"name": "a", "final": True}]}, "final"),
        ("tool-calls", {"sequence": [{"name": "a", "result": "x"}]}, "result"),
        ("tool-calls", required(write_only=True), 'need a "pattern"'),
        ("tool-calls", required(pattern="a", write_only=True, read_only=True), "only one"),
        ("tool-calls", required(at_step=1, before_step=1), "must be below"),
        ("tool-calls", required(args={"a": "("}), "not a JavaScript regex"),
        ("token-budget", {"max": 1.5}, "max"),
        ("turn-count", {"max": True}, "max"),
        ("step-count", {"max": 1, "tools": []}, "tools"),
        ("wall-time", {"max": 1000}, "duration"),
        ("max-repeat", {"max": 0}, "max"),
        ("max-repeat", {"max": 1, "max_cycle_period": 11}, "max_cycle_period"),
        ("run-command", {"command": "a", "stdout_contains": []}, "stdout_contains"),
        ("run-command", {"command": "a", "stdout_matches": ["("]}, "not a JavaScript regex"),
        ("run-command", {"command": "a", "timeout": "0s"}, "time limit"),
        ("program", {"program": "a", "env": {"evaluate_assets": "x"}}, "cannot set"),
        ("custom-metrics", assertion(), "give a condition"),
        ("custom-metrics", assertion(present=False), "present"),
        ("custom-metrics", assertion(absent=True, min=1), "cannot go with"),
        ("custom-metrics", assertion(contains="a", equals="a"), "cannot go with"),
        ("custom-metrics", assertion(equals=True, tolerance=0), "needs a number"),
        ("custom-metrics", assertion(equals="a", min=1), "only with a number"),
        ("custom-metrics", assertion(equals=[1]), "expected a number"),
        ("custom-metrics", assertion(matches="a", equals=1), "tests a string"),
        ("custom-metrics", assertion(matches="(?i)a"), "leading flags"),
        ("custom-metrics", assertion(min=2, max=1), "nothing can pass"),
    ],
)
def test_a_bad_config_is_refused(grader, config, message):
    with pytest.raises(TrialrunError) as error:
        describe(grader, config)
    assert message in str(error.value).removeprefix(grader)
    assert "plugin failed" not in str(error.value)


@pytest.mark.parametrize(
    ("grader", "config", "code"),
    [
        ("output-contains", {"substring": ""}, "empty-substring"),
        ("file-not-exists", {"path": "/tmp/out.txt"}, "path-outside-workspace"),
        ("run-command", {"command": "a", "sub_path": "a/../.."}, "path-outside-workspace"),
    ],
)
def test_a_config_that_checks_nothing_warns(grader, config, code):
    assert [warning[0] for warning in describe(grader, config).warnings] == [code]
