"""Finding the cases and queries of a file, under whichever keys its author chose."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialrun_core.eval_provider import Keys

EXPECTED = (
    'expected {"evals": [{"prompt": TEXT, "expectations": [TEXT]}]} for cases, or '
    '[{"query": TEXT, "should_trigger": true}] for trigger queries'
)
PROMPT_KEYS = ("prompt", "query", "input", "brief", "text")
_LISTS = ("evals", "cases", "test_cases", "scenarios", "queries", "eval_queries")
_SORTED_LISTS = {"should_trigger": True, "should_not_trigger": False}
_NOT_CHECKS = ("tags", "meta", "metadata", "notes", "depends_on")


@dataclass(frozen=True)
class Entry:
    keys: Keys
    fields: Mapping[str, Any]

    @property
    def path(self) -> str:
        return "".join(f"[{key}]" if isinstance(key, int) else key for key in self.keys)

    @property
    def prompt(self) -> str | None:
        return first_text(self.fields, PROMPT_KEYS)


def first_text(fields: Mapping[str, Any], keys: Sequence[str]) -> str | None:
    values = map(fields.get, keys)
    return next((one for one in values if isinstance(one, str) and one.strip()), None)


def entries_of(data: Any) -> list[Entry]:
    lists: dict[Keys, Any] = {(): data}
    if isinstance(data, Mapping):
        lists = {(key,): data.get(key) for key in (*_LISTS, *_SORTED_LISTS)}
    found = []
    for keys, items in lists.items():
        for index, item in enumerate(items if isinstance(items, list) else ()):
            fields = item if isinstance(item, Mapping) else {}
            if keys and keys[0] in _SORTED_LISTS:
                fields = {**(fields or {"query": item}), "should_trigger": _SORTED_LISTS[keys[0]]}
            found.append(Entry((*keys, index), fields))
    return found


def unread_keys(
    fields: Mapping[str, Any], read: Collection[str] = (*_LISTS, *_SORTED_LISTS)
) -> str:
    """Home-made checks are lists or maps. A key with one plain value is taken for a note."""
    return ", ".join(
        f'"{key}"'
        for key, value in fields.items()
        if value and isinstance(value, list | Mapping) and key not in (*read, *_NOT_CHECKS)
    )


def name_each(entries: Sequence[Entry], queries: Sequence[bool]) -> list[str]:
    """Never by position alone, so that adding a case leaves the stored results of the rest."""
    names, seen = [], Counter[str]()
    for entry, query in zip(entries, queries, strict=True):
        id = entry.fields.get("id")
        name = first_text(entry.fields, ("name", "eval_name", "slug", "id"))
        if name is None and isinstance(id, int):
            name = f"{'query' if query else 'case'}-{id}"
        name = " ".join((name or (entry.prompt or "").strip()[:60]).replace("::", ":").split())
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
