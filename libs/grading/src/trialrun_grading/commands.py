"""Running a grader's command in the workspace, and describing how it ended."""

import shlex
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Field

from trialrun_core import (
    CommandResult,
    GraderContext,
    GraderError,
    GraderResult,
    PluginConfig,
    Timeout,
)
from trialrun_grading.files import inside
from trialrun_grading.places import failing_lines
from trialrun_grading.wording import head, tail

__all__ = [
    "CommandConfig",
    "broken_run",
    "ending",
    "run_command",
    "show_command",
    "stream_tails",
    "workdir_of",
]

_MAX_OUTPUT = 1 << 20
_TAIL = 1000
_GLANCE = 12
"""The lines that a reader takes in at once."""


class CommandConfig(PluginConfig):
    sub_path: str | None = Field(default=None, description="A folder of the workspace to run in.")
    env: dict[str, str] = Field(default={}, description="Variables added to the host's.")
    timeout: Timeout


def show_command(command: str | Sequence[str]) -> str:
    text = command if isinstance(command, str) else shlex.join(command)
    return f"`{head(' '.join(text.split()), 120)}`"


def workdir_of(ctx: GraderContext) -> Path:
    """The workspace, as a command sees it."""
    return Path(ctx.container.workdir) if ctx.container else ctx.workspace


async def run_command(
    ctx: GraderContext,
    command: str | Sequence[str],
    env: Mapping[str, str | None],
    visible: Sequence[Path] = (),
) -> CommandResult:
    """Run it as `ctx.config`, a `CommandConfig`, says. Raises `GraderError` if it cannot start."""
    config: CommandConfig = ctx.config
    cwd = workdir_of(ctx)
    if config.sub_path and ctx.container:
        cwd /= config.sub_path
    elif config.sub_path:
        cwd = inside(cwd, config.sub_path)
        if not cwd.is_dir():
            raise GraderError(f'sub_path "{config.sub_path}" is not a folder in the workspace')
    words = [command] if isinstance(command, str) else command
    # The spec's folder holds the answers, so a sandbox shows it only to a command that names it.
    if any(str(ctx.spec_dir) in word for word in (*words, *config.env.values())):
        visible = (*visible, ctx.spec_dir)
    try:
        return await ctx.run(
            command,
            cwd=cwd,
            env={**config.env, **env},
            timeout=config.timeout.seconds,
            max_output=_MAX_OUTPUT,
            stop_on_overflow=True,
            visible=visible,
        )
    except OSError as error:
        hint = ""
        if isinstance(error, FileNotFoundError) and not isinstance(command, str):
            hint = "; it is looked up on PATH or from the workspace, not beside the spec"
        raise GraderError(
            f"cannot start {show_command(words[0])}: {error.strerror or error}{hint}"
        ) from None


def stream_tails(result: CommandResult) -> dict[str, str]:
    return {"stdout": tail(result.stdout, _TAIL), "stderr": tail(result.stderr, _TAIL)}


def ending(result: CommandResult, lead: str) -> str:
    """`lead`, the failing lines of a long stream, then the end of each that has anything."""
    whole = {"stdout": result.stdout, "stderr": result.stderr}
    long = [pair for pair in whole.items() if len(pair[1]) > _TAIL or pair[1].count("\n") > _GLANCE]
    failing = [line for name, text in long for line in failing_lines(name, text)]
    tails = {name: text.rstrip() for name, text in stream_tails(result).items()}
    streams = [f"{name}:\n{text}" for name, text in tails.items() if text]
    return "\n".join([lead, *failing, *streams]) if streams else f"{lead}, with no output"


def broken_run(config: CommandConfig, result: CommandResult) -> GraderResult | None:
    """An errored check if the command did not reach its own end."""
    if result.timed_out:
        name, problem = "timeout", f"timed out after {config.timeout}"
    elif result.overflowed:
        name, problem = "max-buffer", f"passed the limit of {_MAX_OUTPUT >> 20} MiB of output"
    elif result.exit_code < 0:
        number = -result.exit_code
        name, problem = "exit-code", f"was ended by signal {number} ({signal.strsignal(number)})"
    else:
        return None
    return GraderResult(
        name=name,
        passed=False,
        status="error",
        evidence=f"It {problem}.",
        wanted="a command that runs to its end",
        found=f"it {problem}",
    )
