"""A stimulus with `{{column}}` in its strings. It is parsed before any cell is put in."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from trialrun_core import Location, TrialrunError
from trialrun_core.eval_provider import Keys
from trialrun_eval_provider_dataset.rows import Row
from trialrun_eval_provider_dataset.syntax import ESCAPES, is_shell_word, syntax_at

__all__ = ["Template", "column_named", "columns_in"]

_PLACEHOLDER = re.compile(r"\{\{\{\{|\{\{([^{}]*)\}\}")
_NUMBER = re.compile(r"[+-]?[0-9]{1,15}(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_FILTERS = (*ESCAPES, "number", "optional")
_CHECKS = ("graders", "rubric", "stop_when", "constraints")


def columns_in(text: str) -> list[str]:
    return [found[1].split("|")[0].strip() for found in _PLACEHOLDER.finditer(text) if found[1]]


def column_named(name: str, columns: Collection[str]) -> str | None:
    """Letter case matters only where it tells two columns apart."""
    alike = [one for one in columns if _folded(one) == _folded(name)]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


@dataclass(frozen=True, slots=True)
class _Blank:
    column: str
    syntax: str
    optional: bool
    in_env: bool
    used_at: Location

    def fill(self, row: Row) -> Any:
        cell = row.cells.get(self.column, "")
        if cell is None:
            self._refuse(row, "is a list or an object, and only text can be put in")
        if not cell.strip() and not self.optional:
            self._refuse(row, "is empty; fill it in, or remove the row")
        if self.in_env and "${EVALUATE_ASSETS}" in cell:
            self._refuse(row, "holds ${EVALUATE_ASSETS}, which would be replaced in a variable")
        if self.syntax != "number":
            return ESCAPES[self.syntax](cell)
        if not _NUMBER.fullmatch(cell.strip()) or not math.isfinite(number := float(cell)):
            self._refuse(row, f'is "{cell[:40]}"; write a number such as 1200 or 0.5')
        return int(number) if number.is_integer() else number

    def _refuse(self, row: Row, problem: str) -> NoReturn:
        raise TrialrunError(f'{row.location}: "{self.column}" {problem} (used at {self.used_at})')


@dataclass(frozen=True, slots=True)
class _Text:
    parts: list[str | _Blank]

    def fill(self, row: Row) -> Any:
        values = [part if isinstance(part, str) else part.fill(row) for part in self.parts]
        return values[0] if len(values) == 1 else "".join(values)


class Template:
    def __init__(
        self,
        raw: Mapping[str, Any],
        data: Path,
        columns: Collection[str],
        locate: Callable[[Keys], Location],
    ) -> None:
        """Raises `TrialrunError`. `locate` takes keys within the stimulus."""
        self._raw, self._data, self._columns, self._locate = raw, data, columns, locate
        self.blanks: dict[Keys, list[str]] = {}
        """The columns that each value uses."""
        self._tree = self._parse(raw, ())
        self.varying = {keys[0] for keys in self.blanks}
        """The stimulus's keys that have a placeholder somewhere below them."""

    def fill(self, row: Row) -> dict[str, Any]:
        def build(node: Any) -> Any:
            if isinstance(node, dict):
                return {key: build(value) for key, value in node.items()}
            if isinstance(node, list):
                return [build(item) for item in node]
            return node.fill(row) if isinstance(node, _Text) else node

        return dict(build(self._tree))

    def _parse(self, value: Any, keys: Keys) -> Any:
        if isinstance(value, dict):
            for key in filter(columns_in, value):
                self._refuse((*keys, key), "a cell cannot be a key; use it in a value")
            return {key: self._parse(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._parse(item, (*keys, index)) for index, item in enumerate(value)]
        if not isinstance(value, str) or "{{" not in value:
            return value
        parts, end = list[str | _Blank](), 0
        for found in _PLACEHOLDER.finditer(value):
            blank = "{{" if found[1] is None else self._blank(found, keys)
            parts += [value[end : found.start()], blank]
            end = found.end()
        if "{{" in _PLACEHOLDER.sub("", value):
            self._refuse(keys, "{{ is not closed by }}; write {{{{ for the braces themselves")
        return _Text([part for part in (*parts, value[end:]) if part])

    def _blank(self, found: re.Match[str], keys: Keys) -> _Blank:
        name, *filters = (word.strip() for word in found[1].split("|"))
        column = column_named(name, self._columns) or self._refuse(keys, self._no_such_column(name))
        ways = [name for name in filters if name != "optional"]
        if len(ways) > 1 or not set(filters) <= set(_FILTERS):
            self._refuse(keys, f"{found[0]}: use one of the filters {', '.join(_FILTERS)}")
        if keys[0] == "graders" and keys[2:] == ("type",):
            self._refuse(keys, "a cell cannot choose the grader; write a stimulus for each type")
        if "optional" in filters and keys[0] in _CHECKS:
            self._refuse(keys, f"{found[0]}: an empty cell here could pass any answer")
        syntax = ways[0] if ways else syntax_at(self._raw, keys)
        if syntax == "number" and found[0] != found.string:
            self._refuse(keys, f"{found[0]} must be the whole value")
        if syntax == "shell" and not is_shell_word(found.string[: found.start()]):
            self._refuse(
                keys,
                f"{found[0]} is quoted for the shell, so it must stand outside quotes, comments "
                'and here-documents; or pass it in "env" or "args"',
            )
        self.blanks.setdefault(keys, []).append(column)
        in_env = keys[0] != "graders" and "env" in keys and "raw" not in ways
        return _Blank(column, syntax, "optional" in filters, in_env, self._locate(keys))

    def _no_such_column(self, column: str) -> str:
        by_lower = {name.lower(): name for name in self._columns}
        listed = ", ".join(f'"{name[:60]}"' for name in list(self._columns)[:20])
        if len(self._columns) == 1 and re.search(r"[;,\t|]", listed):
            return f'{self._data} has the one column {listed}; set dataset.delimiter, such as "|"'
        if near := get_close_matches(column.lower(), by_lower, n=1):
            return f'{self._data} has no column "{column}"; did you mean "{by_lower[near[0]]}"?'
        return (
            f'{self._data} has no column "{column}", only {listed}; '
            "check dataset.header_line, or write {{{{ for the braces themselves"
        )

    def _refuse(self, keys: Keys, problem: str) -> NoReturn:
        raise TrialrunError(f"{self._locate(keys)}: {problem}")
