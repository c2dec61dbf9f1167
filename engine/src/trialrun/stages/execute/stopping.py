"""Deciding from the events when to stop an agent."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from trialrun.base.patterns.search import Searcher
from trialrun.model.metrics import MetricsTally
from trialrun_core import (
    AssistantMessage,
    Event,
    GraderError,
    SkillActivation,
    Stimulus,
    ToolCall,
    ToolResult,
    TurnStart,
)

# Searches run as the event arrives, so that the stop is prompt, until they have taken this long.
_INLINE_SECONDS = 0.2


def _too_late(reason: str) -> None: ...


class Stopper:
    def __init__(
        self,
        stimulus: Stimulus,
        tally: MetricsTally,
        searcher: Searcher,
        stop: Callable[[str], None],
        warn: Callable[[str], None],
        *,
        ignore_limits: bool,
    ) -> None:
        self._limits = None if ignore_limits else stimulus.constraints
        self._when = stimulus.stop_when
        self._cap = stimulus.simulation and stimulus.simulation.max_iterations
        self._tally, self._searcher, self._stop = tally, searcher, stop
        self._starts = self._calls = 0
        self._open: dict[tuple[str | None, str], ToolCall] = {}
        self._triggers: set[tuple[str | None, str]] = set()
        self._warn, self._inline_seconds = warn, 0.0
        self._waiting: deque[tuple[str, str]] = deque()
        self._too_slow: set[str] = set()
        self._searching: asyncio.Task[None] | None = None

    def close(self) -> None:
        """Let go of the context. A cycle would keep the trial's evidence until a collection."""
        self._stop = _too_late
        self._waiting.clear()
        if self._searching:
            self._searching.cancel()

    async def caught_up(self, within: float | None = None) -> None:
        """Wait until `stop_when` has been tried on every event so far."""
        if self._searching and not self._searching.done():
            _, behind = await asyncio.wait([self._searching], timeout=within)
            if behind:
                self._warn("stop_when: the trial's time ran out during its search; simplify it")

    def exceeded(self) -> str | None:
        limits, usage = self._limits, self._tally.usage
        if limits and limits.max_turns and max(self._starts, self._tally.turns) > limits.max_turns:
            return "max_turns"
        if limits and limits.max_tokens and usage.input + usage.output > limits.max_tokens:
            return "max_tokens"
        return None

    def see(self, event: Event) -> None:
        self._starts += isinstance(event.data, TurnStart)
        if self._cap and self._starts > self._cap:
            self._stop("simulation_cap")
        elif limit := self.exceeded():
            self._stop(limit)
        elif self._when:
            self._check_condition(event)

    def _check_condition(self, event: Event) -> None:
        when, data = self._when, event.data
        assert when
        if isinstance(data, ToolCall):
            self._calls += 1
            self._open[event.agent_id, data.tool_call_id] = data
            if self._calls == when.tool_calls:
                self._triggers.add((event.agent_id, data.tool_call_id))
        elif isinstance(data, ToolResult):
            key = event.agent_id, data.tool_call_id
            call = self._open.pop(key, None)
            if key in self._triggers:
                self._stop("stop_condition")
            elif when.tool:
                self._stop_if_found(when.tool, (call or data).tool_name)
        elif isinstance(data, SkillActivation) and data.name == when.skill:
            # Wait for the result of the call that loaded it, so that graders see a whole call.
            own = [key for key in self._open if key[0] == event.agent_id]
            if loading := [key for key in own if self._open[key].kind == "skill"] or own:
                self._triggers.add(loading[-1])
            else:
                self._stop("stop_condition")
        elif isinstance(data, AssistantMessage) and when.message:
            self._stop_if_found(when.message, data.content)

    def _stop_if_found(self, pattern: str, text: str) -> None:
        if self._stop is _too_late:
            return
        if self._inline_seconds < _INLINE_SECONDS and self._searcher.is_quick(pattern, text):
            began = time.thread_time()
            if self._searcher.search_now(pattern, text):
                self._stop("stop_condition")
            self._inline_seconds += time.thread_time() - began
        elif pattern not in self._too_slow:
            self._waiting.append((pattern, text))
            if self._searching is None or self._searching.done():
                self._searching = asyncio.create_task(self._search_waiting())

    async def _search_waiting(self) -> None:
        while self._waiting:
            pattern, text = self._waiting.popleft()
            try:
                if pattern not in self._too_slow and await self._searcher.search(pattern, text):
                    self._waiting.clear()
                    self._stop("stop_condition")
            except GraderError as problem:
                self._too_slow.add(pattern)
                self._warn(f"stop_when is off for the rest of this trial: {problem}")
