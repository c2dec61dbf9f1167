"""What `passed` successes in `trials` independent trials say about an agent."""

from collections.abc import Sequence
from math import comb, fsum, sqrt
from statistics import NormalDist


def _check(passed: int, trials: int) -> None:
    if not 0 <= passed <= trials:
        raise ValueError(f"passed must be between 0 and trials ({trials}), got {passed}")


def pass_rate(passed: int, failed: int) -> float:
    """Of the trials that have a verdict, the share that passed. `Tally` says which those are."""
    return passed / (passed + failed)


def mean_reward(rewards: Sequence[float | None]) -> float | None:
    """As benchmarks publish it: a trial that errored, and so has none, counts 0."""
    if all(one is None for one in rewards):
        return None
    return fsum((one or 0) / len(rewards) for one in rewards)


def wilson_interval(passed: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """The Wilson score interval of the pass rate. With no trials it is all of 0 to 1."""
    _check(passed, trials)
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be above 0 and below 1, got {confidence}")
    if not trials:
        return 0.0, 1.0
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = (passed + z * z / 2) / (trials + z * z)
    half = z * sqrt(passed * (trials - passed) / trials + z * z / 4) / (trials + z * z)
    # The ends are exact, where rounding would leave 0.9999999999999999.
    return (0.0 if passed == 0 else centre - half, 1.0 if passed == trials else centre + half)


def _ways(passed: int, trials: int, k: int) -> int:
    _check(passed, trials)
    if not 1 <= k <= trials:
        raise ValueError(f"k must be between 1 and trials ({trials}), got {k}")
    return comb(trials, k)


def pass_at_k(passed: int, trials: int, k: int) -> float:
    """pass@k: the unbiased estimate of the chance that at least one of `k` trials passes."""
    ways = _ways(passed, trials, k)
    return (ways - comb(trials - passed, k)) / ways


def pass_hat_k(passed: int, trials: int, k: int) -> float:
    """pass^k: the unbiased estimate of the chance that all of `k` trials pass."""
    ways = _ways(passed, trials, k)
    return comb(passed, k) / ways
