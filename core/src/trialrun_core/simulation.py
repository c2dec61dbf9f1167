"""Scripted tool results, which stand in for the real tools."""

from typing import Annotated, Self

from pydantic import Field, StrictBool, StrictFloat, model_validator

from trialrun_core.models import EMPTY, Json, Map, SpecModel
from trialrun_core.values import Pattern


class SimulatedOutput(SpecModel):
    """The scripted result of one tool call."""

    output: str
    is_error: StrictBool = False
    structured_output: Json = None


class SimulatedCase(SimulatedOutput):
    """An output for the calls that match every selector given."""

    match: Pattern | None = None
    args: Map[Pattern] | None = None
    pattern: Pattern | None = None

    @model_validator(mode="after")
    def _has_selector(self) -> Self:
        if self.match is None and not self.args and self.pattern is None:
            raise ValueError('needs "match", "args" or "pattern"; use "default" for all calls')
        if self.match is not None and self.match.flags:
            raise ValueError('"match" ignores case already, and takes no leading flags')
        return self


class SimulatedCases(SpecModel):
    patterns: tuple[SimulatedCase, ...]
    default: str | SimulatedOutput | None = None


class Simulation(SpecModel):
    """Scripted results that stand in for the agent's real tools."""

    max_iterations: Annotated[StrictFloat, Field(gt=0)] | None = None
    tool_overrides: Map[str | SimulatedCases | SimulatedOutput] = EMPTY
