"""A grader that searches an agent's work, wherever the agent put it."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import Field

from trialrun_core import (
    AssistantMessage,
    Evidence,
    Grader,
    GraderContext,
    GraderInfo,
    GraderResult,
    PluginConfig,
    Pointer,
    Registry,
    ToolCall,
)
from trialrun_grading.needle import Needle
from trialrun_grading.places import in_diff, line_at
from trialrun_grading.values import FilledPattern
from trialrun_grading.wording import around, verdict

__all__ = ["register_graders"]

_READS: dict[str, frozenset[Evidence]] = {
    "result": frozenset({"output", "diff"}),
    "actions": frozenset({"output", "events"}),
}
_PLACES = {"result": "the answer and the files", "actions": "the messages and tool calls"}
Parts = dict[int | None, str]
"""Texts by their event's index or their position in the diff. None is the output."""


class WorkConfig(PluginConfig):
    patterns: list[FilledPattern] = Field(
        min_length=1, description="Regexes that must match, each after the one before."
    )
    where: Literal["result", "actions"] = Field(
        default="result",
        description="`result` is the final answer, and the lines added to each file. `actions` "
        "is the agent's messages, and its tool calls with their arguments.",
    )
    negate: bool = Field(default=False, description="True passes if they do not match.")


class WorkMatches:
    """Searches what the agent produced, or what it did. Prompts and tool results are not searched.
    With `result`, all the patterns must be in the answer, or all in one file."""

    name = "work-matches"
    Config = WorkConfig

    def describe(self, config: WorkConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} {Needle(config.patterns[0]).brief()}",
            reads=_READS[config.where],
            asserts_absence=config.negate,
            proves_presence=not config.negate,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: WorkConfig = ctx.config
        diff = await ctx.diff() if config.where == "result" else None
        if diff is None:
            groups = [dict(_actions(ctx))]
        else:
            groups = [{None: ctx.trajectory.output}, *_added_to_each_file(diff)]
        texts = ["\n".join(parts.values()) for parts in groups]
        sought = " then ".join(str(Needle(one)) for one in config.patterns)
        place, found, pointer = _PLACES[config.where], None, None
        for parts, text in zip(groups, texts, strict=True):
            if (at := await _find_in_order(ctx, config, text)) is not None:
                found, pointer = around(text, at), _pointer(parts, line_at(text, at), diff)
                break
        nearest = Needle(config.patterns[0]).nearest("\n".join(texts))
        return verdict(
            (found is None) == config.negate,
            f"There is {'no' if found is None else 'a'} match for {sought} in {place}.",
            wanted=f"{'no' if config.negate else 'a'} match for {sought} in {place}",
            found=nearest if found is None else found,
            rests_on=pointer,
        )


def _pointer(parts: Parts, line: int, diff: str | None) -> Pointer | None:
    """Where a line of the joined parts came from."""
    for key, text in parts.items():
        if line > (size := text.count("\n") + 1):
            line -= size
        elif key is None or diff is None:
            return Pointer(event=key, line=line)
        else:
            return in_diff(diff, key)
    return None


async def _find_in_order(ctx: GraderContext, config: WorkConfig, text: str) -> int | None:
    """Where the last pattern matches."""
    start = end = 0
    for pattern in config.patterns:
        match = await ctx.search(pattern, text[end:])
        if match is None:
            return None
        start = end + match.start
        end = start + len(match.text)
    return start


def _added_to_each_file(diff: str) -> list[Parts]:
    files: list[Parts] = []
    position, in_hunks = 0, False
    for line in diff.split("\n"):
        if line.startswith("diff --git "):
            files.append({})
            in_hunks = False
        elif line.startswith("@@"):
            in_hunks = bool(files)
        elif in_hunks and line.startswith("+"):
            files[-1][position] = line[1:]
        position += len(line) + 1
    return files


def _actions(ctx: GraderContext) -> Iterator[tuple[int | None, str]]:
    said = None
    for index, event in enumerate(ctx.trajectory.events):
        if isinstance(data := event.data, AssistantMessage):
            yield index, (said := data.content)
        elif isinstance(data, ToolCall):
            yield index, " ".join([data.tool_name, *_values(data.arguments)])
    if ctx.trajectory.output != said:
        yield None, ctx.trajectory.output


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(WorkMatches())
