"""The documents that a judge is shown."""

import json

from trialrun_core import GraderContext, GraderError, Trajectory
from trialrun_grader_prompt.repo import read_repo
from trialrun_grader_prompt.secret_files import withhold_from_diff


async def gather_evidence(ctx: GraderContext) -> dict[str, str]:
    """The documents, by name, for the kinds in the grader's `evidence`."""
    import asyncio

    documents: dict[str, str] = {}
    for kind in ctx.config.evidence:
        match kind:
            case "trajectory":
                documents |= await asyncio.to_thread(_trajectory, ctx.trajectory)
            case "diff":
                diff = await asyncio.to_thread(withhold_from_diff, await ctx.diff())
                documents["agent-changes.diff"] = diff
            case "golden_patch":
                documents |= await _golden_patch(ctx)
            case "repo":
                if ctx.container:
                    await ctx.glob("*")  # It makes the copy.
                documents |= await asyncio.to_thread(read_repo, ctx.workspace)
    return documents


def _trajectory(trajectory: Trajectory) -> dict[str, str]:
    events = (
        event.model_dump_json(exclude_none=True, exclude={"timestamp"})
        for event in trajectory.events
    )
    metrics = {"endReason": trajectory.end_reason, **trajectory.metrics.to_dict()}
    return {
        "final-output.txt": trajectory.output,
        "events.jsonl": "\n".join(events),
        "metrics.json": json.dumps(metrics, ensure_ascii=False),
    }


async def _golden_patch(ctx: GraderContext) -> dict[str, str]:
    patch = await ctx.golden_patch()
    if patch is None:
        raise GraderError('the evidence "golden_patch" needs a golden_patch on the stimulus')
    alone = len(ctx.config.evidence) == 1
    # `oracle` passes the patch off as the output, and a copy of itself proves nothing.
    if patch.strip() == ctx.trajectory.output.strip():
        if alone:
            raise GraderError(
                'the only evidence is the golden patch, which is also the output; add "diff"'
            )
        return {}
    documents = {"reference-solution.diff": withhold_from_diff(patch)}
    # A judge that saw nothing of the agent's would grade the reference, and pass it.
    return {"final-output.txt": ctx.trajectory.output, **documents} if alone else documents
