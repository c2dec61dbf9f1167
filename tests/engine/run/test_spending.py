"""Retries, rate limits and budgets."""

import asyncio
import sys
import time
import types

import pytest

import trialrun
from support.specs import emit, only_trial, records, run, shell, spec
from trialrun.run import trials
from trialrun.run.throttle import Throttle
from trialrun_core import TransientError

FLAKY = """
import script
from trialrun_core import *
class Flaky:
    name = "flaky"
    async def execute(self, ctx):
        ctx.emit(TokenUsage(input_tokens=1, output_tokens=1, cost_usd=0.25))
        await script.step(ctx)
def register_executors(registry):
    registry.register(Flaky())
"""


@pytest.fixture
def run_steps(project, monkeypatch):
    monkeypatch.setattr(trials, "_FIRST_WAIT_SECONDS", 0.001)
    project.write("flaky.py", FLAKY)

    def run_with(step, **options):
        monkeypatch.setitem(sys.modules, "script", types.SimpleNamespace(step=step))
        return run(project, spec(executor="flaky"), executor_plugin="./flaky.py", **options)

    return run_with


def raising(*errors):
    waiting = list(errors)

    async def step(ctx):
        assert not list(ctx.workspace.iterdir())
        (ctx.workspace / "left-behind").touch()
        if waiting:
            raise waiting.pop(0)

    return step


def caused_by(cause):
    error = RuntimeError("wrapped")
    error.__cause__ = cause
    return error


def test_a_transient_error_is_retried_in_a_fresh_workspace_and_its_cost_counts(run_steps):
    result = run_steps(raising(TransientError("reset"), caused_by(TransientError("reset"))))
    trial = only_trial(result)
    assert (trial.status, trial.attempts, trial.trial_dir[-12:]) == ("success", 3, "0__attempt-2")
    assert (trial.retry_usage.cost_usd, result.summary.spend.cost_usd) == (0.5, 0.75)


@pytest.mark.parametrize(
    ("error", "options", "attempts"),
    [
        (TransientError("x"), {}, 3),
        (TransientError("x"), {"max_retries": 0}, 1),
        (TransientError("x", retry_after=0, rate_limited=True), {"max_retries": 1}, 2),
        (TransientError("x"), {"max_cost": 0.25}, 1),
        (RuntimeError("429 timeout"), {}, 1),
    ],
)
def test_retries_end(run_steps, error, options, attempts):
    trial = only_trial(run_steps(raising(*[error] * 9), **options))
    assert (trial.status, trial.attempts) == ("error", attempts)


def test_a_rate_limit_slows_the_pool_and_does_not_burn_every_retry(run_steps):
    running, refused_at = set(), []

    async def step(ctx):
        """A service that takes one call at a time."""
        running.add(ctx)
        await asyncio.sleep(0.01)
        crowded = len(running) > 1
        running.remove(ctx)
        if crowded:
            refused_at.append(time.monotonic())
            raise TransientError("429", retry_after=0.05, rate_limited=True)

    result = run_steps(step, runs=16, workers=16, max_retries=8)
    assert result.summary.errors == {}
    assert 15 <= len(refused_at) < 16 * 4


def test_retry_after_holds_back_every_worker(run_steps):
    starts = []

    async def step(ctx):
        starts.append(time.monotonic())
        if len(starts) == 1:
            raise TransientError("429", retry_after=0.5, rate_limited=True)
        await asyncio.sleep(0.2)

    assert run_steps(step, runs=4, workers=2).passed
    assert min(starts[2:]) - starts[0] >= 0.5


def test_at_the_budget_nothing_new_starts_and_resume_needs_a_higher_one(project):
    agent = shell(emit("token_usage", inputTokens=60, outputTokens=40, costUsd=0.4))
    project.write("eval.yaml", spec(executor=agent, defaults={"runs": 6}))
    done = project.cli(
        "eval", "-e", "eval.yaml", "--max-cost", "1", "--workers", "1", "--no-require-pass"
    )
    run_dir = project.latest_run()
    assert (done.exit_code, len(records(run_dir)), records(run_dir, "run-summary")) == (1, 3, [])
    assert "3 trials did not run" in done.stderr and "s::trial-5" in done.stderr

    assert (trialrun.resume(run_dir).exit_code, len(records(run_dir))) == (1, 3)
    assert (trialrun.resume(run_dir, max_cost=2).status, len(records(run_dir))) == ("failed", 5)
    assert (trialrun.resume(run_dir).status, len(records(run_dir))) == ("failed", 5)
    result = trialrun.resume(run_dir, max_cost=2.1)
    assert (result.exit_code, result.summary.spend.total_tokens) == (0, 600)
    assert result.summary.spend.cost_usd == pytest.approx(2.4)


def test_an_unknown_price_is_reported_and_never_counts_as_free(project):
    agent = shell(emit("token_usage", inputTokens=1, outputTokens=1, model="house-model"))
    document = spec(executor=agent, defaults={"runs": 3})
    spend = run(project, document).summary.spend
    assert (spend.cost_usd, spend.unpriced_models) == (None, ("house-model",))

    capped = run(project, document, max_cost=100, workers=1)
    assert "the price of house-model is unknown" in capped.summary.stop_reason
    assert trialrun.resume(capped.run_dir, max_cost=float("inf"), max_total_tokens=99).passed


def test_a_trial_cannot_pass_one_that_waits_for_the_throttle():
    async def order():
        throttle, entered = Throttle(1), []

        async def enter(name):
            await throttle.enter()
            entered.append(name)
            throttle.leave(succeeded=True)

        await throttle.enter()
        waiting = asyncio.create_task(enter("waited"))
        await asyncio.sleep(0)
        throttle.leave(succeeded=True)
        await enter("came later")
        await waiting
        return entered

    assert asyncio.run(order()) == ["waited", "came later"]
