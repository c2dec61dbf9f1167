"""Splitting an experiment's trials among machines."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from trialrun_core import TrialrunError
from trialrun_core.loader import Plugins, describe_exception, kinds
from trialrun_core.shards import ShardContext, ShardItem

Select = Callable[[ShardContext], Iterable[str]]


@dataclass(frozen=True)
class Shard:
    index: int = 1
    total: int = 1
    strategy: str = "none"
    specifier: str = "none"

    @property
    def folder_name(self) -> str:
        return f"shard-{self.index:0{len(str(self.total))}}-of-{self.total}"


def key_order(key: str) -> bytes:
    return key.encode("utf-16-be")  # JavaScript's order, so that shards are the same as Vally's.


def _round_robin(ctx: ShardContext) -> Iterable[str]:
    return [item.shard_key for item in ctx.items[ctx.index - 1 :: ctx.total]]


def _by_stimulus(ctx: ShardContext) -> Iterable[str]:
    groups = {item.shard_key: item.shard_key.rpartition("::")[0] for item in ctx.items}
    own = set(sorted(set(groups.values()), key=key_order)[ctx.index - 1 :: ctx.total])
    return [key for key, group in groups.items() if group in own]


STRATEGIES: dict[str, Select] = {"round-robin": _round_robin, "by-stimulus": _by_stimulus}


def select_shard(
    flag: str, specifier: str, items: Sequence[ShardItem], plugins: Plugins, base: Path
) -> tuple[Shard, set[str]]:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", flag)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise TrialrunError(f'--shard "{flag}": write I/N, with I from 1 to N, as in 2/4')
    name, select = specifier, STRATEGIES.get(specifier)
    if select is None:
        loaded = plugins.load(kinds.SHARD_STRATEGY, specifier, base)
        strategies = [item for one in loaded for item in one.items]
        strategies = [one for one in strategies if one.name == specifier] or strategies
        if len(strategies) != 1:
            raise TrialrunError(
                f'--shard-strategy "{specifier}" must register exactly one strategy'
            )
        name, select = strategies[0].name, strategies[0].select
    shard = Shard(int(found[1]), int(found[2]), name, specifier)

    # Asking for every shard finds a gap or an overlap now, and not at the merge.
    ordered = tuple(sorted(items, key=lambda item: key_order(item.shard_key)))
    try:
        contexts = [
            ShardContext(items=ordered, index=n + 1, total=shard.total) for n in range(shard.total)
        ]
        shares = [list(select(ctx)) for ctx in contexts]
        counts = Counter(key for share in shares for key in share)
    except Exception as error:
        raise TrialrunError(
            f'shard strategy "{name}" failed: {describe_exception(error)}'
        ) from None
    planned = Counter(item.shard_key for item in items)
    for key in (counts - planned) + (planned - counts):
        problem = (
            f"puts it in {counts[key]} shards, and not in one" if key in planned else "invented it"
        )
        raise TrialrunError(f'trial {key}: shard strategy "{name}" {problem}')
    return shard, set(shares[shard.index - 1])
