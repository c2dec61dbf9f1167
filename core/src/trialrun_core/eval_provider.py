"""An eval provider makes specs from something that is no spec, such as a dataset."""

from collections.abc import Awaitable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

__all__ = ["EvalProvider", "EvalProviderContext"]

RawSpecs = Iterable[Mapping[str, Any]]


@dataclass(frozen=True, slots=True, kw_only=True)
class EvalProviderContext:
    path: Path
    """What `-e` named."""
    tags: Mapping[str, tuple[str, ...]]
    tags_exclude: Mapping[str, tuple[str, ...]]
    """The engine applies both filters itself. They are here to save the provider work."""


class EvalProvider(Protocol):
    name: str

    def provide(self, ctx: EvalProviderContext) -> Awaitable[RawSpecs] | RawSpecs:
        """Specs as plain data. `filePath` in one says where its relative paths resolve from."""
