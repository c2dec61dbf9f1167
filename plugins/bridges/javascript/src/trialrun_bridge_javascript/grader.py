"""Stands in for a JavaScript grader."""

import asyncio
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from trialrun_bridge_javascript.host import SECONDS_TO_LOAD, Remote
from trialrun_bridge_javascript.node import Interrupted, NodeError
from trialrun_core import GraderContext, GraderError, GraderInfo, GraderResult

_KEYS = (
    *("name", "passed", "score", "evidence", "status", "label", "metadata"),
    *("wanted", "found", "restsOn"),
)
_FURTHER_ATTEMPTS = 3
_one_by_one: "weakref.WeakKeyDictionary[object, asyncio.Lock]" = weakref.WeakKeyDictionary()


class Grader:
    """It never says what it reads. It may then use the workspace, which a sandbox refuses."""

    def __init__(self, remote: Remote) -> None:
        self._remote, self.name = remote, remote.about["name"]
        self._behavior = remote.about["behavior"]

    def describe(self, config: Mapping[str, Any]) -> GraderInfo:
        said = {}
        if self._remote.has("defaultName") or self._remote.has("assertsAbsence"):
            said = self._remote.call("describe", config, seconds=SECONDS_TO_LOAD)
        return GraderInfo(
            default_name=said.get("name"),
            asserts_absence=said.get("assertsAbsence", False),
            # It calls no judge of ours, yet its grade rests on the eval's choice of one.
            judge_models=(None,) if self._behavior.get("requiresLlmClient") else (),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        given = {
            "config": self._config(ctx),
            "goldenPatch": await ctx.golden_patch(),
            "timeoutMs": ctx.settings.grading_timeout_ms,
            "workDir": str(ctx.workspace) if self._behavior.get("requiresWorkspace") else None,
            "specDir": str(ctx.spec_dir),
        }
        try:
            answer = await self._ask(ctx.trajectory.to_json(), ctx.stimulus.to_json(), given)
        except NodeError as error:
            raise GraderError(str(error)) from None
        # Asking for the same here makes the engine check that it was there, and whole.
        if "workDir" in answer["read"]:
            _ = ctx.workspace
        if "diff" in answer["read"]:
            await ctx.diff()
        if "turnDiffs" in answer["read"]:
            _ = ctx.trajectory.turn_diffs
        return _result(answer.get("result"))

    def _config(self, ctx: GraderContext) -> Mapping[str, Any]:
        judge = {
            "model": ctx.settings.judge_model,
            "reasoning_effort": ctx.settings.judge_reasoning_effort,
            "provider": ctx.judge_provider and ctx.judge_provider.to_dict(),
        }
        wanted = self._behavior.get("requiresLlmClient")
        return {key: value for key, value in judge.items() if value and wanted} | dict(ctx.config)

    async def _ask(self, *arguments: Any) -> Any:
        with suppress(Interrupted):
            return await self._remote.call_soon("grade", *arguments)
        # Those that a crash took with it go singly, so that its cause cannot do so again.
        async with _one_by_one.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            for _ in range(_FURTHER_ATTEMPTS - 1):
                with suppress(Interrupted):
                    return await self._remote.call_soon("grade", *arguments)
            return await self._remote.call_soon("grade", *arguments)


def _result(returned: Any) -> GraderResult:
    if not isinstance(returned, dict):
        found = "nothing" if returned is None else f"{returned!r:.60}"
        raise GraderError(f"grade returned {found}; return an object with passed and score")
    try:
        return GraderResult.model_validate(_fields(returned))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise GraderError(f"grade returned a result with a bad {key}: {first['msg']}") from None


def _fields(result: Any) -> Any:
    if not isinstance(result, dict):
        return result
    fields = {key: result[key] for key in _KEYS if result.get(key) is not None}
    if result.get("kind") in ("llm", "human"):
        fields["kind"] = result["kind"]
    if "evidence" in fields:
        fields["evidence"] = str(fields["evidence"])
    if isinstance(details := result.get("details"), list):
        fields["details"] = [*map(_detail, details)]
    return fields


def _detail(result: Any) -> Any:
    """Its score counts for nothing, so one on another scale is left out."""
    fields = _fields(result)
    score = fields.get("score") if isinstance(fields, dict) else None
    if score is not None and not (type(score) in (int, float) and 0 <= score <= 1):
        del fields["score"]
    return fields
