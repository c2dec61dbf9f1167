"""Reading rewards, and making one verdict of them."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from trialrun_core import GraderError
from trialrun_grader_harbor.task import VERIFIER_LOGS

Rewards = Mapping[str, float]
FILES = ("reward.json", "reward.txt")
_LARGEST = 32 << 10  # They must fit in a fact.


def read_rewards(logs: Path) -> Rewards:
    name = next((name for name in FILES if (logs / name).exists()), None)
    if name is None:
        raise GraderError(f"the tests wrote no {' or '.join(FILES)} in {VERIFIER_LOGS}")
    file, where = logs / name, f"{VERIFIER_LOGS}/{name}"
    if not file.is_file() or file.stat().st_size > _LARGEST:
        raise GraderError(f"{where} is not a file of at most {_LARGEST >> 10} KiB")
    text, is_json = file.read_text("utf-8-sig", "replace"), name == FILES[0]
    try:
        found = json.loads(text) if is_json else {"reward": float(text)}
        if found and all(map(math.isfinite, found.values())):
            return {key: float(value) for key, value in found.items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    wanted = "map names to finite numbers" if is_json else "hold one finite number"
    raise GraderError(f"{where} must {wanted}, but holds {text.strip()[:100]!r}")


def mean_of(steps: Sequence[Rewards]) -> Rewards:
    keys = dict.fromkeys(key for rewards in steps for key in rewards)
    return {key: sum(rewards.get(key, 0) for rewards in steps) / len(steps) for key in keys}


def main_key(rewards: Rewards, named: str | None) -> str:
    for key in (named, "reward", *(rewards if len(rewards) == 1 else ())):
        if key is not None and key in rewards:
            return key
    raise GraderError(
        f"the rewards are {in_words(rewards)}; say which is the score with --param reward_key=NAME"
    )


def shortfall(rewards: Rewards, least: Rewards) -> Rewards:
    """The minimums that were missed."""
    return {key: value for key, value in least.items() if rewards.get(key, -math.inf) < value}


def in_words(rewards: Rewards) -> str:
    return ", ".join(f"{key} {value:.10g}" for key, value in rewards.items())
