"""`ctx.fact`: named JSON values for reports."""

import json
import threading
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from trialrun.base.text import parse_json, timestamp
from trialrun_core import Fact
from trialrun_core.facts import MAX_FACT_BYTES, check_fact_name

_MOST_FACTS = 1000


class Facts:
    def __init__(self, known: Mapping[str, Fact] | None = None) -> None:
        self.by_name = dict(known or {})
        self.lock = threading.RLock()

    def add(self, name: str, value: Any) -> None:
        check_fact_name(name)
        try:
            document = {"observedAt": timestamp(), "value": value}
            text = json.dumps(document, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
            size = len(text.encode())
            fact = Fact.model_validate(parse_json(text))
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"fact {name} is not JSON: {error}") from None
        if size > MAX_FACT_BYTES:
            raise ValueError(f"fact {name} is {size:,} bytes, over the limit of {MAX_FACT_BYTES:,}")
        with self.lock:
            if name in self.by_name:
                raise ValueError(f"fact {name} is recorded already; each is written once")
            if len(self.by_name) >= _MOST_FACTS:
                raise ValueError(f"fact {name} is over the limit of {_MOST_FACTS:,} facts")
            self.by_name[name] = fact


class InheritedFacts(Facts):
    """A plugin that runs again may record its facts again."""

    def __init__(self, known: Mapping[str, Fact]) -> None:
        super().__init__(known)
        self._inherited = set(known)

    def add(self, name: str, value: Any) -> None:
        with self.lock:
            if name in self._inherited:
                self._inherited.remove(name)
                del self.by_name[name]
            super().add(name, value)


def facts_json(facts: Mapping[str, Fact]) -> bytes:
    return to_json(dict(facts))
