"""A shard strategy splits an experiment's trials among machines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

__all__ = ["ShardContext", "ShardItem", "ShardStrategy"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ShardItem:
    """One planned trial of an experiment."""

    shard_key: str
    variant: str
    eval_file: str
    model: str | None
    stimulus: str
    trial_index: int
    total_trials: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ShardContext:
    """What `select` is given: all trials, and which shard is wanted."""

    items: Sequence[ShardItem]
    """Every trial of the experiment, sorted by key."""
    index: int
    """From 1."""
    total: int


class ShardStrategy(Protocol):
    """A plugin that decides which trials belong to a shard."""

    name: str

    def select(self, ctx: ShardContext) -> Iterable[str]:
        """The keys of this shard's trials. Each trial must be in exactly one shard."""
