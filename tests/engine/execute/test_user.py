"""The simulated user, with agents that need no model."""

import asyncio
import json

import pytest

from support.judges import block, question
from support.model_server import Fail, ModelServer, Reply, Tokens
from support.specs import only_trial, records, run, says, shell, spec, stimulus
from trialrun.base.patterns import search
from trialrun.inputs.atif.reading import from_atif
from trialrun.inputs.atif.writing import to_atif
from trialrun.record import open_run
from trialrun.record.parts import TrialParts
from trialrun.stages.execute.clock import Clock
from trialrun.testing import execute
from trialrun_core import AssistantMessage, ToolCall, ToolResult, TrialrunError, TurnEnd, TurnStart

ASKS = shell("""case $(cat) in
    Paint*) echo "Which colour?";; Blue) echo "What size?";; *) echo Painted;; esac""")
RULES = {"replies": [{"when": "colou?r", "say": "Blue"}, {"when": r"\?$", "say": "Large"}]}
PERSONA = {"persona": "You want it blue, and large."}
PRICES = {"prices": {"player": {"input": 1000, "output": 0}}}


def agent(function, **members):
    return type("Agent", (), {"name": "agent", "execute": staticmethod(function), **members})()


def said(trial):
    events = trial.trajectory.events
    return [(event.turn, event.data.content) for event in events if event.type == "user_message"]


def painting(user, *graders, executor=ASKS, defaults=None, **more):
    task = stimulus("paint", *graders or [says("Painted")], prompt="Paint it", user=user, **more)
    return spec(task, executor=executor, defaults=defaults, depends_on=[])


@pytest.fixture
def player(project):
    def play(request):
        last = question(request).splitlines()[-5]
        text = "Blue" if "colour" in last else "Large" if "size" in last else "Thanks! [DONE]"
        return Reply(text, tokens=Tokens(100, 10))

    project.write(".trialrun.yaml", PRICES)
    with ModelServer() as server:
        server.script("", play)
        server.defaults = {"judge_provider": block(server), "judge_model": "player"}
        yield server


def test_the_first_rule_that_matches_answers_until_none_does(project):
    asked = {**says("size"), "turn": 1}
    trial = only_trial(run(project, painting(RULES, says("Painted"), asked)))
    assert trial.passed and trial.trajectory.end_reason == "completed"
    assert said(trial) == [(0, "Paint it"), (1, "Blue"), (2, "Large")]
    marks = [e.data.simulated for e in trial.trajectory.events if e.type == "user_message"]
    assert marks == [None, True, True] and trial.trajectory.user_usage is None


@pytest.mark.parametrize(("limit", "replies"), [({}, 10), ({"max_turns": 2}, 2)])
def test_the_user_follows_written_turns_and_stops_at_its_limit(project, limit, replies):
    user = {"replies": [{"when": "more", "say": "more"}], **limit}
    project.write("eval.yaml", spec(stimulus("s", says("more"), turns=["a", "more"], user=user)))
    done = project.cli("eval", "-e", "eval.yaml")
    assert done.exit_code == 0 and f"user.max_turns is {replies}" in done.stdout + done.stderr
    [line] = records(next(project.path.glob("trialrun-results/*/results.jsonl")).parent)
    kinds = [event["type"] for event in line["trajectory"]["events"]]
    assert kinds.count("user_message") == 2 + replies


def test_only_the_main_agents_last_message_of_this_turn_is_answered():
    async def talk(ctx):
        async for prompt in ctx.prompts():
            if prompt == "Go":
                ctx.emit(AssistantMessage(content="Looking at the colour."))
                ctx.emit(AssistantMessage(content="How big?"))
                ctx.emit(AssistantMessage(content="A colour"), agent_id="helper")

    result = execute(agent(talk), prompt="Go", stimulus={"user": RULES})
    assert said(result) == [(0, "Go"), (1, "Large")]


def test_a_tools_answer_follows_its_call_and_begins_no_turn():
    async def talk(ctx):
        async for _ in ctx.prompts():
            ctx.emit(TurnStart())
            early = asyncio.create_task(ctx.ask_user("Which colour?", ["Red"], tool="ask"))
            await asyncio.sleep(0.01)
            ctx.emit(ToolCall(tool_name="ask", tool_call_id="1"))
            ctx.emit(ToolResult(tool_call_id="1", result=await early))
            assert await ctx.ask_user("Which colour, again?") is None
            ctx.emit(TurnEnd())

    result = execute(agent(talk), prompt="Go", stimulus={"user": {**RULES, "max_turns": 1}})
    assert result.status == "success" and said(result) == [(0, "Go"), (0, "Blue")]
    kinds = [event.type for event in result.trajectory.events]
    assert kinds[2:5] == ["tool_call", "user_message", "tool_result"]
    again = from_atif(to_atif(result.trajectory), result.trajectory.stimulus)
    assert (again.metrics.turn_count, again.metrics.tool_call_count) == (1, 1)


def test_stop_when_comes_before_the_user(project, player):
    document = painting(PERSONA, defaults=player.defaults, stop_when={"message": "colour"})
    assert only_trial(run(project, document)).trajectory.end_reason == "stop_condition"
    assert not player.requests


def test_a_slow_pattern_is_not_the_agents_failure(project, monkeypatch):
    monkeypatch.setattr(search, "CPU_SECONDS", 0.2)
    user = {"replies": [{"when": "^(a+)+$", "say": "x"}]}
    trial = only_trial(run(project, painting(user, executor=shell(f"echo {'a' * 60}b"))))
    assert (trial.status, trial.blame) == ("error", "setup")
    assert "the simulated user failed: /^(a+)+$/ ran for over" in trial.error


def test_a_persona_is_priced_apart_and_counts_towards_the_run(project, player):
    document = painting(PERSONA, defaults=player.defaults, constraints={"max_turns": 3})
    result = run(project, document)
    trial = only_trial(result)
    assert trial.passed and said(trial) == [(0, "Paint it"), (1, "Blue"), (2, "Large")]
    used = trial.trajectory.user_usage
    assert (used.call_count, used.total_tokens, used.cost_usd) == (3, 330, pytest.approx(0.3))
    assert trial.judge_usage is None and trial.trajectory.metrics.token_usage.total_tokens == 0
    assert result.summary.spend.cost_usd == pytest.approx(0.3)
    assert PERSONA["persona"] in player.requests[0].text and not player.requests[0].tools


def test_the_budget_holds_the_user_too(project, player):
    document = painting(PERSONA, defaults={**player.defaults, "runs": 3})
    result = run(project, document, max_cost=0.25, workers=1)
    assert len(result.summary.unrun) == 2 and len(player.requests) == 3
    document["stimuli"][0]["user"] = {**PERSONA, "model": "unheard-of"}
    assert '"unheard-of" has no price' in run(project, document, max_cost=1).summary.evals[0].error


def test_resume_counts_what_the_user_used(project, player):
    document = painting(PERSONA, defaults={**player.defaults, "runs": 2})
    folder = run(project, document, max_cost=0.25, workers=1).run_dir
    (folder / "spend.ndjson").unlink()  # The results alone must tell it.
    assert "--max-cost is 0.25" in project.cli("resume", str(folder)).output
    assert len(player.requests) == 3
    assert project.cli("resume", str(folder), "--max-cost", "1").exit_code == 0
    assert len(player.requests) == 6
    lines = open_run(folder).files.lines()
    costs = [TrialParts(line).user_usage for line in lines]
    assert [round(one.cost_usd, 6) for one in costs if one] == [0.3, 0.3]


def test_a_personas_failure_keeps_the_evidence_and_blocks_further_trials(project, player):
    player.script("", Fail(401, "bad key"))
    result = run(project, painting(PERSONA, defaults={**player.defaults, "runs": 3}), workers=1)
    trial = only_trial(result)
    assert (trial.blame, trial.blocked, trial.trajectory.output) == ("setup", True, "Which colour?")
    assert trial.error.startswith("the simulated user failed: model player:")
    assert len(result.summary.unrun) == 2


def test_an_empty_or_broken_off_reply_is_never_sent(project, player):
    player.script("", Reply("Blu", cut=True), Reply("Gre", cut=True), Reply(""))
    trial = only_trial(run(project, painting(PERSONA, defaults=player.defaults)))
    assert trial.blame == "setup" and said(trial) == [(0, "Paint it")]


def test_a_secret_reaches_neither_the_users_model_nor_the_record(project, player):
    env = {"env": {"API_TOKEN": 'hunter2-"very"-secret'}}
    document = painting(
        PERSONA, executor=shell("echo $API_TOKEN"), defaults=player.defaults, agent_environment=env
    )
    result = run(project, document)
    assert "REDACTED" in player.requests[0].text and "hunter2" not in player.requests[0].text
    assert "hunter2" not in json.dumps(records(result.run_dir))


def test_reuse_sees_the_user_and_its_model(project, player):
    document = painting(PERSONA, defaults=player.defaults)
    reuse = [str(run(project, document).run_dir)]
    again = run(project, document, reuse=reuse)
    assert again.summary.savings.total_tokens == 330 and not again.summary.spend.total_tokens
    assert len(player.requests) == 3
    assert not only_trial(run(project, document, reuse=reuse, judge_model="other")).reused_from
    document["stimuli"][0]["user"] = {**PERSONA, "max_turns": 9}
    assert not only_trial(run(project, document, reuse=reuse)).reused_from


def test_grading_again_needs_no_model_for_the_user(project, player, monkeypatch):
    monkeypatch.setenv("PLAYER_KEY", "made-up-key-of-the-player")
    defaults = {**player.defaults, "judge_provider": block(player, apiKeyEnv="PLAYER_KEY")}
    folder = run(project, painting(PERSONA, defaults=defaults)).run_dir
    dry = project.cli("eval", "-e", "eval.yaml", "--dry-run")
    assert "up to 10 calls to play the user" in dry.stdout
    monkeypatch.delenv("PLAYER_KEY")
    assert project.cli("grade", "--run-dir", str(folder)).exit_code == 0
    refusal = project.evaluate("eval.yaml", quiet=True).summary.evals[0].error
    assert "user.persona is played through" in refusal and "PLAYER_KEY" in refusal
    assert len(player.requests) == 3


def test_the_agents_clock_stands_still_for_the_user():
    async def wait():
        clock, rung = Clock(asyncio.get_running_loop()), asyncio.Event()
        clock.start(0.01, rung.set)
        with clock.paused():
            before = clock.seconds
            with clock.paused():
                await asyncio.sleep(0.02)
            await asyncio.sleep(0.02)
            assert clock.seconds == before and not rung.is_set()
        await asyncio.wait_for(rung.wait(), 60)

    asyncio.run(wait())


async def returns_only(ctx):
    async for _ in ctx.prompts():
        pass
    return "Which colour?"


@pytest.mark.parametrize("function", [returns_only, lambda ctx: "Which colour?"])
def test_an_executor_that_does_not_talk_with_the_user_is_an_error(function):
    result = execute(agent(function), stimulus={"user": RULES})
    assert result.blame == "setup" and "ctx.prompts()" in result.error


@pytest.mark.parametrize("members", [{"supports": {"env"}}, {"fixed_turns": True}])
def test_an_executor_that_cannot_is_refused_at_planning(members):
    with pytest.raises(TrialrunError, match="does not support a simulated user"):
        execute(agent(returns_only, **members), stimulus={"user": RULES})


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({}, 'exactly one of "replies" and "persona"'),
        ({**RULES, **PERSONA}, "exactly one"),
        ({"replies": []}, '"replies" is empty'),
        ({"replies": [{"when": "(", "say": "x"}]}, "not a JavaScript regex"),
        ({"replies": [{"when": "a"}]}, "say"),
        ({**RULES, "max_turns": 0}, "max_turns"),
        ({**RULES, "max_turn": 3}, "max_turns"),
        ({**RULES, "model": "m"}, '"model" plays a "persona"'),
        ({"replies": RULES["replies"] * 2}, "is never said"),
        ("a busy person", "user"),
    ],
)
def test_lint_names_what_is_wrong(project, user, words):
    project.write("eval.yaml", painting(user))
    done = project.cli("lint", "-e", "eval.yaml", "--strict")
    assert done.exit_code == 1 and words in done.stdout + done.stderr
