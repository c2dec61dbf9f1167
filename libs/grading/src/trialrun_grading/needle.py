"""Looking for a literal text or a regex, and saying what was there in its place."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import Field, Tag

from trialrun_core import Pattern, PluginConfig, TrialContext
from trialrun_grading.lookalike import lookalike
from trialrun_grading.values import BY_SHAPE, Filled, FilledPattern
from trialrun_grading.wording import around, brief, head

__all__ = ["Needle", "Negatable", "PatternConfig", "SubstringConfig"]

_LINE_ENDS = str.maketrans({"\r": r"\r", "\n": r"\n"})
_MOST_SHOWN = 4
_HINT_RANGE = 1 << 20
_REGEX_SYNTAX = re.compile(r"\\.|\[[^\]]*\]|\{[\d,]*\}|\(\?<\w+>|[^\w -]")


@dataclass(frozen=True)
class Needle:
    text: str
    """A `Pattern` is a regex; any other string is literal."""
    ignore_case: bool = False
    others: tuple[str, ...] = ()
    """Literal texts that count as well."""

    def __str__(self) -> str:
        shown = [self._quoted(head(text)) for text in (self.text, *self.others[:_MOST_SHOWN])]
        more = len(self.others) - _MOST_SHOWN
        return " or ".join(shown + [f"{more:,} more"] * (more > 0))

    def brief(self, limit: int = 20) -> str:
        return self._quoted(brief(self.text, limit)) if self.text.strip() else ""

    def _quoted(self, text: str) -> str:
        return f"/{text}/" if isinstance(self.text, Pattern) else f"'{text.translate(_LINE_ENDS)}'"

    def wanted(self, place: str, negate: bool) -> str:
        if isinstance(self.text, Pattern):
            return f"{'no' if negate else 'a'} match for {self} in {place}"
        return f"{'no ' if negate else ''}{self} in {place}"

    def report(self, subject: str, hit: bool, *texts: str) -> str:
        """A sentence such as "The output does not contain 'x'.", of the `texts` searched."""
        if isinstance(self.text, Pattern):
            return f"{subject} {'matches' if hit else 'does not match'} {self}."
        if hit:
            return f"{subject} contains {self}."
        why = next(filter(None, map(self.lookalike, texts)), "")
        return f"{subject} does not contain {self}. {why}".rstrip()

    def lookalike(self, text: str) -> str:
        """Why a text that lacks it seems not to. For a regex, `ctx.search` sees to that."""
        if isinstance(self.text, Pattern):
            return ""
        if self.ignore_case:
            return lookalike(self.text.lower(), text.lower())
        return lookalike(self.text, text)

    async def find(self, ctx: TrialContext, text: str) -> int | None:
        """Where it first occurs."""
        if isinstance(self.text, Pattern):
            match = await ctx.search(self.text, text)
            return None if match is None else match.start
        fold = str.lower if self.ignore_case else str
        text = fold(text)
        found = (text.find(fold(one)) for one in (self.text, *self.others))
        return min((at for at in found if at >= 0), default=None)

    @cached_property
    def _fragment(self) -> str:
        """The literal text, or the longest plain stretch of the regex."""
        if not isinstance(self.text, Pattern):
            return self.text.lower()[:200]
        return max(_REGEX_SYNTAX.split(self.text.source), key=len).strip().lower()[:200]

    def closeness(self, text: str) -> tuple[int, int]:
        """How many of the needle's first letters occur in `text`, in any case, and where."""
        text, fragment = text[:_HINT_RANGE].lower(), self._fragment
        sizes = range(1, len(fragment) + 1)
        size = bisect_left(sizes, True, key=lambda size: fragment[:size] not in text)
        if size < max(3, len(fragment) // 2):
            return 0, 0
        return size, text.find(fragment[:size])

    def nearest(self, text: str) -> str:
        """An excerpt of a text that lacks the needle: the closest part, else the start."""
        if not text.strip():
            return "(blank)" if text else "(empty)"
        size, position = self.closeness(text)
        start = head(text)
        return around(text, position) if size and start != text else start.rstrip()


class Negatable(PluginConfig):
    negate: Annotated[
        bool | None,
        Field(description="True passes on absence, false on presence, whatever the type's name."),
    ] = None

    def negated(self, grader_type: str) -> bool:
        return "-not-" in grader_type if self.negate is None else self.negate


_Texts = Annotated[
    Annotated[str, Tag("string")] | Annotated[list[Filled], Field(min_length=1), Tag("list")],
    BY_SHAPE,
]


class SubstringConfig(Negatable):
    substring: _Texts = Field(description="The literal text to look for, or a list: any of them.")
    value: str | None = Field(default=None, description="If set, it replaces `substring`.")
    case_sensitive: bool = Field(default=False, description="Whether letter case must agree.")

    @property
    def needle(self) -> Needle:
        given = self.substring if self.value is None else self.value
        text, *others = [given] if isinstance(given, str) else given
        return Needle(text, not self.case_sensitive, tuple(others))

    @property
    def warnings(self) -> list[tuple[str, str]]:
        if self.needle.text:
            return []
        return [("empty-substring", "an empty text is always found; write the text to look for")]


class PatternConfig(Negatable):
    pattern: FilledPattern = Field(description="The regex to look for.")

    @property
    def needle(self) -> Needle:
        return Needle(self.pattern)

    @property
    def warnings(self) -> list[tuple[str, str]]:
        return []
