"""The grader of whether the agent passed on what a tool told it."""

from pydantic import Field

from trialrun_core import (
    AssistantMessage,
    Grader,
    GraderContext,
    GraderInfo,
    GraderResult,
    PluginConfig,
    Pointer,
    Registry,
    ToolCall,
    ToolResult,
)
from trialrun_grading.lookalike import lookalike
from trialrun_grading.values import Filled, FilledPattern, as_text
from trialrun_grading.wording import brief, count, head, listing, verdict

__all__ = ["register_graders"]


class EchoConfig(PluginConfig):
    tools: list[Filled] = Field(
        min_length=1, description="Exact tool names. `cloud` also covers `cloud.list`."
    )
    pattern: FilledPattern = Field(
        description="Captures a value from each result: its first group, or else its whole match."
    )

    def watches(self, name: str) -> bool:
        return any(name == tool or name.startswith(f"{tool}.") for tool in self.tools)


class Echo:
    """Passes if a value captured from a tool's result appears, letter for letter, in a later
    assistant message. It fails if nothing is captured."""

    name = "assistant-contains-tool-output"
    Config = EchoConfig

    def describe(self, config: EchoConfig) -> GraderInfo:
        tools, pattern = brief(",".join(config.tools), 14), brief(config.pattern, 14)
        return GraderInfo(
            default_name=f"{self.name} {tools} /{pattern}/",
            reads=frozenset({"events"}),
            proves_presence=True,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: EchoConfig = ctx.config
        tools = listing(config.tools)
        called: dict[tuple[str | None, str], str] = {}
        results: list[str] = []
        values: dict[str, None] = {}
        last_message, why = "no later assistant message", ""
        result_at = message_at = None
        for index, event in enumerate(ctx.trajectory.events):
            data = event.data
            if isinstance(data, ToolCall):
                called[event.agent_id, data.tool_call_id] = data.tool_name
            elif isinstance(data, ToolResult):
                name = data.tool_name or called.get((event.agent_id, data.tool_call_id), "")
                if config.watches(name):
                    results.append(as_text(data.result))
                    result_at = index
                    match = await ctx.search(config.pattern, results[-1])
                    if match and (value := match.groups[:2][-1]):
                        values[value] = None
            elif isinstance(data, AssistantMessage) and values and data.content:
                if value := next((value for value in values if value in data.content), None):
                    evidence = f"The assistant repeated '{head(value)}' from {tools}."
                    return verdict(True, evidence, wanted="", found="")
                last_message, message_at = f"last message: {head(data.content)}", index
                why = why or max(lookalike(value, data.content) for value in values)

        if values:
            captured = listing([f"'{value}'" for value in values], 3, " or ")
            evidence = f"No later assistant message repeats {captured} from {tools}. {why}".rstrip()
            wanted = f"{captured} in a later assistant message"
            place = None if message_at is None else Pointer(event=message_at)
            return verdict(False, evidence, wanted=wanted, found=last_message, rests_on=place)
        found = f"no result from {tools}; tools called: {listing(sorted({*called.values()}))}"
        if results:
            found = f"{count(len(results), 'result')}, the last: {head(results[-1])}"
        elif not called:
            found = "no tool calls"
        return verdict(
            False,
            f"/{config.pattern}/ captured nothing from the results of {tools}.",
            wanted=f"a result of {tools} that matches /{config.pattern}/",
            found=found,
            rests_on=None if result_at is None else Pointer(event=result_at),
        )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Echo())
