"""What a route is handed, and how it refuses."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trialrun_command_serve.shapes import Failure, Paging, Problem
from trialrun_command_serve.store import Store

_MOST_ITEMS = 1000


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str, **details: Any) -> None:
        problem: Problem = {"code": code, "message": message}
        if details:
            problem["details"] = details
        self.status = status
        self.body: Failure = {"error": problem}


def not_found(message: str) -> Refusal:
    return Refusal(404, "not_found", message)


@dataclass(frozen=True, slots=True)
class Ask:
    store: Store
    id: str
    """From the path, if the route has one."""
    query: Mapping[str, str]

    def require_run(self, id: str) -> None:
        if not self.store.query("SELECT 1 FROM runs WHERE id = ?", id):
            raise not_found(f"Run not found: {id}")

    def _number(self, name: str, default: int, least: int, kind: str) -> int:
        text = self.query.get(name) or str(default)
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) < least:
            raise Refusal(400, "invalid_pagination", f"{name} must be a {kind} integer")
        return int(text)

    @property
    def window(self) -> tuple[int, int]:
        """The limit and the offset."""
        limit = min(self._number("limit", 100, 1, "positive"), _MOST_ITEMS)
        return limit, self._number("cursor", 0, 0, "non-negative")

    def paging(self, total: int) -> Paging:
        limit, offset = self.window
        page: Paging = {"limit": limit, "hasMore": offset + limit < total, "total": total}
        if page["hasMore"]:
            page["nextCursor"] = str(offset + limit)
        return page
