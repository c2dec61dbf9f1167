"""Combining several judges' scores."""

from collections.abc import Sequence
from typing import Literal

from trialrun_core.verdicts import reaches

Aggregation = Literal["mean", "median", "min", "majority", "unanimous"]


def aggregate(how: Aggregation, scores: Sequence[float], threshold: float) -> tuple[float, bool]:
    """The score and the verdict."""
    from statistics import fmean, median

    votes = sum(reaches(score, threshold) for score in scores)
    if how == "unanimous":
        return fmean(scores), votes == len(scores)
    if how == "majority" and votes * 2 != len(scores):
        won = votes * 2 > len(scores)
        return float(won), won
    score = median(scores) if how == "median" else min(scores) if how == "min" else fmean(scores)
    return score, reaches(score, threshold)
