"""One trial's simulated user."""

import asyncio
from collections.abc import Sequence

from trialrun.base.text import shorten
from trialrun.model.metrics import UsageTally
from trialrun.stages.state import TrialState
from trialrun_core import Event, SetupError, TrialrunError
from trialrun_core.loader import describe_exception
from trialrun_core.user import SimulatedUser


class User:
    def __init__(self, trial: TrialState, spec: SimulatedUser, events: Sequence[Event]) -> None:
        """`events` is the agent's own list, which grows."""
        self.usage = UsageTally()
        self._trial, self._spec, self._events = trial, spec, events
        self._left, self._warned = spec.max_turns, False
        self._one_at_a_time = asyncio.Lock()

    async def answer(self, said: str, choices: Sequence[str] | None) -> str | None:
        """`choices` is None at the end of a turn, and a list for a tool's question.

        Raises `SetupError`, since no failure here is the agent's.
        """
        try:
            async with self._one_at_a_time:
                return await self._answer(said, choices)
        except Exception as error:
            why = error if isinstance(error, TrialrunError) else describe_exception(error)
            raise SetupError(f"the simulated user failed: {why}") from None

    async def _answer(self, said: str, choices: Sequence[str] | None) -> str | None:
        if self._spec.replies:
            reply = await self._by_rule(said)
            if reply is None and choices is not None:
                self._trial.warn(f'no rule of user.replies answers "{shorten(said, 200)}"')
            if reply is None or not self._may_speak():
                return None
        elif self._may_speak():
            from trialrun.stages.user.persona import play

            question = None if choices is None else (said, choices)
            reply = await play(self._trial, self._spec, self._events, question, self.usage)
        else:
            return None
        self._left -= reply is not None
        return reply

    async def _by_rule(self, said: str) -> str | None:
        for rule in self._spec.replies or ():
            if await self._trial.services.searcher.search(rule.when, said):
                return rule.say
        return None

    def _may_speak(self) -> bool:
        if not (self._left or self._warned):
            self._warned = True
            most = self._spec.max_turns
            self._trial.warn(f"the simulated user answers no more, since user.max_turns is {most}")
        return self._left > 0
