"""Makes stimuli from the rows of a CSV, TSV or JSONL file, through a template."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pydantic import RootModel, ValidationError

from trialrun_core import Location, Registry, TrialrunError
from trialrun_core.eval_provider import (
    EvalProvider,
    EvalProviderContext,
    Keys,
    ProvidedSpec,
    YamlFile,
)
from trialrun_eval_provider_dataset.rows import Row, Source, read_rows
from trialrun_eval_provider_dataset.template import Template, columns_in, find_column

__all__ = ["register_eval_providers"]

_MAX_CHARACTERS = 128 << 20
_MOST_SHOWN = 10


class Dataset:
    """Repeats each stimulus that has a `{{column}}`, once for each row of `dataset`."""

    name = "dataset"

    class Config(RootModel[str | Source]):
        """A CSV, TSV or JSONL file. Stimuli with a {{column}} are repeated for each row."""

    def provide(self, ctx: EvalProviderContext) -> list[ProvidedSpec] | None:
        if ctx.path.is_dir():
            return None
        if ctx.path.suffix.lower() in (".csv", ".tsv", ".jsonl"):
            raise TrialrunError(
                f'{ctx.path}: give -e a template: a spec with "dataset: {ctx.path.name}" and '
                "{{column}} in its stimuli; see docs/datasets.md"
            )
        plain = ctx.read_yaml(ctx.path).data
        if not isinstance(plain, dict) or "dataset" not in plain:
            return None
        file = ctx.read_yaml(ctx.path, params=True)
        source = _source(file)
        path = Path(os.path.normpath(ctx.path.parent / source.path))
        return [_expand(file, read_rows(ctx.read(path), path, source))]


def _source(file: YamlFile) -> Source:
    raw = file.data["dataset"]
    try:
        return Source.model_validate(raw if isinstance(raw, dict) else {"path": raw})
    except ValidationError as error:
        problem = error.errors()[0]
        keys, message = ("dataset", *problem["loc"]), problem["msg"].replace("Input should", "must")
        if problem["type"] == "extra_forbidden":
            message = f"unknown key; the keys here are {', '.join(Source.model_fields)}"
        elif problem["type"] == "string_pattern_mismatch":
            message = 'must be one character, such as ";" or "\\t"'
        raise TrialrunError(f"{file.locate(keys)}: dataset.{keys[-1]}: {message}") from None


def _expand(file: YamlFile, rows: list[Row]) -> ProvidedSpec:
    columns = dict.fromkeys(name for row in rows for name in row.cells if name)
    root = {key: value for key, value in file.data.items() if key not in ("dataset", "stimuli")}
    _check_root(root, (), columns, file)
    listed = file.data.get("stimuli")
    if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        raise TrialrunError(f"{file.locate(('stimuli',))}: stimuli: expected a list of maps")

    def template(index: int) -> Template:
        def locate(keys: Keys) -> Location:
            return file.locate(("stimuli", index, *keys))

        return Template(listed[index], rows[0].file, columns, locate)

    templates = [template(index) for index in range(len(listed))]
    if not any(one.varying for one in templates):
        example = "{{" + next(iter(columns), "column") + "}}"
        raise TrialrunError(f"{file.locate(('stimuli',))}: no stimulus uses a column, as {example}")
    made = list(_stimuli(templates, rows))

    def origin(keys: Keys) -> tuple[Keys, Location]:
        if len(keys) > 1 and keys[0] == "stimuli" and isinstance(keys[1], int):
            _, index, row = made[keys[1]]
            keys = ("stimuli", index, *keys[2:])
            for end in range(len(keys), 2, -1):  # It may lie inside a list cell.
                if blanks := templates[index].blanks.get(keys[2:end]):
                    columns = ", ".join(f'"{name}"' for name in dict.fromkeys(blanks))
                    return (f"{columns} (used at {file.locate(keys[:end])})",), row.location
            if len(keys) == 2 and templates[index].varying:
                return keys, row.location
        return keys, file.locate(keys)

    return ProvidedSpec({**root, "stimuli": [stimulus for stimulus, _, _ in made]}, origin)


def _check_root(value: Any, keys: Keys, columns: Collection[str], file: YamlFile) -> None:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_root(item, (*keys, key), columns, file)
    elif isinstance(value, str) and any(find_column(one, columns) for one in columns_in(value)):
        raise TrialrunError(f"{file.locate(keys)}: a column can be used only under stimuli")


def _stimuli(
    templates: list[Template], rows: list[Row]
) -> Iterator[tuple[dict[str, Any], int, Row]]:
    """Each with its template's index. Raises `TrialrunError` at the end, naming the bad rows."""
    problems, lines, size = list[str](), dict[str, int](), 0
    for index, template in enumerate(templates):
        for number, row in enumerate(rows if template.varying else rows[:1], 1):
            try:
                stimulus = template.fill(row)
            except TrialrunError as error:
                problems.append(str(error))
                continue
            if template.varying and "name" not in template.varying:
                stimulus["name"] = f"{stimulus.get('name') or 'row'}-{number}"
            name = str(stimulus.get("name"))
            if template.varying and name in lines:
                problems.append(
                    f'{row.location}: line {lines[name]} also makes a stimulus named "{name[:60]}";'
                    " give each row and each template a name of its own"
                )
            lines.setdefault(name, row.line)
            if (size := size + len(json.dumps(stimulus))) > _MAX_CHARACTERS:
                limit = f"{_MAX_CHARACTERS >> 20} MiB"
                raise TrialrunError(
                    f"{row.location}: the stimuli pass {limit} here; split the file"
                )
            yield stimulus, index, row
    if problems:
        more = len(problems) - _MOST_SHOWN
        raise TrialrunError("\n".join(problems[:_MOST_SHOWN] + [f"and {more:,} more"] * (more > 0)))


def register_eval_providers(registry: Registry[EvalProvider]) -> None:
    registry.register(Dataset())
