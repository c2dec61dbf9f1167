"""From each round's rewards to the trial's result."""

from collections.abc import Sequence
from typing import Any

from trialrun_core import GraderContext, GraderError, GraderResult
from trialrun_core.verdicts import reaches
from trialrun_grader_harbor.rewards import Rewards, in_words, main_key, mean_of, shortfall
from trialrun_grader_harbor.task import Task
from trialrun_grader_harbor.verifying import Verification

_FACT = "com.harborframework"


async def grade_round(ctx: GraderContext, task: Task, index: int) -> GraderResult:
    """It passes if the next step may follow."""
    part = task.rounds[index]
    rewards, problem, output = await Verification(ctx, task, index).run()
    if rewards is None:
        return GraderResult(passed=False, status="error", evidence=problem, found=output or None)
    missed = shortfall(rewards, part.step.min_reward)
    return GraderResult(
        passed=not missed,
        evidence=in_words(rewards) + f", short of min_reward {in_words(missed)}" * bool(missed),
        found=output or None,
        metadata={"rewards": rewards},
    )


def conclude(ctx: GraderContext, task: Task, rounds: Sequence[GraderResult]) -> GraderResult:
    """A step with no reward is an error, though Harbor's mean of the others is still recorded."""
    each: list[Rewards | None] = [(one.metadata or {}).get("rewards") for one in rounds]
    rewards, said, last = each[-1], rounds[-1].evidence, rounds[-1]
    if steps := task.settings.steps:
        strategy = task.settings.multi_step_reward_strategy
        rewards = mean_of([*filter(None, each)]) if strategy == "mean" else rewards
        ran = [(step.name, one) for step, one in zip(steps, rounds, strict=False)]
        said = "; ".join(f"{name}: {one.evidence}" for name, one in ran)
        said += "; the later steps were skipped" * (len(rounds) < len(steps))
        said = f"{strategy} {in_words(rewards)} ({said})" if rewards else said
        pairs = zip(steps, each, strict=False)
        ctx.fact(f"{_FACT}.steps", [{"name": step.name, "rewards": own} for step, own in pairs])

    fields: dict[str, Any] = {"passed": False, "status": "error"}
    if rewards:
        ctx.fact(f"{_FACT}.rewards", rewards)
        try:
            reward = rewards[main_key(rewards, ctx.config.reward_key)]
        except GraderError as error:
            said = str(error)
        else:
            ctx.fact(f"{_FACT}.reward", reward)
            fields = fields if last.errored else {"passed": reaches(reward, 1)}
            fields |= {"reward": reward, "score": min(max(reward, 0.0), 1.0)}
    # The output that says most is that of the last step to fall short.
    telling = (
        one
        for one, own in zip(rounds[::-1], each[::-1], strict=True)
        if not own or min(own.values()) < 1
    )
    return GraderResult(evidence=said, found=next(telling, last).found, **fields)
