"""Quantiles and roots. The default install has no SciPy; the tests check these against it."""

from collections.abc import Callable
from functools import lru_cache
from math import erfc, exp, lgamma, log, log1p, sqrt
from statistics import NormalDist


def normal_critical(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be above 0 and below 1, got {confidence}")
    return NormalDist().inv_cdf((1 + confidence) / 2)


def normal_p_value(z: float) -> float:
    """Two-sided."""
    return erfc(abs(z) / sqrt(2))


def root(function: Callable[[float], float], a: float, b: float) -> float:
    """Where the sign changes between `a` and `b`, by the Illinois method."""
    at_a, at_b = function(a), function(b)
    for _ in range(200):
        if at_a == at_b or abs(at_b) < 1e-12 or abs(b - a) < 1e-12:
            break
        guess = b - at_b * (b - a) / (at_b - at_a)
        found = function(guess)
        a, at_a = (b, at_b) if found * at_b < 0 else (a, at_a / 2)
        b, at_b = guess, found
    return b


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised function, by its continued fraction (DLMF 8.17.22)."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction = 1.0
    for m in range(200, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction)


@lru_cache(maxsize=256)
def t_critical(confidence: float, freedom: float) -> float:
    """The two-sided critical value of Student's t."""
    z = normal_critical(confidence)
    if freedom > 5000:
        return z + (z**3 + z) / (4 * freedom)

    def excess(t: float) -> float:
        return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t)) - (1 - confidence)

    high = 2 * z
    while excess(high) > 0:
        high *= 2
    return root(excess, high / 2, high)
