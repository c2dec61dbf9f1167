"""Types that the fields of a spec share."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, StrictInt

from trialrun_core.models import Map


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[^=\s\x00-\x1f\x7f]+", name):
        raise ValueError("a variable's name cannot be empty or hold =, spaces or control codes")
    return name


def _variable_names(env: Map[str]) -> Map[str]:
    for name in env:
        _variable_name(name)
    return env


Text = Annotated[str, AfterValidator(_not_blank)]
Argument = Annotated[str, AfterValidator(_no_nul)]
Word = Annotated[Argument, AfterValidator(_not_blank)]
Positive = Annotated[StrictInt, Field(ge=1)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Variables = Annotated[Map[Argument], AfterValidator(_variable_names)]
