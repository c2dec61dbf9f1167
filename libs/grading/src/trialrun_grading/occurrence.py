"""Requiring and forbidding exact names, for skills and system events."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from trialrun_core import GraderResult, PluginConfig, Pointer
from trialrun_grading.lookalike import lookalike
from trialrun_grading.values import Filled
from trialrun_grading.wording import brief, listing, tally, verdict

__all__ = ["NamesConfig"]

_Names = Annotated[list[Filled], Field(min_length=1)]


class NamesConfig(PluginConfig):
    required: _Names | None = Field(default=None, description="Exact names that must all occur.")
    disallowed: _Names | None = Field(default=None, description="Exact names that must not occur.")

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        required, disallowed = self.required or [], self.disallowed or []
        if not required and not disallowed:
            raise ValueError('give "required", "disallowed" or both')
        for name, times in Counter(required + disallowed).items():
            if name in required and name in disallowed:
                raise ValueError(f'"{name}" is both required and disallowed; keep one')
            if times > 1:
                raise ValueError(f'"{name}" is listed twice; keep one')
        return self

    def default_name(self, grader_type: str) -> str:
        lists = ("requires", self.required), ("forbids", self.disallowed)
        parts = [f"{verb} {brief(','.join(names), 14)}" for verb, names in lists if names]
        return f"{grader_type} {'; '.join(parts)}"

    def check(self, names: Mapping[int, str], *, noun: str, verb: str, key: str) -> GraderResult:
        """`names` go by the index of their event. `noun` and `verb` word the result ("skills",
        "activated"); `key` is for metadata."""
        seen = Counter(names.values())
        missing = [name for name in self.required or () if name not in seen]
        forbidden = [name for name in self.disallowed or () if name in seen]
        problems, wanted = [], []
        if missing:
            problems.append(f"Required {noun} that were not {verb}: {listing(missing)}.")
            wanted.append(f"{listing(missing)} {verb}")
        if forbidden:
            problems.append(f"Disallowed {noun} that were {verb}: {listing(forbidden)}.")
            wanted.append(f"{listing(forbidden)} not {verb}")
        successes = [
            f"{lead} {noun} were {verb}: {listing(listed)}."
            for lead, listed in (
                ("All required", self.required),
                ("None of the disallowed", self.disallowed),
            )
            if listed
        ]
        absent = [name for name in (*missing, *(self.disallowed or ())) if name not in seen]
        why = max((lookalike(name, one, whole=True) for name in absent for one in seen), default="")
        return verdict(
            not problems,
            " ".join([*(problems or successes), why]).rstrip(),
            wanted="; ".join(wanted),
            found=f"{verb}: {tally(seen)}" if seen else f"no {noun} {verb}",
            rests_on=next((Pointer(event=n) for n in names if names[n] in forbidden), None),
            label=None,
            metadata={**self.model_dump(exclude_none=True), key: list(seen)},
        )
