from random import Random

import pytest

from trialrun_stats import Confusion, judge_agreement, self_disagreement


def test_kappa_is_cohens():
    table = Confusion(20, 5, 10, 15)
    assert (table.agreement, table.kappa) == pytest.approx((0.7, 0.4))
    assert Confusion(0, 3, 3, 0).kappa == -1
    assert Confusion(true_passes=9).kappa is None


def test_a_large_sample_has_the_textbook_interval():
    # With even margins, kappa is twice the agreement less one.
    found, half = judge_agreement([(Confusion(400, 100, 100, 400), 1000)]), 1.96 * 0.00016**0.5
    assert found.agreement_interval == pytest.approx((0.8 - half, 0.8 + half), abs=0.003)
    assert found.kappa_interval == pytest.approx((0.6 - 2 * half, 0.6 + 2 * half), abs=0.006)


def test_ten_agreements_prove_little():
    found = judge_agreement([(Confusion(5, 0, 0, 5), 10)])
    assert (found.kappa, found.kappa_interval[1]) == (1, 1)
    assert found.kappa_interval[0] < 0.6


def test_strata_are_weighted_by_their_size():
    found = judge_agreement([(Confusion(9, 1, 0, 0), 900), (Confusion(0, 0, 5, 5), 100)])
    assert (found.agreement, found.kappa) == pytest.approx((0.86, Confusion(810, 90, 50, 50).kappa))
    assert (found.false_pass_rate, found.false_fail_rate) == pytest.approx((90 / 140, 50 / 860))


def test_a_stratified_interval_covers_the_truth():
    random, truth, covered = Random(1), Confusion(720, 80, 60, 140).kappa, 0
    for _ in range(30):
        a, c = (sum(random.random() < rate for _ in range(25)) for rate in (0.9, 0.3))
        strata = [(Confusion(a, 25 - a, 0, 0), 800), (Confusion(0, 0, c, 25 - c), 200)]
        low, high = judge_agreement(strata).kappa_interval
        covered += low <= truth <= high
    assert covered >= 26


def test_self_disagreement_counts_pairs():
    assert self_disagreement([[True, True, False], [True, True]]) == pytest.approx(1 / 3)
