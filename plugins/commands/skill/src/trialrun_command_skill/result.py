"""`skill-test.json`: what `trialrun skill test` found. docs/skills.md describes each field."""

from typing import Any

from trialrun_core.models import Map, Model

FILE = "skill-test.json"


class Change(Model):
    """Means for a trial. The interval is missing if there were too few trials."""

    baseline: float
    treatment: float
    difference: float
    ci_low: float | None
    ci_high: float | None


class Count(Model):
    count: int = 0
    trials: int = 0

    @property
    def rate(self) -> float | None:
        return self.count / self.trials if self.trials else None


class Place(Model):
    eval_name: str
    stimulus: str


class Case(Place):
    baseline: Count
    treatment: Count
    """Of the trials that passed."""


class Query(Place):
    query: str
    model: str | None
    should_trigger: bool
    triggered: int
    trials: int
    """Those that ended without an error."""

    @property
    def wrong(self) -> int:
        return self.trials - self.triggered if self.should_trigger else self.triggered

    @property
    def mostly_wrong(self) -> bool:
        return self.wrong * 2 > self.trials


class Assertion(Place):
    text: str


class TrialError(Place):
    variant: str
    trial_index: int
    why: str


class SkillResult(Model):
    skill: str
    path: str
    against: str | None
    verdict: str | None
    explanation: tuple[str, ...]
    pass_rate: Change | None
    added: Map[Change]
    """By `totalTokens`, `costUsd` and `wallTimeMs`, where both sides measured it."""
    cases: tuple[Case, ...]
    loaded_in_cases: Count
    trigger_rate: float | None
    false_trigger_rate: float | None
    queries: tuple[Query, ...]
    always_pass: tuple[Assertion, ...]
    always_fail: tuple[Assertion, ...]
    left_out: tuple[Assertion, ...]
    """Graders that cannot pass without the skill."""
    errors: tuple[TrialError, ...]
    warnings: tuple[str, ...]

    def with_nulls(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


def triggered_in(queries: tuple[Query, ...], *, should: bool) -> Count:
    own = [one for one in queries if one.should_trigger == should]
    return Count(count=sum(one.triggered for one in own), trials=sum(one.trials for one in own))
