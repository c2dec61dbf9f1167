"""Finding the scripted result for a tool call."""

from typing import Any

from pydantic_core import to_json

from trialrun.base.patterns.search import Searcher
from trialrun.inputs.spec.simulation_checks import SHELL_TOOLS
from trialrun_core import SimulatedOutput, Simulation
from trialrun_core.simulation import SimulatedCase, SimulatedCases


async def simulated_output(
    simulation: Simulation, tool: str, arguments: Any, searcher: Searcher
) -> SimulatedOutput | None:
    overrides = simulation.tool_overrides
    names = (tool, *SHELL_TOOLS) if tool in SHELL_TOOLS else (tool,)
    override = next((overrides[name] for name in names if name in overrides), None)
    if isinstance(override, SimulatedCases):
        for case in override.patterns:
            if await _matches(case, tool, arguments, searcher):
                return case
        override = override.default
    return SimulatedOutput(output=override) if isinstance(override, str) else override


async def _matches(case: SimulatedCase, tool: str, arguments: Any, searcher: Searcher) -> bool:
    named = arguments if isinstance(arguments, dict) else {}
    checks: list[tuple[str, Any]] = [(p, named.get(name)) for name, p in (case.args or {}).items()]
    if case.match is not None:
        checks.append((f"(?i){case.match}", named.get("command") if tool in SHELL_TOOLS else None))
    if case.pattern is not None:
        checks.append((case.pattern, to_json(arguments).decode()))
    for pattern, text in checks:
        if not (isinstance(text, str) and await searcher.search(pattern, text)):
            return False
    return True
