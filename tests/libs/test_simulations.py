"""How often the verdict is right, on seeded coin flips. docs/compare.md shows these figures.

`python tests/libs/test_simulations.py` prints that page's table.
"""

import random
from collections import Counter
from functools import cache
from math import sqrt
from pathlib import Path
from typing import NamedTuple

import pytest

from trialrun_stats import (
    Side,
    Stratum,
    decide,
    detectable_change,
    mean_change,
    runs_needed,
    similar_tasks_interval,
)

COMPARISONS = 1000
SLACK = 2 * sqrt(0.05 * 0.95 / COMPARISONS)
"""Twice the sampling error of a share near 5% or 95%."""
VERDICTS = ("better", "worse", "no-difference", "underpowered")


class Case(NamedTuple):
    stimuli: int
    runs: int
    baseline: float | None
    """None gives each stimulus a rate of its own, drawn evenly from what `change` leaves."""
    change: float

    def rates(self, rng):
        if self.baseline is None:
            return [rng.uniform(0, 1 - self.change) for _ in range(self.stimuli)]
        return [self.baseline] * self.stimuli

    @property
    def label(self):
        if self.baseline is None:
            truth = f"Mixed, +{self.change * 100:.0f} points" if self.change else "Mixed, no change"
        else:
            truth = f"{self.baseline:.0%} to {self.baseline + self.change:.0%}"
        return f"{truth} | {self.stimuli} × {self.runs}"


SAME = [Case(3, 3, None, 0), Case(20, 5, None, 0), Case(2, 300, None, 0), Case(20, 5, 1, 0)]
GAIN, DROP = Case(20, 5, 0.5, 0.3), Case(3, 3, 0.95, -0.15)
CASES = [*SAME, GAIN, Case(20, 5, None, 0.2), DROP, Case(20, 5, 1, -0.1), Case(40, 1, 0.5, 0.3)]


def flip(rng, rate, runs):
    return Side(sum(rng.random() < rate for _ in range(runs)), runs)


def draw(rng, rates, change, runs, treatment_runs=None):
    return [
        Stratum(flip(rng, rate, runs), flip(rng, rate + change, treatment_runs or runs))
        for rate in rates
    ]


@cache
def shares(case, treatment_runs=None):
    """Of each verdict, and of intervals that hold the true change."""
    rng, counts = random.Random(1), Counter()
    for _ in range(COMPARISONS):
        decision = decide(draw(rng, case.rates(rng), case.change, case.runs, treatment_runs))
        counts[decision.verdict] += 1
        counts["covered"] += decision.change.low <= case.change <= decision.change.high
    return {key: counts[key] / COMPARISONS for key in (*VERDICTS, "covered")}


def row(case):
    return f"| {case.label} | {' | '.join(f'{share:.1%}' for share in shares(case).values())} |"


@pytest.mark.parametrize("case", SAME, ids=str)
def test_an_agent_is_seldom_found_to_differ_from_itself(case):
    assert shares(case)["better"] + shares(case)["worse"] <= 0.05


def test_a_change_from_half_to_four_fifths_is_found():
    assert shares(GAIN)["better"] >= 0.9


def test_a_drop_that_a_small_plan_cannot_see_is_not_called_no_difference():
    assert shares(DROP)["no-difference"] <= 0.05


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_interval_covers_the_truth(case):
    assert shares(case)["covered"] >= 0.95 - SLACK


@pytest.mark.parametrize("case", [Case(10, 20, 0.95, -0.3), Case(10, 1, None, 0)], ids=str)
def test_the_interval_covers_the_truth_with_unequal_runs(case):
    assert shares(case, treatment_runs=3)["covered"] >= 0.95 - SLACK


def test_the_manual_shows_these_figures():
    page = (Path(__file__).parents[2] / "docs/compare.md").read_text()
    assert "\n".join(map(row, CASES)) in page


def test_five_treatments_together_raise_no_more_false_alarms_than_one():
    rng, alarms, rates = random.Random(2), 0, [0.3, 0.5, 0.7] * 2
    for _ in range(400):
        baseline = [flip(rng, rate, 20) for rate in rates]
        treatments = (
            [Stratum(ours, flip(rng, rate, 20)) for ours, rate in zip(baseline, rates, strict=True)]
            for _ in range(5)
        )
        alarms += any(decide(one, treatments=5).verdict in VERDICTS[:2] for one in treatments)
    assert alarms / 400 <= 0.05


@pytest.mark.parametrize(("stimuli", "runs"), [(3, 3), (4, 10), (20, 5), (40, 1)])
def test_the_detectable_change_is_found_about_four_times_in_five(stimuli, runs):
    rng, change = random.Random(3), detectable_change([runs] * stimuli)
    plans = (draw(rng, [0.5 - change / 2] * stimuli, change, runs) for _ in range(400))
    assert 0.72 <= sum(decide(one).verdict == "better" for one in plans) / 400 <= 0.9


@pytest.mark.parametrize("counts", [[(2, 3), (1, 2), (3, 3)], [(3, 3), (2, 2)], [(5, 5)] * 3])
def test_the_runs_needed_mostly_settle_it_if_the_rates_hold(counts):
    rng, seen = random.Random(4), [Stratum(Side(a, 5), Side(b, 5)) for a, b in counts]
    assert decide(seen).verdict == "underpowered"
    runs = runs_needed(seen)
    again = ([Stratum(*(flip(rng, s.rate, runs) for s in one)) for one in seen] for _ in range(200))
    assert sum(decide(one).verdict != "underpowered" for one in again) / 200 >= 0.72


@pytest.mark.parametrize(("stimuli", "share"), [(4, 0.2), (4, 0.5), (20, 0.2), (20, 0.5)])
def test_the_second_interval_covers_the_mean_change_of_tasks_that_differ(stimuli, share):
    """That share of the tasks gains 80 points, and the others nothing."""
    rng, covered = random.Random(5), 0
    for _ in range(400):
        strata = [draw(rng, [0.1], 0.8 * (rng.random() < share), 10)[0] for _ in range(stimuli)]
        _, low, high = similar_tasks_interval(strata)
        covered += low <= 0.8 * share <= high
    assert covered / 400 >= 0.95 - SLACK


@pytest.mark.parametrize(("stimuli", "runs"), [(3, 3), (20, 1)])
def test_the_interval_of_a_skewed_measure_covers_the_truth(stimuli, runs):
    rng, covered = random.Random(6), 0

    def values(scale, shift):
        return [scale * rng.expovariate(1) + shift for _ in range(runs)]

    for _ in range(COMPARISONS):
        change = mean_change([(values(n, 0), values(n, 2)) for n in range(1, stimuli + 1)])
        covered += change.low <= 2 <= change.high
    assert covered / COMPARISONS >= 0.95 - SLACK


if __name__ == "__main__":
    print(*map(row, CASES), sep="\n")
