from math import comb

import pytest
from scipy.stats import binomtest

from trialrun_stats import Tally, mean_reward, pass_at_k, pass_hat_k, wilson_interval


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
@pytest.mark.parametrize(("passed", "trials"), [(0, 1), (1, 1), (3, 5), (0, 20), (9_999, 10_000)])
def test_wilson_interval_agrees_with_scipy(passed, trials, confidence):
    wanted = binomtest(passed, trials).proportion_ci(confidence, method="wilson")
    assert wilson_interval(passed, trials, confidence) == pytest.approx((wanted.low, wanted.high))


def test_wilson_interval_ends_are_exact():
    assert wilson_interval(0, 0) == (0, 1)
    assert all(wilson_interval(0, n)[0] == 0 for n in range(1, 100))
    assert all(wilson_interval(n, n)[1] == 1 for n in range(1, 100))


@pytest.mark.parametrize("k", range(1, 8))
def test_estimators_are_unbiased(k):
    trials, rate = 7, 0.3
    chances = [comb(trials, c) * rate**c * (1 - rate) ** (trials - c) for c in range(trials + 1)]

    def expected(estimator):
        return sum(chance * estimator(c, trials, k) for c, chance in enumerate(chances))

    assert expected(pass_at_k) == pytest.approx(1 - (1 - rate) ** k)
    assert expected(pass_hat_k) == pytest.approx(rate**k)


def test_estimators_hold_at_many_trials():
    assert pass_at_k(1, 10_000, 5_000) == 0.5
    assert pass_hat_k(9_999, 10_000, 5_000) == 0.5


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (wilson_interval, (3, 2), "passed must be"),
        (wilson_interval, (1, 2, 95), "confidence must be"),
        (pass_at_k, (1, 2, 3), "k must be"),
        (pass_hat_k, (1, 2, 0), "k must be"),
        (pass_hat_k, (-1, 2, 1), "passed must be"),
    ],
)
def test_impossible_counts_are_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def test_a_tally_counts_a_timeout_as_a_failure_and_the_rest_beside_the_rate():
    beside = ["errored", "ungraded", "skipped", "not run", "damaged"]
    tally = Tally.of(["passed", "failed", "timed out", "timed out", *beside])
    assert (tally.pass_rate, tally.failed, tally.missing, tally.total) == (0.25, 3, 4, 9)
    assert Tally.of(beside).pass_rate is None
    with pytest.raises(ValueError, match="'error' is not the result"):
        Tally.of(["error"])


def test_the_mean_reward_counts_none_as_zero_unless_there_is_no_other():
    assert mean_reward([1, None, 2.5, -0.5]) == 0.75
    assert mean_reward([None, None]) is mean_reward([]) is None
