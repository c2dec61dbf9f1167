"""Starting a confirming trial only once it is sure to be needed."""

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from trialrun.commands.gate.further import stem_of
from trialrun.plan.model import Slot
from trialrun.run.driver import Feed
from trialrun.run.sink import Finished
from trialrun_core import TrialResult
from trialrun_core.verdicts import result_of
from trialrun_stats import SecondLook, Tally


@dataclass
class _Suspect:
    look: SecondLook
    waiting: deque[Slot] = field(default_factory=deque)
    running: set[str] = field(default_factory=set)
    passed: int = 0
    trials: int = 0
    stuck: bool = False
    """A trial gave no verdict, so the gate cannot pass and more would be wasted."""

    def add(self, result: TrialResult | None) -> None:
        tally = Tally.of([result_of(result) if result else "not run"])
        self.passed, self.trials = self.passed + tally.passed, self.trials + tally.judged
        self.stuck |= not tally.judged

    @property
    def wants_another(self) -> bool:
        return not self.stuck and len(self.running) < self.look.needed(self.passed, self.trials)


class Confirming:
    """A `Pacer`."""

    def __init__(self, looks: Mapping[str, SecondLook], *, fail_fast: bool) -> None:
        """`looks` are by `stem_of`."""
        self._suspects = {stem: _Suspect(look) for stem, look in looks.items()}
        self._fail_fast, self._news = fail_fast, asyncio.Event()

    async def feed(self, trials: Iterable[Slot | Finished]) -> Feed:
        for trial in trials:
            if isinstance(trial, Slot):
                self._suspects[stem_of(trial.id)].waiting.append(trial)
            else:
                self._suspects[stem_of(trial.slot.id)].add(trial.result)
                yield trial
        suspects = self._suspects.values()
        while not (self._fail_fast and any(s.look.broke(s.passed, s.trials) for s in suspects)):
            if suspect := next((one for one in suspects if one.wants_another), None):
                slot = suspect.waiting.popleft()
                suspect.running.add(slot.id)
                yield slot
            elif any(one.running for one in suspects):
                self._news.clear()
                await self._news.wait()
            else:
                return

    def ended(self, slot: Slot, result: TrialResult | None) -> None:
        suspect = self._suspects[stem_of(slot.id)]
        if slot.id in suspect.running:
            suspect.running.remove(slot.id)
            suspect.add(result)
            self._news.set()
