"""A cell: text, or a JSON list or object whose every number and boolean is text too."""

import json
from collections import Counter
from typing import Any

__all__ = ["Cell", "as_json", "parse", "unique"]

Cell = str | list["Cell"] | dict[str, "Cell"]

_MAX_DEPTH = 100


class _Bare(str):
    """JSON writes it without quotes."""

    __slots__ = ()


class _Null(str):
    __slots__ = ()


def parse(text: str) -> Cell:
    """Raises ValueError."""
    try:
        # Numbers stay as they are written: 1.50 is not 1.5.
        value = json.loads(
            text, parse_int=_Bare, parse_float=_Bare, parse_constant=_Bare, object_pairs_hook=unique
        )
        return _as_cell(value, 0)
    except json.JSONDecodeError as error:
        raise ValueError(error.msg) from None
    except UnicodeEncodeError:
        raise ValueError("it holds half of a surrogate pair") from None
    except RecursionError:
        raise ValueError(f"it is nested over {_MAX_DEPTH} deep") from None


def _as_cell(value: Any, depth: int) -> Cell:
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode()
        return value
    if isinstance(value, list):
        return [_as_cell(item, depth + 1) for item in value]
    if isinstance(value, dict):
        "".join(value).encode()
        return {key: _as_cell(item, depth + 1) for key, item in value.items()}
    return _Null() if value is None else _Bare(json.dumps(value))


def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Raises ValueError."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError(
            f'"{Counter(key for key, _ in pairs).most_common(1)[0][0]}" is given twice'
        )
    return found


def as_json(cell: Cell) -> str:
    if isinstance(cell, list):
        return f"[{', '.join(map(as_json, cell))}]"
    if isinstance(cell, dict):
        return "{" + ", ".join(f"{as_json(k)}: {as_json(v)}" for k, v in cell.items()) + "}"
    if isinstance(cell, _Bare | _Null):
        return str(cell) or "null"
    return json.dumps(cell, ensure_ascii=False)
