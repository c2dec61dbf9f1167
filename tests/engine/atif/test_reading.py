import pytest

from support.documents import agent, atif, system, user
from trialrun.atif import from_atif, is_atif
from trialrun_core import TrialrunError


def data(trajectory, kind):
    return [event.data for event in trajectory.events if event.type == kind]


def test_an_agent_step_becomes_a_round_trip():
    metrics = {"prompt_tokens": 9, "completion_tokens": 2, "cached_tokens": 4, "cost_usd": 0.5}
    step = agent("done", ("Skill", {"skill": "pdf"}), reasoning_content="hm", metrics=metrics)
    trajectory = from_atif(
        atif(
            user(timestamp="2026-01-01T10:00:00Z"),
            step | {"timestamp": "2026-01-01T11:00:07+01:00"},
            agent(" "),
        )
    )
    assert [event.type for event in trajectory.events][:9] == [
        *("user_message", "turn_start", "token_usage", "reasoning", "assistant_message"),
        *("tool_call", "skill_activation", "tool_result", "turn_end"),
    ]
    usage = trajectory.metrics.token_usage
    assert (usage.total_tokens, usage.cache_read_tokens, usage.cost_usd) == (11, 4, 0.5)
    assert (trajectory.output, trajectory.metrics.wall_time_ms) == ("done", 7000)
    assert trajectory.metadata.to_dict() == {
        "model": "big",
        "executor": "demo",
        "sessionID": "session",
        "skillsLoaded": ["pdf"],
        "startedAt": "2026-01-01T10:00:00.000Z",
        "completedAt": "2026-01-01T10:00:07.000Z",
    }


def test_turns_count_user_steps():
    trajectory = from_atif(atif(system("be brief"), user("a"), agent("1"), user("b"), agent("2")))
    assert [(e.type, e.turn) for e in trajectory.events if not e.type.startswith("turn")] == [
        ("custom", None),
        *(("user_message", 0), ("assistant_message", 0)),
        *(("user_message", 1), ("assistant_message", 1)),
    ]
    assert trajectory.stimulus.prompt == "a"


@pytest.mark.parametrize(
    ("name", "arguments", "kind"),
    [
        ("Bash", {}, "shell"),
        ("run_shell_command", {}, "shell"),
        ("read_file", {}, "read"),
        ("str_replace_editor", {"command": "view"}, "read"),
        ("str_replace_editor", {"command": "create"}, "edit"),
        ("mcp__docs__find", {}, "mcp"),
        ("deploy", {}, None),
    ],
)
def test_well_known_tools_get_a_kind(name, arguments, kind):
    [call] = data(from_atif(atif(agent("", (name, arguments)))), "tool_call")
    assert call.kind == kind


@pytest.mark.parametrize(
    ("extra", "success"),
    [
        ({"tool_call_result": "denied"}, False),
        ({"microsoft.vally": {"tool_call_result": "timeout"}}, False),
        ({"tool_call_result": "success"}, True),
        (None, True),
    ],
)
def test_a_result_succeeds_unless_its_call_says_otherwise(extra, success):
    step = agent("", ("bash", {}))
    step["tool_calls"][0]["extra"] = extra
    assert data(from_atif(atif(step)), "tool_result")[0].success is success


def test_parts_are_joined():
    parts = [{"type": "text", "text": "see "}, {"type": "image", "source": {"path": "a.png"}}]
    parts.append({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}})
    assert from_atif(atif(agent(parts))).output == "see [image:a.png][image]"


def test_a_skill_told_by_a_call_and_a_system_step_counts_once():
    told, called = system("Activated skill: pdf"), agent("", ("skill", {"skill": "pdf"}))
    counts = [
        from_atif(atif(*steps)).metrics.skill_activation_count
        for steps in [(called, told), (told, called), (called, called), (told, agent(""), called)]
    ]
    assert counts == [1, 1, 2, 2]


def test_context_management_is_a_system_event():
    step = system("summed up", extra={"context_management": {"type": "compaction"}})
    assert data(from_atif(atif(step)), "system")[0].event_type == "compaction"


def launching(child):
    step = agent("asking", ("task", {}))
    step["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": child}]
    return step


def subagent(name, *steps):
    return atif(*steps, trajectory_id=name, agent={"name": name, "version": "1"})


def test_subagents_are_inlined_once_even_in_a_cycle():
    children = [subagent("a", user(), launching("b")), subagent("b", launching("a"))]
    trajectory = from_atif(atif(user(), launching("a"), subagent_trajectories=children))
    calls = [
        (e.agent_id, e.data.launched_agent_ids) for e in trajectory.events if e.type == "tool_call"
    ]
    assert calls == [(None, ("a",)), ("a", ("b",)), ("b", ("a",))]
    assert trajectory.metrics.turn_count == 1
    assert {event.turn for event in trajectory.events} == {0}


@pytest.mark.parametrize(("stated", "total"), [(100, 101), (3, 11)])
def test_totals_count_only_when_larger(stated, total):
    step = agent("", metrics={"prompt_tokens": 10, "completion_tokens": 1})
    trajectory = from_atif(atif(step, final_metrics={"total_prompt_tokens": stated}))
    assert trajectory.metrics.token_usage.total_tokens == total


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (atif(), "steps"),
        (atif(user(), agent={"name": "a"}), "agent.version"),
        (atif(user(), {"source": "assistant", "message": ""}), r"steps\[1\].source"),
        (atif(agent("", ("bash", "ls"))), "arguments"),
        (atif(agent("", metrics={"prompt_tokens": -1})), "prompt_tokens"),
        (atif(agent([{"type": "video"}])), "message"),
        (atif(user(), subagent_trajectories=[subagent("a", user())] * 2), "trajectory_id"),
        (atif(user(), schema_version="ATIF-v1.6", session_id=None), "session_id"),
        ({"steps": []}, "not ATIF"),
    ],
)
def test_invalid_documents_name_the_key(document, named):
    with pytest.raises(TrialrunError, match=named):
        from_atif(document)


def test_recognising():
    assert [is_atif(one) for one in (atif(), {"schema_version": 1}, [], None)] == [1, 0, 0, 0]
