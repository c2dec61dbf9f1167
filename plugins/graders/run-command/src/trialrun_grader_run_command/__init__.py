"""The grader that runs a command in the workspace, such as the project's tests."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, Tag

from trialrun_core import (
    CommandResult,
    Duration,
    Grader,
    GraderContext,
    GraderInfo,
    GraderResult,
    Registry,
    Timeout,
)
from trialrun_grading.commands import (
    CommandConfig,
    broken_run,
    ending,
    run_command,
    show_command,
    stream_tails,
)
from trialrun_grading.files import path_warnings
from trialrun_grading.needle import Needle
from trialrun_grading.values import BY_SHAPE, Filled, FilledPattern
from trialrun_grading.wording import around, brief, tail, verdict

__all__ = ["register_graders"]

_TEXT_CHECKS = "stdout_contains", "stderr_contains", "stdout_matches", "stdout_not_matches"

_Texts = Annotated[
    Annotated[Filled, Tag("string")] | Annotated[list[Filled], Field(min_length=1), Tag("list")],
    BY_SHAPE,
]
_Patterns = Annotated[
    Annotated[FilledPattern, Tag("string")]
    | Annotated[list[FilledPattern], Field(min_length=1), Tag("list")],
    BY_SHAPE,
]


class RunConfig(CommandConfig):
    command: Filled = Field(description="A shell command, or with `args` a program.")
    args: list[str] | None = Field(
        default=None, description="If given, even empty, the command runs without a shell."
    )
    expected_exit_code: int = Field(default=0, description="The exit code that passes.")
    stdout_contains: _Texts | None = Field(default=None, description="Text that stdout must have.")
    stderr_contains: _Texts | None = Field(default=None, description="Text that stderr must have.")
    stdout_matches: _Patterns | None = Field(default=None, description="Must match stdout.")
    stdout_not_matches: _Patterns | None = Field(default=None, description="Must not match stdout.")
    timeout: Timeout = Field(default=Duration("30s"), description="When to end the command.")

    def text_checks(self) -> Iterator[tuple[str, Needle]]:
        """Each text check's name, such as `stdout-contains[0]`, and what it looks for."""
        for key in _TEXT_CHECKS:
            name, value = key.replace("_", "-"), getattr(self, key)
            if isinstance(value, str):
                yield name, Needle(value)
            else:
                for index, item in enumerate(value or ()):
                    yield f"{name}[{index}]", Needle(item)


def _check_exit_code(result: CommandResult, expected: int) -> GraderResult:
    code = result.exit_code
    return verdict(
        code == expected,
        f"It exited with {code}" + ("." if code == expected else f", not {expected}."),
        wanted=f"exit code {expected}",
        found=f"exit code {code}",
        name="exit-code",
    )


async def _check_text(
    ctx: GraderContext, result: CommandResult, name: str, needle: Needle
) -> GraderResult:
    stream, negate = name.partition("-")[0], "-not-" in name
    text = getattr(result, stream).replace("\r\n", "\n")
    at = await needle.find(ctx, text)
    return verdict(
        (at is None) == negate,
        needle.report(f"Its {stream}", at is not None, text),
        wanted=needle.wanted(stream, negate),
        found=(tail(text).rstrip() or "(empty)") if at is None else around(text, at),
        name=name,
    )


class RunCommand:
    """Runs a command in the workspace. The exit code is one check and each text or regex is
    another; all must pass, and the score is the share that did. Text checks are case-sensitive
    and read CRLF as LF. A timeout, a signal or over 1 MiB of output is an error."""

    name = "run-command"
    Config = RunConfig
    supports = frozenset({"sandbox", "container"})

    def describe(self, config: RunConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} {brief(config.command)}",
            reads=frozenset({"workspace"}),
            warnings=path_warnings("sub_path", config.sub_path),
            command=" ".join([config.command, *(config.args or ())]),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: RunConfig = ctx.config
        command = config.command if config.args is None else [config.command, *config.args]
        result = await run_command(ctx, command, {})
        broken = broken_run(config, result)
        checks = [broken or _check_exit_code(result, config.expected_exit_code)]
        checks += [await _check_text(ctx, result, *check) for check in config.text_checks()]
        failed = [check for check in checks if not check.passed]
        reasons = " ".join(check.evidence for check in failed or checks)
        # An unwanted match may lie far above the end of the output.
        matches = [f"matched: {c.found}\n" for c in failed if "-not-" in c.name]
        lead = broken.found if broken and broken.found else f"exit code {result.exit_code}"
        return verdict(
            not failed,
            f"{show_command(command)} {'failed' if failed else 'passed'}. {reasons}",
            wanted="; ".join(check.wanted or "" for check in failed),
            found="".join(matches) + ending(result, lead) if failed else "",
            status="error" if broken else None,
            score=(len(checks) - len(failed)) / len(checks),
            details=checks,
            metadata=stream_tails(result),
        )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(RunCommand())
