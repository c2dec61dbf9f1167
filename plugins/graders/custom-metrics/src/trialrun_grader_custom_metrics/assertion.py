"""One assertion on a metric: which conditions go together, and whether they hold."""

import operator
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, PlainValidator, model_validator

from trialrun_core import GraderResult, Pattern, PluginConfig, TrialContext
from trialrun_grading.lookalike import lookalike
from trialrun_grading.values import Filled, as_text, compact_json
from trialrun_grading.wording import head, listing, verdict

__all__ = ["Assertion"]

_BOUNDS = {
    "min": (">=", operator.ge),
    "gt": (">", operator.gt),
    "max": ("<=", operator.le),
    "lt": ("<", operator.lt),
}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _scalar(value: object) -> object:
    if not isinstance(value, bool | int | float | str):
        raise ValueError("expected a number, true, false or a string")
    return value


def _without_flags(pattern: Pattern) -> Pattern:
    if pattern.flags:
        raise ValueError("leading flags such as (?i) are not allowed here; write (?i:...)")
    return pattern


_Scalar = Annotated[Any, PlainValidator(_scalar, json_schema_input_type=float | bool | str)]


class Assertion(PluginConfig):
    metric: Filled = Field(description="The key, taken literally: a dot is not a path.")
    min: FiniteFloat | None = Field(default=None, description="The least number that passes.")
    max: FiniteFloat | None = Field(default=None, description="The greatest number that passes.")
    gt: FiniteFloat | None = Field(default=None, description="The number must be above this.")
    lt: FiniteFloat | None = Field(default=None, description="The number must be below this.")
    equals: _Scalar = Field(default=None, description="The value, of the same type.")
    tolerance: FiniteFloat | None = Field(
        default=None, ge=0, description="How far a number may be from `equals`."
    )
    matches: Annotated[Pattern, AfterValidator(_without_flags)] | None = Field(
        default=None, description="A regex on a string, without leading flags."
    )
    contains: Filled | None = Field(
        default=None, description="Text, in any case, within a string, number or boolean."
    )
    present: Literal[True] | None = Field(default=None, description="The key must exist.")
    absent: Literal[True] | None = Field(default=None, description="The key must not exist.")

    @model_validator(mode="after")
    def _conditions_go_together(self) -> Self:
        given = {key for key, value in self if value is not None} - {"metric"}
        bounds = given & _BOUNDS.keys()
        if not given:
            raise ValueError(
                "give a condition: min, max, gt, lt, equals, matches, contains, present or absent"
            )
        if self.absent and len(given) > 1:
            raise ValueError('"absent" cannot go with another condition')
        if self.contains and given - {"contains", "present"}:
            raise ValueError('"contains" cannot go with another test of the value')
        if "tolerance" in given and not _is_number(self.equals):
            raise ValueError('"tolerance" needs a number in "equals"')
        if bounds and "equals" in given and not _is_number(self.equals):
            raise ValueError('"min", "max", "gt" and "lt" go only with a number in "equals"')
        if "matches" in given and (bounds or not isinstance(self.equals, str | None)):
            raise ValueError('"matches" tests a string, so it goes only with a string in "equals"')
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError('"min" is above "max", so nothing can pass')
        return self

    def _equal(self, value: Any) -> bool:
        if _is_number(self.equals) and _is_number(value):
            return bool(abs(value - self.equals) <= (self.tolerance or 0))
        return type(value) is type(self.equals) and value == self.equals

    async def _conditions(self, ctx: TrialContext, value: Any) -> dict[str, bool]:
        """Each test of the value in words, and whether it holds."""
        tests: dict[str, bool] = {}
        for key, (sign, holds) in _BOUNDS.items():
            if (bound := getattr(self, key)) is not None:
                tests[f"{sign} {compact_json(bound)}"] = _is_number(value) and holds(value, bound)
        if self.equals is not None:
            margin = f" ± {compact_json(self.tolerance)}" if self.tolerance else ""
            tests[f"= {compact_json(self.equals)}{margin}"] = self._equal(value)
        if self.matches is not None:
            match = await ctx.search(self.matches, value) if isinstance(value, str) else None
            tests[f"matching /{self.matches}/"] = match is not None
        if self.contains:
            text = as_text(value).lower() if isinstance(value, bool | int | float | str) else ""
            tests[f"containing '{self.contains}'"] = self.contains.lower() in text
        return tests

    def _lookalike(self, metrics: Mapping[str, Any]) -> str:
        if self.metric not in metrics:
            return max((lookalike(self.metric, key, whole=True) for key in metrics), default="")
        value = metrics[self.metric]
        if isinstance(value, str) and isinstance(self.equals, str):
            return lookalike(self.equals, value, whole=True)
        if isinstance(value, str) and self.contains:
            return lookalike(self.contains.lower(), value.lower())
        return ""

    async def check(self, ctx: TrialContext, metrics: Mapping[str, Any]) -> GraderResult:
        name, exists = self.metric, self.metric in metrics
        tests = await self._conditions(ctx, metrics.get(name))
        passed = not exists if self.absent else exists and all(tests.values())
        wanted = f"{name} {' and '.join(tests) or ('absent' if self.absent else 'present')}"
        if exists:
            state = found = f"{name} is {head(compact_json(metrics[name]), 120)}"
        else:
            state = f"{name} is absent"
            found = f"{state}; the file has {listing(list(metrics)) or 'no keys'}"
        evidence = f"{state}, as wanted." if passed else f"Wanted {wanted}, but {state}."
        if self.absent or not passed:
            evidence = f"{evidence} {self._lookalike(metrics)}".rstrip()
        return verdict(passed, evidence, wanted=wanted, found=found, name=name)
