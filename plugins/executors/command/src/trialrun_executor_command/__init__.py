"""Any program as the agent."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from trialrun_core import (
    AgentError,
    AssistantMessage,
    CommandResult,
    Executor,
    ExecutorContext,
    PluginConfig,
    Registry,
    SetupError,
    TransientError,
)

if TYPE_CHECKING:
    from trialrun_executor_command.events import EventFile

__all__ = ["CommandExecutor", "register_executors"]

_MAX_OUTPUT = 2 << 20
_MAX_PROMPT_VARIABLE = 100_000  # Linux refuses a variable of 128 KiB.
_STDERR_SHOWN = 7500  # A trial stores 8,000 characters of its error.
_EX_TEMPFAIL = 75


class CommandExecutor:
    name = "command"
    needs_depends_on = True
    supports = frozenset(
        {
            *("turns", "attachments", "env", "skills", "reasoning-effort"),
            *("mcp-stdio", "mcp-http", "mcp-sse", "sandbox", "offline", "container"),
        }
    )

    class Config(PluginConfig):
        command: Annotated[str, Field(min_length=1)] | Annotated[list[str], Field(min_length=1)] = (
            Field(
                description="A shell line, or an argv whose ./ and ../ items resolve from the spec."
            )
        )
        transient_exit_codes: list[int] = Field(
            default=[_EX_TEMPFAIL], description="Exit codes that mean: try the trial again."
        )

    async def execute(self, ctx: ExecutorContext) -> str:
        # Lint imports this module, and should not pay for these.
        import asyncio

        from trialrun_executor_command.events import EventFile

        command, visible = _resolve(ctx.config.command, ctx.spec_dir)
        events, env = EventFile(ctx), _environment(ctx)
        answer, turn = "", 0
        async for prompt in ctx.prompts():
            fits = len(prompt.encode()) <= _MAX_PROMPT_VARIABLE and "\0" not in prompt
            env |= {
                "TRIALRUN_PROMPT": prompt if fits else None,
                "TRIALRUN_TURN": str(turn),
                "TRIALRUN_EVENTS": str(events.begin_turn()),
            }
            following = asyncio.create_task(events.follow())
            try:
                done = await ctx.run(
                    command,
                    env=env,
                    stdin=prompt.encode(),
                    max_output=_MAX_OUTPUT,
                    visible=[*visible, *ctx.attachments],
                )
            except OSError as error:
                # On a later turn, the agent itself has removed its workspace or program.
                raise (AgentError if turn else SetupError)(
                    f"cannot start {error.filename or command}: {error.strerror}"
                ) from None
            finally:
                following.cancel()
                await events.finish()

            if done.overflowed and len(done.stdout.encode()) > _MAX_OUTPUT:
                ctx.describe(cut="output")
            said = done.stdout.removesuffix("\n").removesuffix("\r")
            if said and said != events.last_message:
                ctx.emit(AssistantMessage(content=said))
            if events.lost and not said:
                ctx.describe(cut="output")  # The last message may be among what was lost.
            answer = said or events.last_message or answer
            if done.exit_code:
                raise _failure(done, ctx.config.transient_exit_codes, events)
            turn += 1
        return answer


def _resolve(command: str | list[str], spec_dir: Path) -> tuple[str | list[str], list[Path]]:
    """Also returns the files that it names, which a sandbox must show."""
    if isinstance(command, str):
        return command, []
    argv = [
        os.path.normpath(spec_dir / word) if word.startswith(("./", "../")) else word
        for word in command
    ]
    return argv, [Path(new) for old, new in zip(command, argv, strict=True) if old != new]


def _environment(ctx: ExecutorContext) -> dict[str, str | None]:
    servers = None
    if ctx.mcp_servers:
        servers = ctx.scratch / "mcp.json"
        listed = {name: server.to_dict() for name, server in ctx.mcp_servers.items()}
        servers.write_text(json.dumps({"mcpServers": listed}))
    return {
        **ctx.env,
        "TRIALRUN_MODEL": ctx.model or "",
        "TRIALRUN_REASONING_EFFORT": ctx.reasoning_effort,
        "TRIALRUN_SESSION_ID": ctx.session_id,
        "TRIALRUN_SKILLS": os.pathsep.join(str(skill.path) for skill in ctx.skills) or None,
        "TRIALRUN_ATTACHMENTS": os.pathsep.join(map(str, ctx.attachments)) or None,
        "TRIALRUN_MCP_CONFIG": str(servers) if servers else None,
    }


def _failure(done: CommandResult, transient_codes: list[int], events: "EventFile") -> Exception:
    code, stderr = done.exit_code, done.stderr.strip()
    message = f"the command exited with {code}" if code > 0 else f"signal {-code} ended the command"
    if stderr:
        message += f": {'…' * (len(stderr) > _STDERR_SHOWN)}{stderr[-_STDERR_SHOWN:]}"
    if events.rate_limited or code in transient_codes:
        return TransientError(
            message, retry_after=events.retry_after, rate_limited=events.rate_limited
        )
    return AgentError(message)


def register_executors(registry: Registry[Executor]) -> None:
    registry.register(CommandExecutor())
