"""Reading a CSV, TSV or JSONL file into rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import Field

from trialrun_core import Location, PluginConfig, TrialrunError
from trialrun_eval_provider_dataset.cells import Cell, parse, unique

__all__ = ["Row", "Source", "read_rows"]

MAX_ROWS = 100_000
_FORMATS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


class Source(PluginConfig):
    """The file whose rows become stimuli."""

    path: str = Field(min_length=1, description="The file, from the template's folder.")
    format: Literal["csv", "tsv", "jsonl"] | None = Field(
        default=None, description="By default, the file's extension."
    )
    delimiter: str | None = Field(
        default=None,
        pattern=r'^[^"\r\n ]$',
        description="One character. By default, the header's comma, semicolon or tab.",
    )
    quotes: bool = Field(default=True, description='False makes " an ordinary character.')
    encoding: str = Field(default="utf-8", description="Such as utf-16 or cp1252.")
    header_line: int = Field(default=1, ge=1, description="The lines above it are skipped.")


@dataclass(frozen=True, slots=True)
class Row:
    file: Path
    line: int
    cells: dict[str, Cell]
    """An object's members are cells too, under dotted names."""

    @property
    def location(self) -> Location:
        return Location(file=str(self.file), line=self.line)


def read_rows(content: bytes, path: Path, source: Source) -> list[Row]:
    form = source.format or _FORMATS.get(path.suffix.lower())
    if form is None:
        raise TrialrunError(f"{path}: save it as .csv, .tsv or .jsonl, or set dataset.format")
    lines = io.StringIO(_decode(content, path, source.encoding), newline=None)
    if form == "jsonl":
        found = _json_rows(lines, path)
    else:
        found = _table_rows(lines, path, source, "\t" if form == "tsv" else ",")
    rows = list(islice(found, MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise TrialrunError(f"{path}: it is over the limit of {MAX_ROWS:,} rows; split it")
    if not rows:
        raise TrialrunError(f"{path}: it has no rows of data")
    return rows


def _decode(content: bytes, path: Path, encoding: str) -> str:
    advice = "save it as UTF-8, or set dataset.encoding"
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise TrialrunError(f'{path}: dataset.encoding "{encoding}" is unknown') from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise TrialrunError(f"{path}:{line}: this is not {encoding} text; {advice}") from None
    if "\0" in text:
        raise TrialrunError(f"{path}: it holds NUL characters, as UTF-16 does; {advice}")
    return text


def _table_rows(text: io.StringIO, path: Path, source: Source, usual: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text.getvalue())))
    lines, first = text.readlines(), source.header_line
    declared = re.fullmatch(r'"?sep=([^"\s]|\t)"?\s*', "".join(lines[:1]))  # Excel's own marker.
    first = max(first, 2) if declared else first
    top = next(filter(str.strip, lines[first - 1 :]), "")
    reader = csv.reader(
        lines[first - 1 :],
        delimiter=source.delimiter or (declared[1] if declared else _delimiter(top, usual)),
        quoting=csv.QUOTE_MINIMAL if source.quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    header: list[str] = []
    line = first
    try:
        for cells in reader:
            start, line = line, first + reader.line_num
            names = [cell.strip() for cell in cells]
            if not any(names):
                continue
            if not header:
                header = names
                _check_header(header, f"{path}:{start}")
            elif names == header:
                raise TrialrunError(f"{path}:{start}: the header is repeated here; remove the line")
            else:
                _check_width(names, header, f"{path}:{start}")
                written = "".join(lines[start - 1 : line - 1])
                cells = [_trimmed(cell, written) for cell in cells]
                yield Row(path, start, dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise TrialrunError(
            f'{path}:{line}: {error}; write a quote within a quoted cell as "", '
            "or check dataset.delimiter and dataset.quotes"
        ) from None


def _delimiter(header: str, usual: str) -> str:
    """In much of the world, a spreadsheet saves a .csv with semicolons."""
    bare = re.sub(r'"[^"]*"', "", header)
    others = [one for one in ",;\t" if one in bare]
    return others[0] if len(others) == 1 else usual


def _trimmed(cell: str, written: str) -> str:
    """Only quotes keep the spaces around a cell. The csv module does not say if it had any."""
    bare = cell.strip(" ")
    return cell if bare != cell and '"{}"'.format(cell.replace('"', '""')) in written else bare


def _check_header(header: list[str], where: str) -> None:
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise TrialrunError(f'{where}: {count} columns are named "{name}"; rename one')


def _check_width(cells: list[str], header: list[str], where: str) -> None:
    """An unquoted comma or line break would shift the cells, or cut an answer short."""
    named = max(index for index, name in enumerate(header) if name) + 1
    if len(cells) < named or any(cells[named:]):
        fix = "quote a cell that holds the delimiter or a line break"
        if named == 1:
            fix = f"if that is a title, set dataset.header_line; or else {fix}"
        raise TrialrunError(
            f"{where}: this row has {len(cells)} cells, and the header has {named} "
            f"({', '.join(header[:named])[:100]}); {fix}"
        )


def _json_rows(lines: io.StringIO, path: Path) -> Iterator[Row]:
    for line, text in enumerate(lines, 1):
        if not text.strip():
            continue
        try:
            if not isinstance(value := parse(text), dict):
                raise ValueError("it is not an object")
            cells = unique(list(_flatten(value)))
        except ValueError as error:
            raise TrialrunError(
                f"{path}:{line}: {error}; write one JSON object on each line"
            ) from None
        yield Row(path, line, cells)


def _flatten(value: dict[str, Cell], prefix: str = "") -> Iterator[tuple[str, Cell]]:
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _flatten(item, f"{prefix}{key}.")
        yield prefix + key, item
