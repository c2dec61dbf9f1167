"""The project's prices, and --max-cost for a model without one."""

import pytest

from support.judges import block, grade_answer, submit
from support.model_server import ModelServer, Reply, Tokens
from support.specs import emit, grader, only_trial, run, shell, spec, stimulus
from trialrun.model.prices import has_price
from trialrun_core import TrialrunError


@pytest.fixture
def server():
    with ModelServer() as server:
        server.script("", Reply("Done.", tokens=Tokens(1000, 100, cached=400)))
        server.script("submit_grade", submit(**grade_answer(5)))
        yield server


def judged(server, model, judge):
    agent = {"name": "api", "config": {"provider": block(server)}}
    defaults = {"model": model, "judge_provider": block(server), "runs": 2}
    return spec(stimulus("s", grader("prompt", model=judge)), executor=agent, defaults=defaults)


@pytest.mark.parametrize(
    "model",
    [
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "bedrock/global.anthropic.claude-sonnet-4-5",
        "openai/gpt-5.4",
        "openrouter/anthropic/claude-sonnet-4.5",
    ],
)
def test_a_gateways_prefix_is_looked_through(model):
    assert has_price(model)


def test_the_projects_prices_hold_for_agents_and_judges(project, server):
    prices = {
        "House": {"input": 2, "output": 10, "cache_read": 1},
        "gpt-4o": {"input": 0, "output": 0},
    }
    project.write(".trialrun.yaml", {"prices": prices})
    result = run(project, judged(server, "gateway/house", "gpt-4o"), max_cost=1, workers=1)
    assert (result.passed, result.summary.spend.unpriced_models) == (True, ())
    assert result.summary.spend.cost_usd == pytest.approx(2 * (600 * 2 + 400 + 100 * 10) / 1e6)


@pytest.mark.parametrize(
    "price", [{"input": 1}, {"input": -1, "output": 1}, {"input": "1", "output": 1}]
)
def test_a_bad_price_is_refused(project, price):
    project.write(".trialrun.yaml", {"prices": {"house": price}})
    with pytest.raises(TrialrunError, match=r"prices\.house"):
        run(project, spec())


@pytest.mark.parametrize("models", [("house", "gpt-4o"), ("gpt-4o", "house")])
def test_max_cost_refuses_a_model_that_can_get_no_price(project, server, models):
    project.write("eval.yaml", judged(server, *models))
    done = project.cli("eval", "-e", "eval.yaml", "--max-cost", "1")
    printed = " ".join((done.stdout + done.stderr).split())
    assert (done.exit_code, server.requests) == (1, [])
    assert '"house" has no price' in printed and "prices:" in printed


def test_max_cost_only_warns_if_the_agent_may_give_the_cost(project):
    agent = shell(emit("token_usage", inputTokens=1, outputTokens=1, costUsd=0.1))
    project.write("eval.yaml", spec(executor=agent, defaults={"model": "house"}))
    done = project.cli("eval", "-e", "eval.yaml", "--max-cost", "1")
    assert done.exit_code == 0 and "has no price" in done.stdout + done.stderr


STOPPED = """
from trialrun_core import TokenUsage
class Own:
    name = "own"
    async def execute(self, ctx):
        ctx.emit(TokenUsage(model="house", input_tokens=90, output_tokens=10))
        ctx.describe(cost_usd=1.0)
        ctx.emit(TokenUsage(model="house", input_tokens=40, output_tokens=10))
def register_executors(registry):
    registry.register(Own())
"""


def test_an_agents_own_cost_outlives_calls_that_it_did_not_price(project):
    project.write("own.py", STOPPED)
    result = run(project, spec(executor="own"), executor_plugin="./own.py")
    assert only_trial(result).trajectory.metrics.token_usage.cost_usd == pytest.approx(1.5)
    assert result.summary.spend.cost_usd == pytest.approx(1.5)
