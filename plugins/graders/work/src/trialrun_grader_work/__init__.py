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
    Registry,
    ToolCall,
)
from trialrun_grading.needle import Needle
from trialrun_grading.values import FilledPattern
from trialrun_grading.wording import around, verdict

__all__ = ["register_graders"]

_READS: dict[str, frozenset[Evidence]] = {
    "result": frozenset({"output", "diff"}),
    "actions": frozenset({"output", "events"}),
}
_PLACES = {"result": "the answer and the files", "actions": "the messages and tool calls"}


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
        if config.where == "result":
            texts = [ctx.trajectory.output, *_added_to_each_file(await ctx.diff())]
        else:
            texts = ["\n".join(_actions(ctx))]
        sought = " then ".join(str(Needle(one)) for one in config.patterns)
        place, found = _PLACES[config.where], None
        for text in texts:
            if (at := await _find_in_order(ctx, config, text)) is not None:
                found = around(text, at)
                break
        nearest = Needle(config.patterns[0]).nearest("\n".join(texts))
        return verdict(
            (found is None) == config.negate,
            f"There is {'no' if found is None else 'a'} match for {sought} in {place}.",
            wanted=f"{'no' if config.negate else 'a'} match for {sought} in {place}",
            found=nearest if found is None else found,
        )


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


def _added_to_each_file(diff: str) -> Iterator[str]:
    for file in f"\n{diff}".split("\ndiff --git ")[1:]:
        hunks = file.partition("\n@@")[2].split("\n")
        yield "\n".join(line[1:] for line in hunks if line.startswith("+"))


def _actions(ctx: GraderContext) -> Iterator[str]:
    said = None
    for data in (event.data for event in ctx.trajectory.events):
        if isinstance(data, AssistantMessage):
            yield (said := data.content)
        elif isinstance(data, ToolCall):
            yield " ".join([data.tool_name, *_values(data.arguments)])
    if ctx.trajectory.output != said:
        yield ctx.trajectory.output


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(WorkMatches())
