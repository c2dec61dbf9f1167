"""Which call each result of a step answers, and whether that call succeeded."""

from collections.abc import Mapping

from trialrun.inputs.atif.extras import tells_of_failure
from trialrun.inputs.atif.schema import Call, Result, Step
from trialrun_core import ToolResult


def answers(step: Step, *, infer: bool) -> list[tuple[str | None, list[Result]]]:
    """The step's results, by the id of the call that they answer.

    With `infer`, those that name no call answer the calls that have no result: in order if they
    are as many, or else together, as one terminal's output does for a batch of commands.
    """
    named = {result.source_call_id for result in step.results if result.source_call_id}
    waiting = [c.tool_call_id for c in step.tool_calls or () if c.tool_call_id not in named]
    found: list[tuple[str | None, list[Result]]] = []
    loose = []
    for result in step.results:
        if infer and waiting and not result.source_call_id:
            loose.append(result)
        else:
            found.append((result.source_call_id or None, [result]))
    if len(loose) == len(waiting):
        return found + [(call_id, [one]) for call_id, one in zip(waiting, loose, strict=True)]
    return found + [(call_id, loose) for call_id in waiting if loose]


def tool_result(
    step: Step, call_id: str, results: list[Result], calls: Mapping[str, Call]
) -> ToolResult:
    call = calls.get(call_id)
    extras = [result.others for result in results]
    if call:
        extras.append(call.others)
    if len(step.tool_calls or ()) == 1:
        extras.append(step.others)
    if isinstance(details := step.others.get("tool_call_details"), dict):
        extras.append(details.get(call_id, {}))
    return ToolResult(
        tool_name=call.function_name if call else "unknown",
        tool_call_id=call_id,
        success=not any(map(tells_of_failure, extras)),
        result="\n".join(result.text for result in results),
    )
