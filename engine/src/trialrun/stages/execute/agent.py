"""Running an executor to its end, or to the first reason to stop it."""

import asyncio
from functools import partial
from typing import Any, NamedTuple

from trialrun.base.calling import call_plugin, cancel_and_wait, to_the_end
from trialrun.base.text import cut_middle, storable, timestamp
from trialrun.model.losses import are_torn, lost_with
from trialrun.stages.execute.bounds import MAX_TEXT
from trialrun.stages.execute.context import AgentContext
from trialrun.stages.state import TrialState
from trialrun.stages.workspace.files import is_folder
from trialrun_core import AgentError, ErrorNotice, SetupError, Trajectory, UserMessage
from trialrun_core.outcomes import ENDINGS, RefusalError
from trialrun_core.trajectory import Alterations, TrajectoryMetadata


class AgentTimeout(AgentError):
    pass


class AgentOutcome(NamedTuple):
    trajectory: Trajectory
    error: BaseException | None
    produced_nothing: bool


async def run_agent(trial: TrialState, executor: Any, ctx: AgentContext) -> AgentOutcome:
    settings = trial.work.item.run
    soft = None if getattr(executor, "keeps_soft_limit", False) else settings.max_agent_duration_ms
    soft_first = soft is not None and soft < settings.timeout_ms
    seconds = min(settings.timeout_ms, soft or settings.timeout_ms) / 1000
    started_at, clock = timestamp(), ctx.clock

    task = ctx.task = asyncio.create_task(call_plugin(executor.execute, ctx))
    clock.start(seconds, partial(ctx.stop, "agent_timeout" if soft_first else "timeout"))
    try:
        await asyncio.wait([task, ctx.stopped], return_when=asyncio.FIRST_COMPLETED)
    finally:
        clock.cancel()
        trial.abandoned |= not task.done() or task.cancelled()
        wall_time_ms = round(clock.seconds * 1000)
        if not task.done() or ctx.scope.used:
            await to_the_end(_wind_down(trial, ctx, task))
    if ctx.end_reason is None:
        await ctx.stopper.caught_up(within=seconds - clock.seconds)

    returned, error = _result_of(task, ctx)
    if ctx.end_reason == "timeout":
        error = AgentTimeout(
            f"the agent timed out after {seconds:g}s; raise defaults.timeout, or pass --timeout"
        )
    elif ctx.dialogue and ctx.dialogue.failure:
        error = ctx.dialogue.failure
    elif ctx.switched_to:
        ctx.end_reason = "model_switch"
        error = AgentError(
            f"{ctx.switched_to} answered in place of {ctx.model or 'the model that began'}, "
            "so the trial does not count; turn off the fallback, or ask for that model"
        )
    produced_nothing = error is not None and not ctx.events
    if isinstance(error, RefusalError):
        ctx.emit(error.notice)
        ctx.finish_turn()
        error = None
    elif error is None and ctx.end_reason is None:
        error = _user_unheard(ctx, returned) or (None if ctx.adopted else _finish_turns(ctx))
    ctx.close()

    # Turns and tokens can be reported late, so they are checked once more.
    reason = ctx.end_reason if error or ctx.end_reason == "simulation_cap" else None
    reason = reason or ("error" if error else ctx.stopper.exceeded() or ctx.end_reason)
    own = ctx.adopted
    reason = reason or _bad_ending(ctx) or (own and own.end_reason) or "completed"
    if own and returned is None:
        returned = own.output
    trajectory = _trajectory(trial, ctx, returned, reason, started_at, wall_time_ms)
    if own:
        from trialrun.stages.execute.adopting import with_own_figures

        trajectory = with_own_figures(trajectory, own)
    return AgentOutcome(trajectory, error, produced_nothing)


def _bad_ending(ctx: AgentContext) -> str | None:
    own = (event.data for event in reversed(ctx.events) if event.agent_id is None)
    return next((e.type for e in own if isinstance(e, ErrorNotice) and e.type in ENDINGS), None)


async def _wind_down(trial: TrialState, ctx: AgentContext, task: "asyncio.Task[Any]") -> None:
    """No process of the agent's is left when the patch is taken."""
    _, survivors = await asyncio.gather(cancel_and_wait(task), ctx.scope.close())
    if survivors:
        trial.warn(f"could not end the agent's processes {', '.join(map(str, survivors))}")


def _result_of(
    task: "asyncio.Task[Any]", ctx: AgentContext
) -> tuple[str | None, BaseException | None]:
    if not task.done() or task.cancelled():
        return None, None if ctx.end_reason else AgentError(
            "the executor was cancelled from within"
        )
    if error := task.exception():
        # Killing an agent makes its SDK complain. The reason for the stop is what counts.
        return None, None if ctx.end_reason else error
    if task.result() is None or isinstance(task.result(), str):
        return task.result(), None
    found = type(task.result()).__name__
    return None, TypeError(f"execute returned {found}; return a string or None, and emit events")


def _user_unheard(ctx: AgentContext, returned: str | None) -> SetupError | None:
    only_returned = (returned or "").strip() and not ctx.answer
    if ctx.dialogue is None or (ctx.dialogue.ended and not (ctx.adopted or only_returned)):
        return None
    return SetupError(
        "the executor did not talk with the simulated user; "
        "it must loop over ctx.prompts(), and emit each turn's AssistantMessage"
    )


def _finish_turns(ctx: AgentContext) -> AgentError | None:
    wanted = len(ctx.stimulus.prompts)
    if ctx.prompts_sent == 0 and wanted == 1:
        # A sync executor cannot use ctx.prompts(), and reads ctx.stimulus.prompt instead.
        if not any(isinstance(event.data, UserMessage) for event in ctx.events):
            marked = ctx.tally.turns > 0
            ctx.begin_turn(0, 0, ctx.stimulus.prompts[0])
            if marked:
                return None
    elif ctx.prompts_sent < wanted:
        return AgentError(
            f"the executor took {ctx.prompts_sent} of {wanted} turns; "
            "it must loop over ctx.prompts()"
        )
    ctx.finish_turn()
    return None


def _artifact_dir(ctx: AgentContext) -> str | None:
    """Graders read it from outside any sandbox, so a link that the agent put there is dropped."""
    used = "artifact_dir" in vars(ctx) and is_folder(ctx.artifact_dir)
    return str(ctx.artifact_dir) if used else None


def _trajectory(
    trial: TrialState,
    ctx: AgentContext,
    returned: str | None,
    end_reason: str,
    started_at: str,
    wall_time_ms: int,
) -> Trajectory:
    item, cut = trial.work.item, ctx.cut
    if returned is None:
        returned = ctx.answer
        if "events" in cut:
            cut.add("output")
    if len(returned) > MAX_TEXT + 100:
        cut.add("output")
        returned = cut_middle(returned, MAX_TEXT)
    if ctx.bounds.cut:
        cut.add("events")
    if are_torn(ctx.events):
        unread = ctx.adopted and "an event cannot be read, or "
        trial.warn(
            f"{unread or ''}a tool's result has no tool_call event of its id, so a call was lost"
        )
        cut |= lost_with("events")
    if "metrics" in cut:
        ctx.tally.usage.partial = True
    loaded = (
        [skill.name for skill in ctx.skills] if ctx.skills_loaded is None else ctx.skills_loaded
    )
    user = ctx.dialogue.user.usage if ctx.dialogue else None
    return Trajectory(
        id=ctx.session_id,
        stimulus=item.stimulus,
        events=tuple(ctx.events),
        metrics=ctx.tally.metrics(wall_time_ms),
        output=storable(returned),
        work_dir=str(ctx.workspace),
        end_reason=end_reason,
        metadata=TrajectoryMetadata(
            model=ctx.switched_to or ctx.reported_model or item.model or "unknown",
            skills_loaded=tuple(loaded),
            executor=item.run.executor,
            session_id=ctx.session_id,
            started_at=started_at,
            completed_at=timestamp(),
        ),
        artifact_dir=_artifact_dir(ctx),
        assets_dir=str(ctx.assets_dir) if ctx.assets_dir else None,
        alterations=Alterations(cut=tuple(sorted(cut))) if cut else None,
        user_usage=user.usage() if user and user.calls else None,
    )
