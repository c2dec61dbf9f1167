"""Graders of the agent's final answer."""

from trialrun_core import Grader, GraderContext, GraderInfo, GraderResult, Pointer, Registry
from trialrun_grading.needle import PatternConfig, SubstringConfig
from trialrun_grading.places import line_at
from trialrun_grading.wording import around, verdict

__all__ = ["register_graders"]


class Output:
    """Searches the final answer. An empty answer passes the negative forms."""

    def __init__(self, name: str, config: type[SubstringConfig | PatternConfig]) -> None:
        self.name = name
        self.Config = config

    def describe(self, config: SubstringConfig | PatternConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} {config.needle.brief()}".rstrip(),
            reads=frozenset({"output"}),
            asserts_absence=config.negated(self.name),
            proves_presence=not config.negated(self.name),
            warnings=config.warnings,
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: SubstringConfig | PatternConfig = ctx.config
        needle, negate, output = config.needle, config.negated(self.name), ctx.trajectory.output
        at = await needle.find(ctx, output)
        passed = (at is None) == negate
        found = "" if passed else needle.nearest(output) if at is None else around(output, at)
        return verdict(
            passed,
            needle.report("The output", at is not None, output),
            wanted=needle.wanted("the output", negate),
            found=found,
            rests_on=None if passed else Pointer(line=None if at is None else line_at(output, at)),
        )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Output("output-contains", SubstringConfig))
    registry.register(Output("output-not-contains", SubstringConfig))
    registry.register(Output("output-matches", PatternConfig))
    registry.register(Output("output-not-matches", PatternConfig))
