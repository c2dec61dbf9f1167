"""What the pairwise judge is asked, and how its two answers become one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialrun_core.judge import JudgeRequest
from trialrun_core.report import ReportInput, Slot, conversation, exchange, metrics, outcome
from trialrun_report_compare.trials import COUNTS

FACTS = (exchange, conversation, metrics, outcome)
DEFAULT_RUBRIC = ("The task was completed correctly", "The output is clear")
MAGNITUDES = {
    1.0: "much-better",
    0.4: "slightly-better",
    0.0: "equal",
    -0.4: "slightly-worse",
    -1.0: "much-worse",
}
"""By score, from the treatment's side."""

_SIZES = {name: score for score, name in MAGNITUDES.items() if score >= 0}
_SYSTEM = (
    "You compare two attempts by AI agents at one task. Rate the quality of the work alone: not "
    "its cost, its length, or which attempt is shown first. Believe what the events show over "
    "what an agent says that it did."
)


@dataclass(frozen=True, slots=True)
class Rating:
    score: float
    reasoning: str


@dataclass(frozen=True, slots=True)
class Judgement(Rating):
    criteria: Mapping[str, Rating]


def read_evidence(input: ReportInput, slot: Slot) -> dict[str, Any]:
    said, events, counts, ending = (input.read_attempt(slot, fact).value or {} for fact in FACTS)
    # Usage events name the model, and the judge must not know whose attempt it reads.
    shown = [
        {"type": event["type"], "data": event.get("data")}
        for event in events
        if event["type"] not in ("token_usage", "cost_unavailable")
    ]
    figures = {key: ending[key] for key in ("endReason", "error") if key in ending}
    figures |= {key: counts[key] for key in COUNTS if key in counts}
    documents = {
        "final-output.txt": said.get("output", ""),
        "events.jsonl": "\n".join(json.dumps(event, ensure_ascii=False) for event in shown),
        "metrics.json": json.dumps(figures, ensure_ascii=False),
    }
    task = {"prompt": said["prompt"], "rubric": said.get("rubric", [])} if said else None
    return {"task": task, "documents": documents}


def _object(**properties: Any) -> dict[str, Any]:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _problem(answer: Mapping[str, Any]) -> str | None:
    for rating in (*answer["criteria"], answer["overall"]):
        if (rating["winner"] == "tie") != (rating["magnitude"] == "equal"):
            return 'the magnitude must be "equal" when the winner is "tie", and only then'
    return None


def request(
    prompt: str, rubric: Sequence[str], a: Mapping[str, str], b: Mapping[str, str]
) -> JudgeRequest:
    # Reasoning comes first, since a model writes the fields in order.
    rating = {
        "reasoning": {"type": "string"},
        "winner": {"type": "string", "enum": ["A", "B", "tie"]},
        "magnitude": {"type": "string", "enum": list(_SIZES)},
    }
    number = {"type": "integer", "minimum": 1, "maximum": len(rubric)}
    criteria = {"type": "array", "items": _object(criterion=number, **rating)}
    listed = "\n".join(f"{n}. {criterion}" for n, criterion in enumerate(rubric, 1))
    return JudgeRequest(
        system=_SYSTEM,
        prompt=f"Both agents were given this task:\n\n{prompt}\n\nThe criteria:\n\n{listed}\n\n"
        "The documents under A/ are one attempt, and those under B/ the other. For each "
        "criterion, by its number, and then overall, say which is better and by how much.",
        evidence={f"A/{name}": text for name, text in a.items()}
        | {f"B/{name}": text for name, text in b.items()},
        answer_schema=_object(criteria=criteria, overall=_object(**rating)),
        answer_tool="submit_comparison_grade",
        check=_problem,
    )


def _agreed(first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> Rating:
    """The treatment was B in the first answer, and A in the second."""
    if not (first and second):
        return Rating(0.0, "The judge did not rate it in both orders.")
    one, other = (
        _SIZES[rating["magnitude"]] * (1 if rating["winner"] == place else -1)
        for rating, place in ((first, "B"), (second, "A"))
    )
    if one * other > 0:
        return Rating(min(one, other, key=abs), first["reasoning"])
    if one == other:
        return Rating(0.0, first["reasoning"])
    return Rating(0.0, f"The answer changed with the order, so it is a tie. {first['reasoning']}")


def combine(
    rubric: Sequence[str], first: Mapping[str, Any], second: Mapping[str, Any]
) -> Judgement:
    ours, theirs = ({one["criterion"]: one for one in it["criteria"]} for it in (first, second))
    criteria = {text: _agreed(ours.get(n), theirs.get(n)) for n, text in enumerate(rubric, 1)}
    overall = _agreed(first["overall"], second["overall"])
    return Judgement(overall.score, overall.reasoning, criteria)
