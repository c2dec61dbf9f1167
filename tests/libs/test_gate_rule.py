"""How often the gate is right, on seeded coin flips. docs/gate.md shows these figures.

`python tests/libs/test_gate_rule.py` prints that page's table.
"""

import random
from functools import cache
from itertools import product
from math import comb
from pathlib import Path
from typing import NamedTuple

import pytest

from trialrun_core import Grade, GraderResult
from trialrun_core.verdicts import verdict
from trialrun_stats import GateRule, Side, Stratum, collapsed
from trialrun_stats.falls import fell

GATES, STIMULI, CONFIRM_RUNS, THRESHOLD = 1000, 20, 10, 0.5


@cache
def passes(main, other, required):
    """The verdict on a trial with two graders. Unless `main` is required, either is enough."""
    details = GraderResult(passed=main, required=required), GraderResult(passed=other)
    grade = Grade(passed=main and other, score=(main + other) / 2, details=details)
    return verdict(grade, THRESHOLD)


class Stimulus(NamedTuple):
    rate: float
    required: bool

    def run(self, rng, runs):
        # Both kinds pass at `rate`, though the second's score meets the threshold far more often.
        main, other = (self.rate, 0.9) if self.required else (1 - (1 - self.rate) ** 0.5,) * 2
        flips = ((rng.random() < main, rng.random() < other) for _ in range(runs))
        return Side(sum(passes(*flip, self.required) for flip in flips), runs)


def mixed(rng):
    """A quarter always pass. The rest have any rate."""
    return [1.0] * (STIMULI // 4) + [rng.random() for _ in range(STIMULI - STIMULI // 4)]


def same(rates):
    return rates, rates


TRUTHS = {
    "Mixed, no change": lambda rng: same(mixed(rng)),
    "All at 50%, no change": lambda rng: same([0.5] * STIMULI),
    "All at 85%, no change": lambda rng: same([0.85] * STIMULI),
    "Mixed, one from always to never": lambda rng: ((r := mixed(rng)), [0.0, *r[1:]]),
    "Mixed, one from always to 20%": lambda rng: ((r := mixed(rng)), [0.2, *r[1:]]),
    "All from 80% to 50%": lambda rng: ([0.8] * STIMULI, [0.5] * STIMULI),
}
NO_CHANGE = [truth for truth in TRUTHS if "no change" in truth]
ROWS = [(truth, 5) for truth in TRUTHS]
ROWS += [(truth, runs) for runs in (3, 1) for truth in TRUTHS if "Mixed" in truth or "80" in truth]


def gate(rng, before, after, runs):
    """Whether it fails, and how many confirming trials it takes."""
    then, now = ([Stimulus(r, n % 3 == 0) for n, r in enumerate(side)] for side in (before, after))
    strata = [Stratum(a.run(rng, runs), b.run(rng, runs)) for a, b in zip(then, now, strict=True)]
    rule = GateRule(strata, CONFIRM_RUNS)
    broke, more = False, []
    for look, stimulus in zip(rule.looks, now, strict=True):
        passed = trials = 0
        while count := look.needed(passed, trials):
            passed, trials = passed + stimulus.run(rng, count).passed, trials + count
        broke |= look.broke(passed, trials)
        more.append(Side(passed, trials))
    return broke or rule.dropped(more), sum(one.trials for one in more)


@cache
def shares(truth, runs):
    """Of gates that fail, and of confirming trials to planned ones."""
    rng = random.Random(1)
    failed, more = zip(*(gate(rng, *TRUTHS[truth](rng), runs) for _ in range(GATES)), strict=True)
    return sum(failed) / GATES, sum(more) / (GATES * STIMULI * runs)


def row(truth, runs):
    return "| {} | {} | {:.1%} | {:.1%} |".format(truth, runs, *shares(truth, runs))


@pytest.mark.parametrize("truth", NO_CHANGE)
def test_no_change_seldom_fails_and_costs_little_more(truth):
    failed, more = shares(truth, 5)
    assert failed <= 0.05
    assert more <= 0.1


@pytest.mark.parametrize("runs", [1, 3, 5])
def test_one_stimulus_that_falls_from_always_to_never_is_caught(runs):
    assert shares("Mixed, one from always to never", runs)[0] >= 0.95


def test_a_broad_fall_is_caught():
    assert shares("All from 80% to 50%", 5)[0] >= 0.9


def test_the_manual_shows_these_figures():
    page = (Path(__file__).parents[2] / "docs/gate.md").read_text()
    assert "\n".join(row(*one) for one in ROWS) in page


def rule_for(before, after, runs, stimuli=STIMULI, confirm_runs=CONFIRM_RUNS):
    return GateRule([Stratum(Side(before, runs), Side(after, runs))] * stimuli, confirm_runs)


def chance(passed, trials, rate):
    return comb(trials, passed) * rate**passed * (1 - rate) ** (trials - passed)


@pytest.mark.parametrize(("runs", "stimuli"), [(1, 20), (3, 20), (5, 2), (5, 20), (8, 5)])
def test_the_stated_bound_holds_exactly_at_any_rate(runs, stimuli):
    counts = product(range(runs + 1), repeat=2)
    looks = {pair: rule_for(*pair, runs, stimuli).looks[0] for pair in counts}
    breaks = [
        (*pair, confirmed)
        for pair, look in looks.items()
        for confirmed in range(CONFIRM_RUNS + 1)
        if look.broke(confirmed, CONFIRM_RUNS)
    ]
    rule = rule_for(runs, runs, runs, stimuli)
    for rate in (step / 37 for step in range(38)):
        alarms = sum(
            chance(a, runs, rate) * chance(b, runs, rate) * chance(c, CONFIRM_RUNS, rate)
            for a, b, c in breaks
        )
        assert 0.025 + stimuli * alarms <= rule.false_alarms + 1e-4
    assert rule.looks[0].thin == (rule.false_alarms > 0.05 + 1e-9) == (runs == 1)


@pytest.mark.parametrize(("before", "after"), [(5, 0), (5, 2), (5, 4), (4, 0), (3, 3)])
def test_stopping_early_gives_the_answer_of_all_trials_and_wastes_none(before, after):
    look = rule_for(before, after, 5, confirm_runs=6).looks[0]
    for results in product((0, 1), repeat=6):
        trials = 0
        while count := look.needed(sum(results[:trials]), trials):
            sooner = range(trials, trials + count)
            assert all(look.broke(sum(results[:n]), n) is None for n in sooner)
            trials += count
        assert look.broke(sum(results[:trials]), trials) == look.broke(sum(results), 6)


def test_the_runs_that_it_asks_for_are_the_fewest_that_are_not_thin():
    runs = rule_for(1, 1, 1).runs_for_the_bound()
    assert [rule_for(n, n, n).looks[0].thin for n in (runs - 1, runs)] == [True, False]


def test_without_confirming_trials_one_run_shows_nothing_and_says_so():
    look = rule_for(1, 0, 1, confirm_runs=0).looks[0]
    assert (look.broke(), look.blind) == (False, True)
    look = rule_for(5, 0, 5, confirm_runs=0).looks[0]
    assert (look.broke(), look.blind) == (True, False)


@pytest.mark.parametrize(("before", "after"), [((5, 5), (3, 15)), ((9, 10), (2, 10))])
def test_the_test_of_one_stimulus_is_scipys(before, after):
    from scipy.stats import boschloo_exact

    table = [[passed, trials - passed] for passed, trials in (after, before)]
    p_value = boschloo_exact(list(zip(*table, strict=True)), alternative="less").pvalue
    stratum = Stratum(Side(*before), Side(*after))
    assert (fell(stratum, p_value * 1.01), fell(stratum, p_value * 0.99)) == (True, False)


def test_a_collapse_allows_for_the_number_of_stimuli():
    fall, steady = Stratum(Side(5, 5), Side(0, 5)), Stratum(Side(3, 5), Side(3, 5))
    assert collapsed([fall] + [steady] * 19) == [True] + [False] * 19
    assert not any(collapsed([fall] + [steady] * 99))


if __name__ == "__main__":
    print(*(row(*one) for one in ROWS), sep="\n")
