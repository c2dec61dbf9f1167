"""Graders of everything that the agent said."""

from trialrun_core import (
    AssistantMessage,
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    Pointer,
    Registry,
)
from trialrun_grading.needle import PatternConfig, SubstringConfig
from trialrun_grading.places import line_at
from trialrun_grading.wording import around, count, verdict

__all__ = ["register_graders"]


class Transcript:
    """Searches each assistant message by itself, subagents' included. Prompts, reasoning and
    tool results are not searched. With no assistant message, even the negative forms fail."""

    def __init__(self, name: str, config: type[SubstringConfig | PatternConfig]) -> None:
        self.name = name
        self.Config = config

    def describe(self, config: SubstringConfig | PatternConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} {config.needle.brief()}".rstrip(),
            reads=frozenset({"events"}),
            proves_presence=not config.negated(self.name),
            warnings=config.warnings,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: SubstringConfig | PatternConfig = ctx.config
        needle, negate = config.needle, config.negated(self.name)
        wanted = needle.wanted("any assistant message", negate)
        events = enumerate(ctx.trajectory.events)
        said = {index: event.data for index, event in events if event.type == "assistant_message"}
        texts = {n: data.content for n, data in said.items() if isinstance(data, AssistantMessage)}
        messages = list(texts.values())
        if negate and len(messages) < len(said):
            raise GraderError("an assistant_message event has no text, so it may hide a hit")
        if not messages:
            evidence = f"There are no assistant messages to search for {needle}."
            return verdict(False, evidence, wanted=wanted, found="no assistant messages")
        for number, (index, message) in enumerate(texts.items(), 1):
            if (at := await needle.find(ctx, message)) is not None:
                evidence = needle.report(f"Assistant message {number} of {len(messages)}", True)
                found, place = around(message, at), Pointer(event=index, line=line_at(message, at))
                return verdict(not negate, evidence, wanted=wanted, found=found, rests_on=place)
        found = ""
        if not negate:
            closest = max(reversed(messages), key=lambda text: needle.closeness(text)[0])
            found = f"message {messages.index(closest) + 1}: {needle.nearest(closest)}"
        subject = f"The transcript of {count(len(messages), 'assistant message')}"
        return verdict(negate, needle.report(subject, False, *messages), wanted=wanted, found=found)


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Transcript("transcript-contains", SubstringConfig))
    registry.register(Transcript("transcript-not-contains", SubstringConfig))
    registry.register(Transcript("transcript-matches", PatternConfig))
    registry.register(Transcript("transcript-not-matches", PatternConfig))
