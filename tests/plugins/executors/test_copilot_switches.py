"""Copilot's own changes of model, as its SDK's schema words them."""

import pytest

from support.specs import only_trial, run, spec

REPLAYS = """
from trialrun_executor_copilot_sdk.executor import Copilot
from trialrun_executor_copilot_sdk.recorder import Recorder
from trialrun_executor_copilot_sdk.simulation import Simulator

class Replays:
    name = "replays"
    Config = Copilot.Config

    async def execute(self, ctx):
        await Recorder(ctx, Simulator(ctx)).record(%r)
        return "Hi."

def register_executors(registry):
    registry.register(Replays())
"""
USAGE = {"inputTokens": 100, "outputTokens": 10}


@pytest.mark.parametrize(
    ("kind", "data", "counts"),
    [
        ("session.model_change", {"newModel": "gpt-4o", "cause": "refusal_fallback"}, False),
        ("session.model_change", {"newModel": "gpt-4o", "cause": "rate_limit_auto_switch"}, False),
        ("assistant.usage", {"model": "gpt-4o", **USAGE}, False),
        ("session.model_change", {"newModel": "gpt-5-mini", "source": "startup"}, True),
        ("assistant.usage", {"model": "gpt-5-mini-2025-08-07", **USAGE}, True),
    ],
)
def test_a_trial_counts_only_for_the_model_that_copilot_called(project, kind, data, counts):
    event = {"id": "1", "timestamp": "2026-01-01T00:00:00Z", "type": kind, "data": data}
    project.write("replays.py", REPLAYS % event)
    document = spec(executor="replays", defaults={"model": "gpt-5-mini"})
    trial = only_trial(run(project, document, executor_plugin=["./replays.py"]))
    found = trial.status, trial.trajectory.end_reason, trial.trajectory.metadata.model
    switched = "error", "model_switch", "gpt-4o"
    assert found == (("success", "completed", "gpt-5-mini") if counts else switched)
