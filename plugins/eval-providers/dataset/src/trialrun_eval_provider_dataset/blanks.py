"""One `{{column}}` of a template, and what a row puts there."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from trialrun_core import Location, TrialrunError
from trialrun_core.eval_provider import Keys
from trialrun_eval_provider_dataset.cells import Cell, as_json, parse
from trialrun_eval_provider_dataset.rows import Row
from trialrun_eval_provider_dataset.syntax import ESCAPES, takes_list, takes_map

__all__ = ["Blank"]

_NUMBER = re.compile(r"[+-]?[0-9]{1,15}(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_INDEX = re.compile(r"-?[0-9]{1,9}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Blank:
    column: str
    steps: tuple[str, ...]
    """The way from the cell to an item inside it."""
    keys: Keys
    place: str
    whole: bool
    """Nothing else is in its string."""
    is_regex: bool
    syntax_at: Callable[[Keys], str]
    shape: str | None
    """The filter `list`, `lines` or `json`."""
    optional: bool
    raw: bool
    used_at: Location

    @property
    def name(self) -> str:
        return ".".join((self.column, *self.steps))

    def fill(self, row: Row) -> Any:
        cell = self._shaped(row, self._cell(row))
        if isinstance(cell, str):
            return self._put(row, cell, self.keys)
        listed = self.whole and (isinstance(self.keys[-1], int) or takes_list(self.place))
        if isinstance(cell, list) and self.is_regex and not listed:
            return f"(?:{'|'.join(self._put(row, self._texts(row, cell), self.keys))})"
        if not self.whole:
            self._refuse(
                row,
                "is a list or an object, so it must be the whole value; "
                f"or write {{{{{self.name} | json}}}}, or | lines",
            )
        return self._put(row, cell, self.keys)

    def _cell(self, row: Row) -> Cell:
        cell = row.cells.get(self.column, "")
        if self.steps and isinstance(cell, str):
            cell = self._parsed(row, cell)
        for step in self.steps:
            if isinstance(cell, dict) and step in cell:
                cell = cell[step]
            elif isinstance(cell, list) and _is_index(step, cell):
                cell = cell[int(step)]
            elif self.optional:
                return ""
            else:
                self._refuse(row, "is not in this row; add it, or remove the row")
        return cell

    def _parsed(self, row: Row, text: str) -> Cell:
        """A table has only text, so a list is written there as JSON."""
        try:
            return parse(text) if text.strip() else ""
        except ValueError as error:
            self._refuse(row, f'is no list ({error}); write it as JSON, such as ["a", "b"]')

    def _shaped(self, row: Row, cell: Cell) -> Cell:
        if self.shape == "list" and isinstance(cell, str):
            cell = self._parsed(row, cell)
            cell = cell or []
        if not (cell or self.optional):
            self._refuse(row, "is empty; fill it in, or remove the row")
        if self.shape == "json":
            return as_json(cell)
        if self.shape == "lines":
            return "\n".join(self._texts(row, cell))
        return cell if cell or self.whole else ""

    def _texts(self, row: Row, cell: Cell) -> list[Any]:
        items = cell if isinstance(cell, list) else [cell]
        if not all(isinstance(item, str) for item in items):
            self._refuse(row, "holds a list or an object, where only a list of texts fits")
        return items

    def _put(self, row: Row, cell: Cell, keys: Keys) -> Any:
        """Each text in it is escaped for the place where it ends up."""
        if isinstance(cell, str):
            return self._text(row, cell, keys)
        if not cell and not self.optional:
            self._refuse(row, "holds an empty list or object; fill it in, or remove the row")
        if isinstance(cell, list):
            return [self._put(row, item, (*keys, index)) for index, item in enumerate(cell)]
        if not takes_map(self.place):
            self._refuse(
                row,
                "is or holds an object, which cannot stand here; "
                f"name a part of it, or write {{{{{self.name} | json}}}}",
            )
        return {key: self._put(row, item, (*keys, key)) for key, item in cell.items()}

    def _text(self, row: Row, cell: str, keys: Keys) -> Any:
        if not cell.strip() and not self.optional:
            what = "is empty" if keys == self.keys else "has an empty item"
            self._refuse(row, f"{what}; fill it in, or remove the row")
        in_env = keys[0] != "graders" and "env" in keys and not self.raw
        if in_env and "${EVALUATE_ASSETS}" in cell:
            self._refuse(row, "holds ${EVALUATE_ASSETS}, which would be replaced in a variable")
        if (syntax := self.syntax_at(keys)) != "number":
            return ESCAPES[syntax](str(cell))
        if not _NUMBER.fullmatch(cell.strip()) or not math.isfinite(number := float(cell)):
            self._refuse(row, f'is "{cell[:40]}"; write a number such as 1200 or 0.5')
        return int(number) if number.is_integer() else number

    def _refuse(self, row: Row, problem: str) -> NoReturn:
        raise TrialrunError(f'{row.location}: "{self.name}" {problem} (used at {self.used_at})')


def _is_index(step: str, items: list[Cell]) -> bool:
    return bool(_INDEX.fullmatch(step)) and -len(items) <= int(step) < len(items)
