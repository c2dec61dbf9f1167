from trialrun.testing import execute


def scripted(project, script):
    project.write("script.json", script)
    files = [{"src": "script.json", "dest": ".mock-executor/test.json"}]
    return execute("mock", stimulus={"agent_environment": {"files": files}}, spec_dir=project.path)


def test_it_echoes_the_last_prompt_and_has_no_events():
    trajectory = execute("mock", turns=["one", "two"]).trajectory
    assert (trajectory.output, trajectory.events, trajectory.metadata.model) == ("two", (), "mock")


def test_it_replays_a_script_without_its_broken_events(project):
    call = {"type": "tool_call", "data": {"toolName": "bash"}, "agentId": "helper"}
    trajectory = scripted(
        project, {"output": "scripted", "events": [{"data": {}}, call]}
    ).trajectory
    assert trajectory.output == "scripted"
    assert [(one.type, one.agent_id, one.turn) for one in trajectory.events] == [
        ("tool_call", "helper", None)
    ]


def test_a_script_that_cannot_be_read_is_an_error_and_no_echo(project):
    result = scripted(project, "{broken")
    assert (result.blame, "must be a JSON object" in result.error) == ("setup", True)
