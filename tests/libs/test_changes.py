"""Where a series fell, and how often that is right. docs/history.md shows these figures.

`python tests/libs/test_changes.py` prints that page's table.
"""

import random
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun_stats import Side
from trialrun_stats.changes import find_falls

HISTORIES = 1000
COLUMNS = ("marked", "certain", "recovered")


def falls(passes, trials):
    """The run of each, from 1, whether it is certain, and the run of its recovery."""
    found = find_falls([Side(count, trials) for count in passes])
    return [(one.start + 1, one.certain, one.rise + 1 if one.recovered else None) for one in found]


@pytest.mark.parametrize(
    ("passes", "trials", "found"),
    [
        ([], 5, []),
        ([5, 5, 0, 0, 5], 5, [(3, True, 5)]),
        ([2, 0, 0, 0, 0], 5, [(2, False, None)]),
        ([2] * 50 + [0] * 4, 5, [(51, False, None)]),
        ([5, 5, 4, 3, 2, 1, 1], 5, [(4, False, None)]),
        ([5, 5, 5, 0, 4, 4, 4], 5, [(4, True, 5)]),
        ([5, 5, 5, 0, 2, 2, 2], 5, [(4, True, None)]),
        ([5] * 100 + [0] + [5] * 99, 5, [(101, True, 102)]),
        ([5, 5, 0, 0, 5, 5, 0, 0], 5, [(3, True, 5), (7, True, None)]),
        ([4, 3, 5, 2, 4, 3], 5, []),
        ([0, 0, 5, 5], 5, []),
        ([20, 19, 8, 9], 20, [(3, True, None)]),
        ([1, 0], 1, [(2, False, None)]),
        ([1] * 199 + [0], 1, [(200, False, None)]),
        ([1, 1, 1, 0, 1, 1], 1, []),
    ],
)
def test_where_it_fell_whether_that_is_certain_and_when_it_recovered(passes, trials, found):
    assert falls(passes, trials) == found


def test_a_rise_that_stays_clearly_below_the_old_rate_is_no_recovery():
    [fall] = find_falls([Side(count, 100) for count in (100, 100, 0, 80, 80)])
    assert (fall.rise, fall.since, fall.recovered) == (3, Side(160, 200), False)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).filter(any), max_size=40))
def test_each_fall_is_a_fall_and_comes_before_its_rise(counts):
    for fall in find_falls([Side(passed, passed + failed) for passed, failed in counts]):
        assert fall.after.rate < fall.before.rate
        assert 0 < fall.start < (fall.rise or len(counts))
        assert fall.rise is None or fall.since.rate > fall.after.rate


class Case(NamedTuple):
    trials: int
    stretches: tuple[tuple[float, int], ...]
    """Each true rate, and for how many runs it holds."""

    @property
    def label(self):
        truth = ", then ".join(f"{rate:.0%} for {runs}" for rate, runs in self.stretches)
        return f"{truth} | {self.trials}"

    def draw(self, rng):
        rates = (rate for rate, runs in self.stretches for _ in range(runs))
        return [sum(rng.random() < rate for _ in range(self.trials)) for rate in rates]


STEADY = [Case(1, ((0.8, 10),)), Case(5, ((0.8, 10),)), Case(5, ((0.5, 50),))]
STEADY += [Case(5, ((0.95, 200),))]
BREAK, MENDED = Case(5, ((0.9, 10), (0.3, 3))), Case(5, ((0.9, 10), (0.1, 2), (0.9, 5)))
FALLS = [BREAK, Case(1, ((0.9, 10), (0.3, 3))), Case(5, ((0.4, 10), (0, 4)))]
FALLS += [Case(5, ((0.9, 20), (0.7, 10))), MENDED]


@cache
def shares(case):
    """After a real fall, only a mark within two runs of it counts."""
    rng, counts = random.Random(case.label), Counter()
    start = case.stretches[0][1] + 1 if case.stretches[1:] else None
    for _ in range(HISTORIES):
        found = falls(case.draw(rng), case.trials)
        found = [one for one in found if start is None or abs(one[0] - start) <= 2]
        counts.update(name for n, name in enumerate(COLUMNS) if any(one[n] for one in found))
    return {name: counts[name] / HISTORIES for name in COLUMNS}


@cache
def ever_marked():
    """For a reader who looks after every run: the share with any mark, and with a certain one."""
    case = Case(5, ((0.8, 20),))
    rng, marked, certain = random.Random(case.label), 0, 0
    for passes in (case.draw(rng) for _ in range(HISTORIES)):
        found = [one for end in range(len(passes)) for one in falls(passes[: end + 1], case.trials)]
        marked += bool(found)
        certain += any(sure for _, sure, _ in found)
    return f"{marked / HISTORIES:.0%} get a mark at some time, and {certain / HISTORIES:.1%} one"


def row(case):
    return f"| {case.label} | " + " | ".join(f"{shares(case)[one]:.1%}" for one in COLUMNS) + " |"


@pytest.mark.parametrize("case", STEADY, ids=lambda case: case.label)
def test_a_steady_rate_is_seldom_marked_and_hardly_ever_as_beyond_noise(case):
    assert shares(case)["marked"] < (0.15 if case.trials == 1 else 0.08)
    assert shares(case)["certain"] < 0.01


def test_a_large_fall_is_found_and_reads_as_recovered_only_if_it_is():
    assert shares(BREAK)["marked"] > 0.9
    assert shares(BREAK)["recovered"] < 0.05
    assert shares(MENDED)["recovered"] > 0.9


def test_the_docs_give_these_figures():
    docs = " ".join((Path(__file__).parents[2] / "docs/history.md").read_text().split())
    for line in (*map(row, STEADY + FALLS), ever_marked()):
        assert line in docs


if __name__ == "__main__":
    print(*map(row, STEADY + FALLS), ever_marked(), sep="\n")
