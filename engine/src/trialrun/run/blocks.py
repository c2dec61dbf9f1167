"""The model services that have turned the run away, and the trials that would meet the same."""

from trialrun.base.text import shorten
from trialrun.model.work import Block, WorkItem
from trialrun.plan.model import Slot


class Blocks:
    def __init__(self) -> None:
        self._found: dict[object, str] = {}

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

    def reason(self) -> str:
        return "; also ".join(dict.fromkeys(self._found.values()))


def _agent(work: WorkItem) -> object:
    # The spec's variables can give the agent another key or endpoint.
    environment = work.item.stimulus.environment
    env = frozenset(environment.env.items() if environment else ())
    return "agent", work.executor.to_json(), work.item.model, env


def _judge(work: WorkItem, model: str | None) -> object:
    provider = work.judge_provider and work.judge_provider.to_json()
    return "judge", provider, model or work.item.run.judge_model
