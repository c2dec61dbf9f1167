import json

import pytest

from support.javascript import executor_js, grader_js, plugin, returning
from support.specs import grader, is_running, only_trial, records, run, says, spec, stimulus

pytestmark = pytest.mark.real

NO_RM = grader("tool-calls", disallowed=["rm"])
SEARCHES = grader("tool-calls", required=["search"])


def event(kind, /, **data):
    return {"type": kind, "data": data}


def trial_of(project, source, *graders, **more):
    document = spec(stimulus("s", *graders, **more), executor="js")
    return only_trial(run(project, document, **plugin(project, source)))


def outcomes(trial):
    return ["error" if one.errored else one.passed for one in trial.grade.details]


def test_off_schema_events_are_read_and_kept(project, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "made-up-4f9a1c77")
    events = [
        event("skill_loaded", name="tea"),
        event("tool_call", name="search", toolCallId=1, kind="function", status="made-up-4f9a1c77"),
        event("tool_result", toolCallId=1, result="found"),
        event("token_usage", inputTokens=-1, outputTokens=5),
    ]
    check = grader_js("return { passed: trajectory.events[1].timestamp instanceof Date };")
    graders = SEARCHES, NO_RM, grader("js"), grader("token-budget", max=100)
    document = spec(stimulus("s", *graders), executor="js")
    result = run(project, document, **plugin(project, returning(events=events), check))
    assert outcomes(only_trial(result))[:3] == [True, True, True]
    assert not only_trial(result).grade.details[3].passed
    stored = records(result.run_dir)[0]["trajectory"]["events"]
    assert [one["type"] for one in stored] == [one["type"] for one in events]
    assert (stored[1]["data"]["name"], stored[1]["data"]["status"]) == (
        "search",
        "[REDACTED:SOME_KEY]",
    )


@pytest.mark.parametrize(
    "lost",
    [
        {"events": [event("tool_call", function="rm")]},
        {"events": ["rm"]},
        {"events": [event("tool_result", toolName="rm", toolCallId="9")]},
        {"metrics": {"toolCallCount": 2}},
    ],
)
def test_lost_events_prove_no_absence(project, lost):
    events = [event("skill_activation", name="tea"), *lost.get("events", ())]
    graders = says("done"), grader("skill-invocation", required=["tea"]), NO_RM
    trial = trial_of(project, returning(**{**lost, "events": events}), *graders)
    assert outcomes(trial) == [True, True, "error"]


def test_values_that_json_lacks_cost_no_trial(project):
    body = """const loop = { big: 1n, half: "😀".slice(0, 1), error: new Error("why") };
    loop.self = loop;
    trajectory.events = [{ type: "custom", timestamp: 0, data: loop }];"""
    [only] = trial_of(project, executor_js(body)).trajectory.events
    assert only.data == {
        "big": 1,
        "half": "\ufffd",
        "error": {"message": "why"},
        "self": "[circular]",
    }
    assert only.timestamp == "1970-01-01T00:00:00.000Z"


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"metrics": {"turnCount": 3}}, "max_turns"),
        ({"metrics": {"turnCount": 0}, "events": [event("turn_end")] * 3}, "max_turns"),
        ({"metrics": {"tokenUsage": {"inputTokens": 2, "outputTokens": 1}}}, "max_tokens"),
    ],
)
def test_limits_hold(project, fields, limit):
    trial = trial_of(project, returning(**fields), says("done"), constraints={limit: 2})
    assert (trial.passed, trial.trajectory.end_reason) == (False, limit)


def test_its_tokens_reach_the_runs_budget(project):
    options = plugin(project, returning(metrics={"tokenUsage": {"inputTokens": 100}}))
    document = spec(stimulus("s", runs=5), executor="js")
    result = run(project, document, workers=1, max_total_tokens=150, **options)
    assert (result.status, result.summary.spend.total_tokens) == ("failed", 200)


def test_it_keeps_the_soft_limit_itself(project):
    body = "await sleep(options.maxAgentDurationMs + 100); trajectory.endReason = 'agent_timeout';"
    limits = {"max_agent_duration": "10ms"}
    trial = trial_of(project, executor_js(body), says("done"), constraints=limits)
    assert (trial.passed, trial.trajectory.end_reason) == (True, "agent_timeout")


@pytest.mark.parametrize(
    ("marks", "expected"), [(True, [True, False]), (False, ["error", "error"])]
)
def test_a_turn_has_a_diff_only_if_its_end_is_marked(project, marks, expected):
    body = f"""for (const [turn, content] of stimulus.turns.entries()) {{
      trajectory.events.push({{ type: "user_message", data: {{ content }} }});
      if (turn) fs.writeFileSync(`${{options.workDir}}/made`, content);
      if ({json.dumps(marks)}) await options.onTurnComplete({{ turn, status: "completed" }});
    }}"""
    graders = [{"type": "diff-empty", "turn": turn} for turn in (0, 1)]
    source = executor_js(body, "supportsMultiTurn: true,")
    trial = trial_of(project, source, *graders, turns=["look", "write"])
    assert outcomes(trial) == expected
    assert [one.turn for one in trial.trajectory.events] == [0, 1]


def test_a_simulated_user_is_refused_at_planning(project):
    source = executor_js("", "supportsMultiTurn: true,")
    document = spec(stimulus(user={"replies": [{"when": "a", "say": "b"}]}), executor="js")
    [summary] = run(project, document, **plugin(project, source)).summary.evals
    assert "does not support a simulated user" in summary.error


def test_options_logs_and_clean_up(project):
    project.write("tea/SKILL.md", "---\nname: tea\ndescription: Brews.\n---\n")
    body = """const child = spawn("sleep", ["300"], { cwd: options.workDir });
    note("pid", child.pid);
    options.onRawEvent({ raw: 1 });
    options.registerCleanup(() => note("order", "first"));
    options.registerCleanup(() => { note("order", "second"); throw new Error("untidy"); });
    const [skill] = options.skills;
    trajectory.output = `${skill.frontmatter.description} ${fs.existsSync(skill.path)} ${options.timeout}`;"""
    check = grader_js("note('order', 'graded'); return { passed: true };")
    task = stimulus("s", grader("js"), says("Brews. true 120000"), environment={"skills": ["tea"]})
    result = run(project, spec(task, executor="js"), **plugin(project, executor_js(body), check))
    trial = only_trial(result)
    assert trial.passed
    assert (project.path / "order").read_text().split() == ["graded", "second", "first"]
    assert json.loads((result.run_dir / trial.trial_dir / "events.jsonl").read_text()) == {"raw": 1}
    assert not is_running((project.path / "pid").read_text())


@pytest.mark.parametrize(
    ("more", "task", "message"),
    [
        ("validateConfig() { throw new Error('needs a colour'); },", {}, "needs a colour"),
        ("", {}, "takes no config"),
        ("validateConfig() {},", {"turns": ["a", "b"]}, "does not support turns"),
    ],
)
def test_planning_refuses_what_it_cannot_do(project, more, task, message):
    document = spec(stimulus("s", **task), executor={"name": "js", "config": {"a": 1}})
    result = run(project, document, **plugin(project, executor_js(more=more)))
    assert message in result.summary.evals[0].error


@pytest.mark.parametrize(
    ("body", "message"),
    [("return;", "returned nothing"), ("trajectory.workDir = '/';", "work in options.workDir")],
)
def test_a_wrong_return_is_an_error(project, body, message):
    assert message in trial_of(project, executor_js(body)).error
