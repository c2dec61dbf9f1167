"""A simulated user talks with every agent. The agents are real; only the models are scripted."""

import pytest

from support.agents import PROFILES
from support.judges import block
from support.model_server import Fail, ModelServer, Reply

pytestmark = pytest.mark.real
ASKERS = ("claude", "codex", "copilot_sdk")
REPLIES = [{"when": "colou?r", "say": "Ultramarine"}, {"when": r"size\?$", "say": "Enormous"}]


def said(run):
    return [(event["turn"], event["data"]["content"]) for event in run.events("user_message")]


@pytest.mark.parametrize("bench", PROFILES, indirect=True)
def test_the_user_answers_turns_and_the_agents_own_tool(bench):
    calls = bench.profile.ask("Which colour?", "Which font?")
    asks = [Reply("I must ask.", *calls)] if calls else []
    bench.model.script("Paint it", *asks, Reply("What size?"))
    bench.model.script("Enormous", Reply("Painted."))
    run = bench.eval({"prompt": "Paint it", "user": {"replies": REPLIES}})
    assert run.exit_code == 0, run.printed
    assert run.trial["trajectory"]["output"] == "Painted."
    assert said(run) == [(0, "Paint it"), *[(0, "Ultramarine")] * len(asks), (1, "Enormous")]
    if not calls:
        return
    first, second = bench.model.requests_for("Paint it")
    assert calls[0].name in first.tools
    assert "Ultramarine" in "".join(second.tool_results)
    assert 'no rule of user.replies answers "Which font?"' in run.printed
    shown = ("user_message", "assistant_message", "tool_call", "tool_result")
    kinds = [event["type"] for event in run.events() if event["type"] in shown]
    assert kinds[:3] == ["user_message", "assistant_message", "tool_call"]
    assert kinds.index("user_message", 1) < len(kinds) - kinds[::-1].index("tool_result")
    assert run.data("user_message")[1]["question"] == "Which colour?"
    assert all(result["success"] for result in run.data("tool_result"))


@pytest.mark.parametrize("bench", ASKERS, indirect=True)
def test_a_persona_that_fails_inside_a_tool_is_not_the_agents_failure(bench):
    bench.model.script("Paint it", Reply(*bench.profile.ask("Which colour?")), Reply("Painted."))
    with ModelServer() as player:
        player.script("", Fail(400, "the player is out"))
        run = bench.eval(
            {"prompt": "Paint it", "user": {"persona": "You like blue."}},
            judge_provider=block(player),
            judge_model="player",
        )
    assert (run.trial["status"], run.trial["blame"]) == ("error", "setup"), run.printed
    assert "the simulated user failed" in run.trial["error"] and "is out" in run.trial["error"]
    assert "Which colour?" in player.requests[0].text and "That" in player.requests[0].text
    assert "Traceback" not in run.printed
