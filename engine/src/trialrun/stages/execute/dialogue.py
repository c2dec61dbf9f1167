"""Between a running agent and its simulated user."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from trialrun.stages.execute.clock import Clock
from trialrun.stages.user.answering import User
from trialrun_core import AssistantMessage, Event, SetupError, ToolCall, ToolResult

_SECONDS_FOR_THE_CALL = 5


class Dialogue:
    def __init__(self, user: User, clock: Clock, stop: Callable[[str], None]) -> None:
        self.user, self._clock = user, clock
        self.failure: SetupError | None = None
        self.ended = False
        """The executor went on asking for prompts until the user had no more to say."""
        self._stop: Callable[[str], None] | None = stop
        self._last_words = ""
        self._open: dict[str, str] = {}
        self._called = asyncio.Event()
        self._thinking: set[asyncio.Task[str | None]] = set()

    def see(self, event: Event) -> None:
        data = event.data
        if isinstance(data, AssistantMessage) and event.agent_id is None and data.content.strip():
            self._last_words = data.content
        elif isinstance(data, ToolCall):
            self._open[data.tool_call_id] = data.tool_name
            self._called.set()
        elif isinstance(data, ToolResult):
            self._open.pop(data.tool_call_id, None)

    def begin_turn(self) -> None:
        self._last_words = ""

    async def reply(self) -> str | None:
        """To the turn that has just ended."""
        said = await self._ask(self._last_words, None)
        self.ended = said is None
        return said

    async def answer(self, question: str, choices: Sequence[str], tool: str | None) -> str | None:
        # An SDK's callback can overtake the events that lead up to it.
        with self._clock.paused(), suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_THE_CALL):
                while tool and self._stop and tool not in self._open.values():
                    self._called.clear()
                    await self._called.wait()
        self._last_words = ""  # They led up to this question, and need no reply of their own.
        return await self._ask(question, choices)

    def close(self) -> None:
        """A callback's task is the SDK's, which may never cancel it."""
        self._stop = None
        self._called.set()
        for task in self._thinking:
            task.cancel()

    async def _ask(self, said: str, choices: Sequence[str] | None) -> str | None:
        if self._stop is None:
            return None
        task = asyncio.create_task(self.user.answer(said, choices))
        self._thinking.add(task)
        with self._clock.paused():
            await asyncio.wait([task])
        self._thinking.remove(task)
        try:
            return None if task.cancelled() else task.result()
        except SetupError as error:
            if self._stop is not None:
                self.failure = error
                self._stop("error")
            return None
