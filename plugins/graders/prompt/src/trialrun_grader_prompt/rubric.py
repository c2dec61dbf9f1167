"""What a judge scores, and matching its answer to that."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from trialrun_core import Stimulus
from trialrun_grader_prompt.config import Scoring

RANGES: dict[Scoring, tuple[int, int]] = {
    "binary": (0, 1),
    "scale_1_5": (1, 5),
    "scale_1_10": (1, 10),
}
_GENERIC = ("The task was completed correctly", "The output is clear")

Score = Mapping[str, Any]
"""An item of `rubric_scores`."""


@dataclass(frozen=True, slots=True)
class Criterion:
    name: str
    scoring: Scoring
    description: str | None = None


@dataclass(frozen=True, slots=True)
class Rubric:
    criteria: Sequence[Criterion]
    source: Literal["stimulus", "default", "criteria"]

    @classmethod
    def of(cls, stimulus: Stimulus, scoring: Scoring) -> Self:
        criteria = [Criterion(text, scoring) for text in dict.fromkeys(stimulus.rubric or _GENERIC)]
        return cls(criteria, "stimulus" if stimulus.rubric else "default")

    def schema(self, overall: Scoring) -> dict[str, Any]:
        """Reasoning comes before each score, since a model writes the fields in order."""
        text = {"type": "string"}
        score = _integer([criterion.scoring for criterion in self.criteria])
        # With no rubric of the user's, a judge often scores the points of its instructions.
        least, most = (0, 30) if self.source == "default" else [len(self.criteria)] * 2
        item = _object(criterion=text, reasoning=text, score=score)
        scores = {"type": "array", "items": item, "minItems": least, "maxItems": most}
        return _object(
            rubric_scores=scores, overall_reasoning=text, overall_score=_integer([overall])
        )

    def match(self, scores: Sequence[Score]) -> list[tuple[Criterion, Score]]:
        """Pair each criterion with its score. Raises ValueError, in words for the judge."""
        if self.source == "default":  # The user wrote none of these, so none can be missed.
            scoring = self.criteria[0].scoring
            return [(Criterion(score["criterion"], scoring), score) for score in scores]
        places = [self._place(score["criterion"]) for score in scores]
        distinct = len({_key(score["criterion"]) for score in scores}) == len(self.criteria)
        if self.source == "stimulus" and distinct and set(places) == {None}:
            places = list(range(len(scores)))  # All in the judge's own words: go by order.
        pairs = []
        for index, criterion in enumerate(self.criteria):
            if index not in places:
                raise ValueError(f'no score has the criterion "{criterion.name}"')
            score = scores[places.index(index)]
            low, high = RANGES[criterion.scoring]
            if not low <= score["score"] <= high:
                raise ValueError(f'the score for "{criterion.name}" is not from {low} to {high}')
            pairs.append((criterion, score))
        return pairs

    def _place(self, given: str) -> int | None:
        names = [criterion.name for criterion in self.criteria]
        if given in names:
            return names.index(given)
        keys = [_key(name) for name in names]
        unnumbered = re.sub(r"^\s*\d+[.):]\s*", "", given)
        # A judge often copies the whole line: "2. name: description".
        colons = [found.start() for found in re.finditer(":", unnumbered)]
        for text in (given, unnumbered, *(unnumbered[:end] for end in reversed(colons))):
            if _key(text) in keys:
                return keys.index(_key(text))
        return None


def _key(text: str) -> str:
    return " ".join(text.casefold().split()).strip(" .\"'*")


def _integer(scorings: Sequence[Scoring]) -> dict[str, Any]:
    ends = [end for scoring in scorings for end in RANGES[scoring]]
    return {"type": "integer", "minimum": min(ends), "maximum": max(ends)}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}
