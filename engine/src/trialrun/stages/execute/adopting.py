"""Taking over a trajectory that an executor has made by itself."""

from collections import Counter
from typing import TYPE_CHECKING

from trialrun_core import TokenUsage, Trajectory, UnknownEvent

if TYPE_CHECKING:
    from trialrun.stages.execute.context import AgentContext


def adopt(ctx: "AgentContext", own: Trajectory) -> None:
    ctx.stopper.close()  # The agent has ended, so nothing in its events can stop it.
    if ctx.stimulus.stop_when:
        ctx.warn("stop_when has no effect, since this executor gives its events only at the end")
    ctx.adopted, ctx.prompts_sent = own, len(ctx.stimulus.prompts)
    for event in own.events:
        if not isinstance(event, UnknownEvent):
            ctx.emit(event)
        elif kept := ctx.bounds.fit(event):
            ctx.events.append(kept)

    claimed, counted = own.metrics, ctx.tally.metrics(0)
    ctx.tally.turns = max(claimed.turn_count, counted.turn_count)
    if (
        claimed.tool_call_count > counted.tool_call_count
        or claimed.skill_activation_count > counted.skill_activation_count
    ):
        ctx.warn("the executor counted tool calls or skills for which it gave no event")
        ctx.cut.add("events")
    _count_further_tokens(ctx, own)


def _count_further_tokens(ctx: "AgentContext", own: Trajectory) -> None:
    """Some executors give a total, and no event for each call. It must reach the budget too."""
    claimed, counted = own.metrics.token_usage, ctx.tally.usage
    call = TokenUsage(
        model=own.metadata.model,
        input_tokens=max(claimed.input_tokens - counted.input, 0),
        output_tokens=max(claimed.output_tokens - counted.output, 0),
        cache_read_tokens=max(claimed.cache_read_tokens - counted.cache_read, 0),
        cache_write_tokens=max(claimed.cache_write_tokens - counted.cache_write, 0),
        cost=None if counted.calls else claimed.cost,
    )
    if call.input_tokens or call.output_tokens:
        counted.add(ctx.count(call))
        counted.calls = max(counted.calls, claimed.call_count)


def with_own_figures(trajectory: Trajectory, own: Trajectory) -> Trajectory:
    """A count is never below what the events show."""
    counted, claimed = trajectory.metrics, own.metrics
    metrics: dict[str, object] = {"wall_time_ms": claimed.wall_time_ms or counted.wall_time_ms}
    for name, ours in counted:
        if name.endswith("_count"):
            metrics[name] = max(ours, getattr(claimed, name))
        elif name.endswith("_breakdown"):
            metrics[name] = Counter(ours) | Counter(getattr(claimed, name))
    times = own.metadata.model_dump(
        include={"started_at", "completed_at"}, by_alias=False, exclude_none=True
    )
    return trajectory.model_copy(
        update={
            "metrics": counted.model_validate({**dict(counted), **metrics}),
            "metadata": trajectory.metadata.model_copy(update=times),
        }
    )
