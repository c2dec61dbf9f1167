from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval

TASK = {"name": "a", "prompt": "Hi"}
JUDGE = {"baseUrl": "http://127.0.0.1:1/v1"}


def planned(project, defaults=None, task=TASK, **options):
    spec = {"name": "e", "defaults": defaults or {}, "stimuli": [task]}
    path = project.write("evals/deep/eval.yaml", spec)
    return plan_eval(EvalOptions.of(eval_spec=path, **options), project.path)


def settings(plan):
    work = plan.slots[0].stimulus.work
    run = work.item.run
    return run.executor, work.item.model, len(plan.slots), run.timeout_ms, run.judge_model


def test_they_lie_below_the_spec_and_the_flags(project):
    shared = {"executor": "mock", "model": "m", "runs": 3, "timeout": "7s", "judge_model": "j"}
    project.write(".trialrun.yaml", {"defaults": {**shared, "judge_provider": JUDGE}})

    plan = planned(project)
    assert settings(plan) == ("mock", "m", 3, 7000, "j")
    assert plan.slots[0].stimulus.work.judge_provider.base_url == JUDGE["baseUrl"]
    assert not plan.diagnostics
    own = {"model": "own", "runs": 2}
    assert settings(planned(project, own)) == ("mock", "own", 2, 7000, "j")
    flags = {"model": "flag", "timeout": "1s", "judge_model": "k"}
    assert settings(planned(project, own, **flags)) == ("mock", "flag", 2, 1000, "k")


def test_the_agents_script_is_found_from_the_project_file(project):
    executor = {"name": "command", "config": {"command": ["sh", "./agent.sh"]}}
    project.write(".trialrun.yaml", {"defaults": {"executor": executor}})
    project.write("agent.sh", "echo from the root")
    project.write("evals/deep/eval.yaml", {"name": "e", "stimuli": [TASK]})

    (trial,) = project.evaluate("evals", quiet=True).trials()
    assert trial.trajectory.output == "from the root"


def test_a_mistake_is_shown_in_the_project_file(project):
    project.write(".trialrun.yaml", "defaults:\n  executor: mokc\n")
    assert ".trialrun.yaml:2" in planned(project).evals[0].planned.failure


def test_with_no_agent_or_judge_the_message_lists_what_is_installed(project, monkeypatch):
    monkeypatch.setattr("trialrun.model.defaults.JUDGE_PROVIDER", "absent")
    found = planned(project, task={**TASK, "graders": [{"type": "prompt"}]}).diagnostics
    text = {one.code: str(one) for one in found}

    assert "defaults: {executor: NAME}" in text["executor-default"]
    assert "command, " in text["executor-default"]
    assert "judge_provider: {type: TYPE" in text["judge-unavailable"]
    assert "installed types: anthropic" in text["judge-unavailable"]
