"""The labels file, as it is written for a spreadsheet and as one saves it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trialrun_core import TrialrunError
from trialrun_reporting.text import one_line

COLUMNS = ("trial", "label", "stimulus", "prompt", "output", "link", "sample")
STRATIFIED = "stratified"
"""In the column `sample`."""
_MOST_BYTES = 64 << 20
_WORDS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "1"), True),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "0"), False),
}
# Where a spreadsheet would see a formula, or a number or date. Some split a line at semicolons.
_NOT_TEXT = re.compile(r"""^(?=\s*[-=+@\d])|(?<=[;\t\r\n])(?=[\s"]*[-=+@])""")


@dataclass
class Labels:
    by_trial: dict[str, bool] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """The rows that were left out."""
    blank: int = 0
    """Trials that have yet to be labelled."""
    stratified: bool = False


def _as_text(cell: str) -> str:
    return _NOT_TEXT.sub("'", cell)


def to_csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *(map(_as_text, row) for row in rows)])
    return text.getvalue()


def read_labels(path: Path, trials: Collection[str]) -> Labels:
    labels, given = Labels(), defaultdict[str, list[tuple[int, bool]]](list)
    # A spreadsheet may keep the mark of text, or drop it.
    known = {_as_text(one): one for one in trials} | {one: one for one in trials}
    for line, row in _rows(path):
        name, word = row.get("trial", ""), row.get("label", "")
        trial, label = known.get(name), _label(word)
        labels.stratified |= row.get("sample", "").lower() == STRATIFIED
        if not word:
            labels.blank += bool(name)
        elif trial is None:
            labels.problems.append(f'{path}:{line}: the run has no trial "{one_line(name, 400)}"')
        elif label is None:
            problem = f'the label "{one_line(word, 40)}" of {trial} is neither pass nor fail'
            labels.problems.append(f"{path}:{line}: {problem}")
        else:
            given[trial].append((line, label))
    for trial, rows in given.items():
        if len({label for _, label in rows}) == 1:
            labels.by_trial[trial] = rows[0][1]
        else:
            lines = ", ".join(str(line) for line, _ in rows)
            problem = f"the labels of {trial} conflict (lines {lines})"
            labels.problems.append(f"{path}:{rows[0][0]}: {problem}")
    return labels


def _label(word: str) -> bool | None:
    """Also `Pass.` and `1,00`."""
    return _WORDS.get(re.sub(r"[.,]0*$", "", unicodedata.normalize("NFKC", word).lower()))


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each with its line. The header is the first line that has both columns."""
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise TrialrunError(f"{path} is over the limit of {_MOST_BYTES >> 20} MiB")
    # Another encoding can spoil only the columns that are not read, or an id, which is reported.
    lines = io.StringIO(data.decode("utf-8-sig", "replace"), newline=None).readlines()
    csv.field_size_limit(max(csv.field_size_limit(), len(data)))
    start, delimiter, header = _header(lines, path)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if [cell.lower() for cell in cells] != header:
                yield line, dict(zip(header, cells, strict=False))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise TrialrunError(f"{path}:{line}: {error}; check the quotes in this row") from None


def _header(lines: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:50], 1):
        for delimiter in ",;\t":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [cell.strip().lower() for cell in cells]
            if {"trial", "label"} <= set(names):
                if names.count("trial") + names.count("label") > 2:
                    raise TrialrunError(f"{path}:{number}: keep one column each of trial and label")
                return number, delimiter, names
    raise TrialrunError(
        f"{path} has no header with the columns trial and label; save it as CSV in UTF-8, "
        "with commas, semicolons or tabs"
    )
