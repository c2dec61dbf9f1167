"""The model services that have turned the run away, and the trials that would meet the same."""

from trialrun.base.text import shorten
from trialrun.model.work import Block, WorkItem
from trialrun.plan.model import Slot

_Service = tuple[object, str]
"""Where it is, and its model."""


class Blocks:
    def __init__(self) -> None:
        self._found: dict[_Service, str] = {}

    def add(self, work: WorkItem, block: Block) -> None:
        service = _judge(work, block.model) if block.of_judge else _agent(work)
        self._found.setdefault(service, shorten(block.message, 1000).rstrip("."))

    def stop(self, slot: Slot) -> bool:
        """An agent is not paid for either while the judge that must grade it is blocked."""
        if not self._found:
            return False
        planned = slot.stimulus
        judges = planned.judge_models or [None] * bool(planned.judge_calls)
        needed = [_judge(planned.work, model) for model in judges]
        if slot.source is None:
            needed += [
                _agent(planned.work),
                *(_judge(planned.work, m) for m in planned.user_models),
            ]
        return any(service in self._found for service in needed)

    def judges(self, work: WorkItem) -> dict[str, str]:
        """For a trial that starts all the same, as one that is only graded does."""
        own, _ = _judge(work, None)
        return {model: why for (place, model), why in self._found.items() if place == own}

    def reason(self) -> str:
        return "; also ".join(dict.fromkeys(self._found.values()))


def _agent(work: WorkItem) -> _Service:
    # The spec's variables can give the agent another key or endpoint.
    environment = work.item.stimulus.environment
    env = frozenset(environment.env.items() if environment else ())
    return ("agent", work.executor.to_json(), env), work.item.model or ""


def _judge(work: WorkItem, model: str | None) -> _Service:
    provider = work.judge_provider and work.judge_provider.to_json()
    return ("judge", provider), work.judge_named(model)
