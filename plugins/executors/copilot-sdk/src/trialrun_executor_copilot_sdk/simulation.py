"""Scripted tool results.

A hook can rewrite a shell command or deny a call, but cannot answer one. So a server with
scripted tools is connected to a second session that is never prompted, and the agent gets its
tools as custom ones, which either answer or pass the call on.
"""

import json
import shlex
from typing import Any
from uuid import uuid4

from copilot import CopilotClient, CopilotSession
from copilot.rpc import ToolsExecuteRequest
from copilot.session import PermissionHandler, PreToolUseHookInput, PreToolUseHookOutput
from copilot.tools import Tool, ToolBinaryResult, ToolInvocation, ToolResult

from trialrun_core import ExecutorContext, SimulatedOutput
from trialrun_executor_copilot_sdk.events import tool_kind
from trialrun_executor_copilot_sdk.mcp import check_servers, server_configs

__all__ = ["Simulator"]


class Simulator:
    def __init__(self, ctx: ExecutorContext) -> None:
        self._ctx = ctx
        simulation = ctx.stimulus.simulation
        self.overrides = set(simulation.tool_overrides if simulation else ())
        self.servers = {
            name: server
            for name, server in ctx.mcp_servers.items()
            if any(tool.startswith(f"{name}-") for tool in self.overrides)
        }
        self.mcp_tools: dict[str, str] = {}
        """Copilot's name for each, which it may have cleaned or cut, to the spec's."""

    async def find(self, tool: str, arguments: Any) -> SimulatedOutput | None:
        if not self.overrides:
            return None
        if tool not in self.overrides:
            tool = "bash" if tool_kind(tool) == "shell" else self.mcp_tools.get(tool, tool)
        return await self._ctx.simulate(tool, arguments)

    async def before_tool(
        self, hook_input: PreToolUseHookInput, _invocation: Any
    ) -> PreToolUseHookOutput | None:
        tool, arguments = hook_input["toolName"], hook_input["toolArgs"]
        if tool in self.mcp_tools:
            return None
        try:
            scripted = await self.find(tool, arguments)
            if scripted is None:
                return None
            if tool_kind(tool) == "shell":
                return {"modifiedArgs": {**arguments, "command": self._command(scripted)}}
            reason = scripted.output
        except Exception as error:  # The SDK would let the real tool run.
            reason = f"The simulation failed: {error}"
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def _command(self, scripted: SimulatedOutput) -> str:
        # In a file, since Copilot refuses some commands for the text that they hold.
        file = self._ctx.scratch / f"output-{uuid4().hex}"
        file.write_bytes(scripted.output.encode())
        command = f"cat {shlex.quote(str(file))}"
        return f"{command} >&2; false" if scripted.is_error else command

    async def connect(self, client: CopilotClient, options: dict[str, Any]) -> list[Tool]:
        """Start the servers that have scripted tools, and return stand-ins for all their tools."""
        if not self.servers:
            return []
        holder = await client.create_session(
            **options,
            mcp_servers=server_configs(self.servers),
            on_permission_request=PermissionHandler.approve_all,
        )
        await check_servers(holder, self.servers)
        await holder.rpc.tools.initialize_and_validate()

        async def answer(call: ToolInvocation) -> ToolResult:
            scripted = await self.find(call.tool_name, call.arguments)
            return _scripted_result(scripted) if scripted else await _real_result(holder, call)

        tools = []
        for tool in (await holder.rpc.tools.get_current_metadata()).tools or ():
            if tool.mcp_server_name in self.servers:
                self.mcp_tools[tool.name] = f"{tool.mcp_server_name}-{tool.mcp_tool_name}"
                tools.append(Tool(tool.name, tool.description, answer, tool.input_schema))
        offered = {*self.mcp_tools, *self.mcp_tools.values()}
        for name in sorted(self.overrides - offered):
            if name.startswith(tuple(f"{server}-" for server in self.servers)):
                self._ctx.warn(f'the simulation overrides "{name}", which no MCP server offers')
        return tools


def _scripted_result(scripted: SimulatedOutput) -> ToolResult:
    text = scripted.output
    if scripted.structured_output is not None:
        # As Copilot shows the model a real server's structured content.
        structured = json.dumps(
            scripted.structured_output, separators=(",", ":"), ensure_ascii=False
        )
        text = text if text == structured else f"{text}\n\n{structured}"
    if scripted.is_error:
        return ToolResult(text, "failure", error=text)
    return ToolResult(text)


async def _real_result(holder: CopilotSession, call: ToolInvocation) -> ToolResult:
    request = ToolsExecuteRequest(name=call.tool_name, arguments=call.arguments)
    result: Any = await holder.rpc.tools.execute(request)  # Plain JSON, despite its annotation.
    if isinstance(result, str):
        return ToolResult(result)
    files = [
        ToolBinaryResult(data=file["data"], mime_type=file["mimeType"], type=file["type"])
        for file in result.get("binaryResultsForLlm") or ()
    ]
    return ToolResult(result["textResultForLlm"], result["resultType"], result.get("error"), files)
