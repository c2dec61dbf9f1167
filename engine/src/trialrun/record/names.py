"""Folder names that stay distinct, short, and inside the run folder."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable

from trialrun.record.manifest import (
    AUDIT,
    AUDIT_TRIALS,
    FACTS,
    GATE,
    GATE_BASELINE,
    GATE_CONFIRMING,
    GATE_JUNIT,
    GATE_MARKDOWN,
    MANIFEST,
    RESULTS,
    SOURCES,
    SUPERSEDED,
)

RESERVED_EVAL_NAMES = frozenset(
    {
        *(RESULTS, "eval-results.md", "eval-results.junit.xml", "otel-spans.jsonl"),
        *("otel-spans", "diffs", "run-summary.jsonl", "artifacts"),
    }
)
_OWN_FILES = (
    MANIFEST,
    SUPERSEDED,
    FACTS,
    SOURCES,
    *(GATE, GATE_MARKDOWN, GATE_JUNIT, GATE_BASELINE, GATE_CONFIRMING),
    *(AUDIT, AUDIT_TRIALS),
    "report.md",
    "plan-snapshot.json",
    "shard-manifest.json",
    "experiment-manifest.json",
)
_UNSAFE = re.compile(r'[\s\x00-\x1f\x7f/\\:*?"<>|]+')
_LONGEST_BYTES = 120
_TIME_IN_NAME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d)-(\d\d)-(\d\d)-(\d{3})Z")


def time_in_name(name: str) -> str | None:
    """A run folder is named for its start time."""
    found = _TIME_IN_NAME.match(name)
    return found and "{}:{}:{}.{}Z".format(*found.groups())


def sanitise(name: str) -> str:
    safe = _UNSAFE.sub("-", name).encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")
    encoding = sys.getfilesystemencoding()  # ASCII, under some locales.
    safe = safe.encode(encoding, "replace").decode(encoding).replace("?", "-")
    return "unnamed" if safe in ("", ".", "..") else safe


class Names:
    """Gives each key a name of its own in a folder. Asked in the same order, it gives the same."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._given: dict[tuple[str, Hashable], str] = {}
        self._taken: dict[str, set[str]] = defaultdict(set)
        self._taken[""] = {*RESERVED_EVAL_NAMES, *_OWN_FILES, *map(str.casefold, reserved)}

    def child(self, parent: str, name: str, key: Hashable = None) -> str:
        """The path under `parent`, which is "" for the top."""
        if (parent, (name, key)) not in self._given:
            taken, base = self._taken[parent], sanitise(name)
            candidate, number = base, 1
            # Some file systems ignore case, and how an accent is encoded.
            while (folded := unicodedata.normalize("NFC", candidate).casefold()) in taken:
                number += 1
                candidate = f"{base}-{number}"
            taken.add(folded)
            self._given[parent, (name, key)] = f"{parent}/{candidate}".removeprefix("/")
        return self._given[parent, (name, key)]
