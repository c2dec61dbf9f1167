"""The tests and intervals behind a verdict, against SciPy and against counting."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from trialrun_stats import (
    Side,
    Stratum,
    decide,
    detectable_change,
    mcnemar_p_value,
    mean_change,
    rate_change,
    runs_needed,
    similar_tasks_interval,
    t_interval,
)
from trialrun_stats.exact import permutation_p_value
from trialrun_stats.numeric import t_critical


def sides(most=12, missing=0):
    def side(trials):
        return st.builds(Side, st.integers(0, trials), st.just(trials), st.integers(0, missing))

    return st.integers(1, most).flatmap(side)


QUICK = settings(max_examples=60)
STRATA = st.lists(st.builds(Stratum, sides(), sides()), min_size=1, max_size=8)


def alike(count, baseline, treatment):
    return [Stratum(Side(*baseline), Side(*treatment))] * count


@pytest.mark.parametrize("freedom", [1, 1.5, 2, 7, 99, 4999, 5001, 10**6])
@pytest.mark.parametrize("confidence", [0.95, 1 - 0.05 / 255])
def test_t_agrees_with_scipy(confidence, freedom):
    wanted = stats.t.ppf((1 + confidence) / 2, freedom)
    assert t_critical(confidence, freedom) == pytest.approx(wanted, rel=1e-5)


def test_intervals_of_means_agree_with_scipy():
    ours, theirs = [1, 4, 2, 8], [7, 9, 20, 11, 3]
    assert t_interval(ours)[1:] == pytest.approx(stats.ttest_1samp(ours, 0).confidence_interval())
    change = mean_change([(ours, theirs)])
    welch = stats.ttest_ind(theirs, ours, equal_var=False).confidence_interval()
    assert (change.low, change.high) == pytest.approx(welch)


def test_a_mean_needs_values_on_both_sides_and_an_interval_needs_spread():
    assert mean_change([([1], []), ([], [2])]) is None
    assert mean_change([([1], [3])]).low is None
    assert mean_change([([1, 1], [1, 1])], span=1).high > 0


def test_mcnemar_agrees_with_scipy():
    assert mcnemar_p_value(0, 0) is None
    assert mcnemar_p_value(6, 19) == pytest.approx(stats.binomtest(6, 25).pvalue)
    assert mcnemar_p_value(6, 20) == pytest.approx(stats.chi2.sf(13**2 / 26, 1))


@QUICK
@given(st.lists(st.builds(Stratum, sides(3), sides(3)), min_size=1, max_size=3))
def test_the_permutation_test_counts_every_relabelling(strata):
    def relabelled(b, t):
        results = [n < b.passed + t.passed for n in range(b.trials + t.trials)]
        labels = (one for one in product((0, 1), repeat=len(results)) if sum(one) == t.trials)
        return [sum(x * y for x, y in zip(one, results, strict=True)) for one in labels]

    totals = [sum(one) for one in product(*(relabelled(*one) for one in strata))]
    seen = sum(one.treatment.passed for one in strata)
    tail = min(sum(n <= seen for n in totals), sum(n >= seen for n in totals)) / len(totals)
    assert permutation_p_value(strata) == pytest.approx(min(2 * tail, 1))


def test_a_large_permutation_test_agrees_with_fishers():
    wanted = 2 * stats.fisher_exact([[1050, 950], [980, 1020]], "greater").pvalue
    assert permutation_p_value(alike(1, (980, 2000), (1050, 2000))) == pytest.approx(wanted, 0.01)


@QUICK
@given(STRATA, st.sampled_from([0.95, 0.99]))
def test_the_interval_has_width_holds_the_estimate_and_agrees_with_the_test(strata, confidence):
    change = rate_change(strata, confidence)
    assert -1 <= change.low <= change.estimate <= change.high <= 1
    assert change.high - change.low > 0.01
    assert (change.p_value < round(1 - confidence, 12)) == (change.low > 0 or change.high < 0)


@QUICK
@given(STRATA)
def test_exchanging_the_sides_mirrors_the_interval_and_order_changes_nothing(strata):
    change, mirror = rate_change(strata), rate_change([Stratum(t, b) for b, t in strata])
    assert (change.low, change.high) == pytest.approx((-mirror.high, -mirror.low), abs=1e-6)
    assert rate_change(strata[::-1]) == change


@pytest.mark.parametrize("passed", [0, 3])
def test_all_or_nothing_is_no_certainty(passed):
    strata = alike(3, (passed, 3), (passed, 3))
    assert decide(strata).verdict == "underpowered"
    assert similar_tasks_interval(strata).high >= rate_change(strata).high > 0.25


def test_the_interval_stays_on_the_scale():
    assert rate_change(alike(1, (0, 2), (1, 2))).high == 1


def test_more_runs_of_an_easy_stimulus_are_not_a_gain():
    """Pooled, these go from 17% to 83%."""
    strata = alike(1, (10, 10), (50, 50)) + alike(1, (0, 50), (0, 10))
    assert rate_change(strata).estimate == 0


@pytest.mark.parametrize(
    ("strata", "options", "verdict"),
    [
        (alike(1, (0, 4), (4, 4)), {}, "better"),
        (alike(1, (0, 4), (4, 4)), {"treatments": 2}, "underpowered"),
        (alike(1, (0, 3), (3, 3)), {}, "underpowered"),
        (alike(4, (9, 10), (3, 10)), {}, "worse"),
        (alike(10, (5, 5), (5, 5)), {}, "no-difference"),
        (alike(10, (5, 5), (5, 5)), {"min_effect": 0.02}, "underpowered"),
        ([], {}, "incomplete"),
        (alike(9, (0, 9), (9, 9)) + alike(1, (1, 1), (0, 0, 1)), {}, "incomplete"),
        (alike(4, (1, 10), (9, 9, 1)), {}, "better"),
        (alike(10, (5, 5), (4, 4, 1)), {}, "incomplete"),
    ],
)
def test_verdicts(strata, options, verdict):
    assert decide(strata, **options).verdict == verdict


@QUICK
@given(st.lists(st.builds(Stratum, sides(9, 1), sides(9, 1)), min_size=1, max_size=3))
def test_no_result_of_the_missing_trials_overturns_a_verdict(strata):
    verdict = decide(strata, min_effect=0.5).verdict
    flat = [side for one in strata for side in one]
    for passes in product(*(range(side.missing + 1) for side in flat)):
        full = [Side(s.passed + n, s.trials + s.missing) for s, n in zip(flat, passes, strict=True)]
        filled = list(map(Stratum, full[::2], full[1::2]))
        assert verdict in ("incomplete", decide(filled, min_effect=0.5).verdict)


@QUICK
@given(STRATA)
def test_the_runs_needed_are_more_than_were_made(strata):
    assert runs_needed(strata) > max(min(side.trials for side in one) for one in strata)


def test_the_detectable_change_falls_with_runs_and_rises_with_treatments():
    assert detectable_change([]) is detectable_change([3]) is None
    assert detectable_change([20] * 5) < detectable_change([20] * 5, 4) < detectable_change([5] * 5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Side(2, 1),
        lambda: rate_change([]),
        lambda: decide([], min_effect=10),
        lambda: decide([], treatments=0),
    ],
)
def test_nonsense_is_refused(call):
    with pytest.raises(ValueError, match="must"):
        call()
