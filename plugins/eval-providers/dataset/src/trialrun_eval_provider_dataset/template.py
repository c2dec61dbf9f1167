"""A stimulus with `{{column}}` in its strings. It is parsed before any cell is put in."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from trialrun_core import Location, TrialrunError
from trialrun_core.eval_provider import Keys
from trialrun_eval_provider_dataset.blanks import Blank
from trialrun_eval_provider_dataset.rows import Row
from trialrun_eval_provider_dataset.syntax import ESCAPES, is_shell_word, place_of, syntax_at

__all__ = ["Template", "columns_in", "find_column"]

_PLACEHOLDER = re.compile(r"\{\{\{\{|\{\{([^{}]*)\}\}")
_WAYS = (*ESCAPES, "number")
_SHAPES = ("list", "lines", "json")
_FILTERS = (*_WAYS, *_SHAPES, "optional")
_CHECKS = ("graders", "rubric", "stop_when", "constraints")


def columns_in(text: str) -> list[str]:
    return [found[1].split("|")[0].strip() for found in _PLACEHOLDER.finditer(text) if found[1]]


def find_column(name: str, columns: Collection[str]) -> tuple[str, tuple[str, ...]] | None:
    """The column, and the steps into its cell: `turns.0` and `turns[0]` are its first item."""
    if column := _column_named(name, columns):
        return column, ()
    parts = re.sub(r"\[(-?[0-9]+)\]", r".\1", name).split(".")
    # Keys before the first index are in a column's name, where a misspelt one is found out.
    for at in range(len(parts) - 1, 0, -1):
        if re.fullmatch(r"-?[0-9]+", parts[at]) and (
            column := _column_named(".".join(parts[:at]), columns)
        ):
            return column, tuple(parts[at:])
    return None


def _column_named(name: str, columns: Collection[str]) -> str | None:
    """Letter case matters only where it tells two columns apart."""
    alike = [one for one in columns if _folded(one) == _folded(name)]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


@dataclass(frozen=True, slots=True)
class _Text:
    parts: list[str | Blank]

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
                return [one for item in node for one in items_of(item)]
            return node.fill(row) if isinstance(node, _Text) else node

        def items_of(node: Any) -> list[Any]:
            """A list cell that stands as an item gives its own items."""
            made = build(node)
            return made if isinstance(node, _Text) and isinstance(made, list) else [made]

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
        parts, end = list[str | Blank](), 0
        for found in _PLACEHOLDER.finditer(value):
            blank = "{{" if found[1] is None else self._blank(found, keys)
            parts += [value[end : found.start()], blank]
            end = found.end()
        if "{{" in _PLACEHOLDER.sub("", value):
            self._refuse(keys, "{{ is not closed by }}; write {{{{ for the braces themselves")
        return _Text([part for part in (*parts, value[end:]) if part])

    def _blank(self, found: re.Match[str], keys: Keys) -> Blank:
        name, *filters = (word.strip() for word in found[1].split("|"))
        known = find_column(name, self._columns) or self._refuse(keys, self._no_such_column(name))
        ways, shapes = ([one for one in filters if one in kind] for kind in (_WAYS, _SHAPES))
        if len(ways) > 1 or len(shapes) > 1 or not set(filters) <= set(_FILTERS):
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
        blank = Blank(
            column=known[0],
            steps=known[1],
            keys=keys,
            place=place_of(self._raw, keys),
            whole=found[0] == found.string,
            is_regex=syntax != "number" and "regex" in (syntax, syntax_at(self._raw, keys)),
            syntax_at=lru_cache(lambda at: syntax if ways else syntax_at(self._raw, at)),
            shape=shapes[0] if shapes else None,
            optional="optional" in filters,
            raw="raw" in ways,
            used_at=self._locate(keys),
        )
        self.blanks.setdefault(keys, []).append(blank.name)
        return blank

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
