"""What each sort of tool can be scripted to do."""

from trialrun.inputs.documents.site import Site
from trialrun_core import SimulatedOutput, Stimulus
from trialrun_core.simulation import SimulatedCase, SimulatedCases

SHELL_TOOLS = ("bash", "shell", "powershell")
_CODE = "invalid-simulation"


def is_mcp_tool(tool: str, stimulus: Stimulus) -> bool:
    servers = stimulus.environment.mcp_servers if stimulus.environment else ()
    return any(tool.startswith(f"{server}-") for server in servers)


def check_simulation(stimulus: Stimulus, site: Site) -> None:
    overrides = stimulus.simulation.tool_overrides if stimulus.simulation else {}
    for tool, override in overrides.items():
        here = site.at("simulation", "tool_overrides", tool)
        if not isinstance(override, SimulatedCases):
            _check_output(override, tool, stimulus, here)
            continue
        for index, case in enumerate(override.patterns):
            _check_output(case, tool, stimulus, here.at("patterns", index))
        if override.default is not None:
            _check_output(override.default, tool, stimulus, here.at("default"))


def _check_output(output: str | SimulatedOutput, tool: str, stimulus: Stimulus, site: Site) -> None:
    output = SimulatedOutput(output=output) if isinstance(output, str) else output
    is_shell, is_mcp = tool in SHELL_TOOLS, is_mcp_tool(tool, stimulus)
    if isinstance(output, SimulatedCase) and output.match is not None and not is_shell:
        site.at("match").error(_CODE, "is only for shell tools", 'use "args" or "pattern"')
    if output.structured_output is not None and not is_mcp:
        site.at("structured_output").error(_CODE, "is only for MCP tools, named SERVER-TOOL")
    if not (is_shell or is_mcp or output.is_error):
        message = f'"{tool}" is no shell or MCP tool, so it can only be made to fail'
        site.error(_CODE, message, 'add "is_error: true"')
