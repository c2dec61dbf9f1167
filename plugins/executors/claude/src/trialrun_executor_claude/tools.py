"""Claude Code's tools: their kinds, their permissions and their simulation."""

import re
import shlex
import uuid
from typing import Any

from claude_agent_sdk import HookMatcher, PermissionResultAllow, PermissionResultDeny

from trialrun_core import ExecutorContext, SimulatedOutput, ToolKind
from trialrun_core.user import NO_ANSWER

_KINDS: dict[str, ToolKind] = {
    **dict.fromkeys(("Bash", "PowerShell", "Monitor"), "shell"),
    "Read": "read",
    **dict.fromkeys(("Edit", "MultiEdit", "NotebookEdit", "Write"), "edit"),
    **dict.fromkeys(("Glob", "Grep"), "search"),
    **dict.fromkeys(("WebFetch", "WebSearch", "web_fetch", "web_search"), "fetch"),
    "Skill": "skill",
}


def kind_of(tool: str) -> ToolKind:
    return "mcp" if tool.startswith("mcp__") else _KINDS.get(tool, "other")


async def approve(
    ctx: ExecutorContext, tool: str, arguments: dict[str, Any], *_: Any
) -> PermissionResultAllow | PermissionResultDeny:
    """Allow everything. The mode that does the same is refused to root."""
    if tool != "AskUserQuestion":
        return PermissionResultAllow()
    if not ctx.stimulus.user:
        return PermissionResultDeny(message="Nobody is here to answer. Use your own judgement.")
    answers = {}
    for asked in arguments["questions"]:
        choices = [option["label"] for option in asked.get("options", ())]
        if answer := await ctx.ask_user(asked["question"], choices, tool=tool):
            answers[asked["question"]] = answer
    if not answers:
        return PermissionResultDeny(message=NO_ANSWER)
    return PermissionResultAllow(updated_input={**arguments, "answers": answers})


async def scripted_output(
    ctx: ExecutorContext, tool: str, arguments: dict[str, Any]
) -> SimulatedOutput | None:
    if kind_of(tool) == "shell":
        return await ctx.simulate("bash", arguments)
    for server in sorted(ctx.mcp_servers, key=len, reverse=True):
        prefix = f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__"
        if tool.startswith(prefix):
            return await ctx.simulate(f"{server}-{tool.removeprefix(prefix)}", arguments)
    return await ctx.simulate(tool, arguments)


def simulation_hook(ctx: ExecutorContext) -> HookMatcher:
    """Replace a shell command by one that prints its output, and refuse any other scripted call."""

    async def decide(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        # MCP calls are answered by the relay.
        if kind_of(tool) == "mcp" or not (scripted := await scripted_output(ctx, tool, arguments)):
            return {}
        if kind_of(tool) != "shell":
            return _deny(scripted.output)
        output = ctx.scratch / f"output-{uuid.uuid4().hex}"
        output.write_text(scripted.output, "utf-8")
        command = f"cat {shlex.quote(str(output))}{' >&2; false' if scripted.is_error else ''}"
        return {"permissionDecision": "allow", "updatedInput": {**arguments, "command": command}}

    async def hook(call: Any, *_: Any) -> Any:
        try:
            decision = await decide(call["tool_name"], call["tool_input"])
        except Exception as error:  # If a hook fails, Claude Code runs the real tool.
            decision = _deny(f"The simulation failed: {error}")
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    return HookMatcher(hooks=[hook])


def _deny(reason: str) -> dict[str, Any]:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}
