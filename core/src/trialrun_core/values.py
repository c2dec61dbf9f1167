"""Value types for specs and plugin configs. Each is the string that the user wrote."""

import re
from typing import Annotated, Any, Self

import regress
from pydantic import AfterValidator
from pydantic_core import CoreSchema, core_schema

_DURATION = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*(ms|s|m|h|d)\s*")
_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_LONGEST_TIMER_MS = 2**31 - 1
_LEADING_FLAGS = re.compile(r"\(\?([ims]+)\)")


class _Checked(str):
    __slots__ = ()
    _expected = ""

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> CoreSchema:
        text = core_schema.custom_error_schema(
            core_schema.str_schema(), "expected", custom_error_message=f"expected {cls._expected}"
        )
        return core_schema.no_info_after_validator_function(cls, text)


class Duration(_Checked):
    """A number and one unit: `500ms`, `30s`, `1.5m`, `2h`, `1d`."""

    __slots__ = ()
    _expected = 'a duration with a unit, such as "30s"'

    def __new__(cls, text: str) -> Self:
        if not _DURATION.fullmatch(text):
            raise ValueError(
                f'"{text}" is not a duration; write a number and one of ms, s, m, h, d, as in "90s"'
            )
        return super().__new__(cls, text)

    @property
    def ms(self) -> float:
        number, unit = _DURATION.findall(self)[0]
        return float(number) * _UNIT_MS[unit]

    @property
    def seconds(self) -> float:
        return self.ms / 1000


def _check_timer(duration: Duration) -> Duration:
    if not 0 < duration.ms <= _LONGEST_TIMER_MS:
        raise ValueError(f'"{duration}" cannot be a time limit; it must be above 0 and under 24.8d')
    return duration


Timeout = Annotated[Duration, AfterValidator(_check_timer)]
"""A `Duration` that can be a time limit: above 0, and under 24.8 days."""


class Pattern(_Checked):
    """A JavaScript regular expression. One leading `(?ims)` group sets flags.

    Match it with `ctx.search`, which enforces a time limit.
    """

    __slots__ = ()
    _expected = "a regular expression, as a string"

    def __new__(cls, text: str) -> Self:
        pattern = super().__new__(cls, text)
        try:
            regress.Regex(pattern.source, pattern.flags)
        except regress.RegressError as error:
            hint = "; flags such as (?i) go at the very start" if "(?i)" in pattern.source else ""
            raise ValueError(f"/{text}/ is not a JavaScript regex: {error}{hint}") from None
        return pattern

    @property
    def flags(self) -> str:
        found = _LEADING_FLAGS.match(self)
        return "".join(sorted(set(found[1]))) if found else ""

    @property
    def source(self) -> str:
        found = _LEADING_FLAGS.match(self)
        return self[found.end() :] if found else str(self)
