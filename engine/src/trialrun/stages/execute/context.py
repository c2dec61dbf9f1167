"""The context that an executor is given. It records what the agent does."""

import asyncio
import itertools
import json
import tempfile
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from trialrun.base.text import storable, timestamp
from trialrun.inputs.project.skills import SKILL_FILE, read_skill
from trialrun.model.losses import lost_with
from trialrun.model.metrics import MetricsTally
from trialrun.model.prices import priced
from trialrun.stages.context import BaseContext
from trialrun.stages.execute.bounds import Bounds, countable
from trialrun.stages.execute.clock import Clock
from trialrun.stages.execute.stopping import Stopper
from trialrun.stages.simulation.matching import simulated_output
from trialrun.stages.state import TrialState
from trialrun_core import (
    AssistantMessage,
    Event,
    EventData,
    Evidence,
    LiveContainer,
    SimulatedOutput,
    Skill,
    SystemNotice,
    TokenUsage,
    Trajectory,
    TurnEnd,
    TurnStart,
    UserMessage,
    parse_event,
)
from trialrun_core.events import BaseEvent
from trialrun_core.models import EMPTY

if TYPE_CHECKING:
    from trialrun.stages.execute.dialogue import Dialogue

_MAX_LOG_BYTES = 64 << 20
_LOG_CUT = b'{"type":"trialrun.cut","message":"the rest of the log was over the size limit"}\n'


class AgentContext(BaseContext):
    def __init__(
        self,
        trial: TrialState,
        config: Any,
        open_log: Callable[[], IO[bytes] | None],
        end_turn: Callable[[int], Awaitable[None]] | None,
    ) -> None:
        self.scope = trial.scope("agent")
        super().__init__(trial, config, "agent", self.scope)
        item, environment = trial.work.item, self.stimulus.environment
        self.run = self.learning_secrets(self.scope.run)
        self.workspace, self.defer = trial.folder.workspace, trial.deferred.append
        self.model, self.reasoning_effort = item.model, item.run.reasoning_effort
        self.session_id = str(uuid.uuid4())
        self.mcp_servers = environment.mcp_servers if environment else EMPTY
        self.container, self.workdir = trial.container("task"), self.workspace
        self._is_first = not trial.agent_runs
        trial.agent_runs += 1
        if self.container:
            self._enter(self.container)
        self.attachments = [self.spec_dir / name for name in self.stimulus.attachments or ()]

        # The rest is the engine's.
        self.events: list[Event] = []
        self.tally, self.bounds = MetricsTally(), Bounds()
        self.cut: set[Evidence] = set()
        self.answer = ""
        """The last message that is not blank, even if there was no room for its event."""
        self.skills_loaded: Sequence[str] | None = None
        self.reported_model: str | None = None
        self.switched_to: str | None = None
        self.adopted: Trajectory | None = None
        self.prompts_sent = 0
        self.end_reason: str | None = None
        self.task: asyncio.Task[Any] | None = None
        self.stopped = trial.loop.create_future()
        searcher, ignore = trial.services.searcher, item.run.ignore_limits
        self.stopper = Stopper(
            self.stimulus, self.tally, searcher, self.stop, trial.warn, ignore_limits=ignore
        )
        self.clock = Clock(trial.loop)
        self.dialogue: Dialogue | None = None
        if self.stimulus.user:
            from trialrun.stages.execute import dialogue
            from trialrun.stages.user.answering import User

            user = User(trial, self.stimulus.user, self.events)
            self.dialogue = dialogue.Dialogue(user, self.clock, self.stop)
        self._open_log, self._end_turn = open_log, end_turn
        self._log: IO[bytes] | None = None
        self._logged = 0
        self._turn: int | None = None
        self._turn_open_at: int | None = None
        self._marks_turns = self._closed = False
        self._dollars_reported = 0.0
        self._dollars_per_token: float | None = None

    def _enter(self, container: LiveContainer) -> None:
        self.workdir, servers = Path(container.workdir), {}
        for name, server in self.mcp_servers.items():
            headers = {key: container.expand(text) for key, text in server.headers.items()}
            self._trial.services.redactor.learn({"headers": headers})
            servers[name] = server.model_copy(update={"headers": headers})
        self.mcp_servers = servers
        for left in self.shared_dir.iterdir():  # By an earlier run of the agent.
            with suppress(OSError):
                left.unlink()

    @property
    def scratch(self) -> Path:
        return super().scratch if self._is_first else self._later_scratch

    @cached_property
    def _later_scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=super().scratch))

    @property
    def shared_dir(self) -> Path:
        return self._trial.folder.scratch("shared") if self.container else self.scratch

    @cached_property
    def env(self) -> dict[str, str]:
        variables = dict(self.stimulus.environment.env) if self.stimulus.environment else {}
        if assets := self.assets_dir:
            variables = {
                k: v.replace("${EVALUATE_ASSETS}", str(assets)) for k, v in variables.items()
            }
            variables["EVALUATE_ASSETS"] = str(assets)
        return self._trial.fence | variables

    @cached_property
    def skills(self) -> list[Skill]:
        if folder := self._trial.folder.skills:
            return [read_skill(file.parent) for file in sorted(folder.glob(f"*/{SKILL_FILE}"))]
        return [_skill(source, self.workspace / source.name) for source in self._trial.work.skills]

    @cached_property
    def artifact_dir(self) -> Path:
        return self._trial.folder.scratch("agent/artifacts")

    async def prompts(self, *, record: bool = True) -> AsyncIterator[str]:
        written = self.stimulus.prompts
        for turn in itertools.count():
            if turn < len(written):
                prompt: str | None = written[turn]
            elif self.dialogue:
                prompt = await self._reply(self.dialogue, record)
            else:
                return
            if self.end_reason:
                raise asyncio.CancelledError
            if prompt is None:
                return
            self.prompts_sent = turn + 1
            if record:
                self.begin_turn(turn, len(self.events), prompt)
            yield prompt
            self.finish_turn()
            if self._end_turn:
                await self._end_turn(turn)

    async def _reply(self, dialogue: "Dialogue", live: bool) -> str | None:
        if not live:
            self.warn("the simulated user says nothing, since the executor replays a session")
            self.dialogue = None
            return None
        await self.stopper.caught_up()  # The user is not paid to answer an agent that must stop.
        return await dialogue.reply()

    async def ask_user(
        self, question: str, choices: Sequence[str] = (), *, tool: str | None = None
    ) -> str | None:
        answer = await self.dialogue.answer(question, choices, tool) if self.dialogue else None
        if answer is not None:
            self.emit(UserMessage(content=answer, simulated=True, question=question))
        return answer

    def emit(self, event: EventData | Event, *, agent_id: str | None = None) -> None:
        if isinstance(event, EventData):
            fields = {"type": event.tag, "data": event, "agentId": agent_id}
        elif isinstance(event, BaseEvent):
            fields = {**dict(event), "agent_id": agent_id or event.agent_id}
        else:
            raise TypeError(f"emit takes an event such as AssistantMessage(...), not {event!r:.60}")
        if self._closed and not self._trial.on_loop:
            raise asyncio.CancelledError  # The only way to end an abandoned thread.
        fields["timestamp"] = fields.get("timestamp") or timestamp()
        self._trial.soon(self._record, fields)

    def log(self, raw: Any) -> None:
        line = storable(json.dumps(raw, ensure_ascii=False, default=str))
        self._trial.soon(self._append_to_log, self._trial.services.redactor.text(line).encode())

    def describe(
        self,
        *,
        session_id: str | None = None,
        model: str | None = None,
        skills_loaded: Sequence[str] | None = None,
        usage_partial: bool | None = None,
        cost_usd: float | None = None,
        cut: Evidence | None = None,
        switched_to: str | None = None,
    ) -> None:
        self.session_id = session_id or self.session_id
        self.reported_model = model or self.reported_model
        if skills_loaded is not None:
            self.skills_loaded = skills_loaded
        if usage_partial is not None:
            self.tally.usage.partial = usage_partial
        if cost_usd is not None:
            self._trial.soon(self._reprice, cost_usd)
        if cut:
            self.cut |= lost_with(cut)
        if switched_to and not self.switched_to:
            self.switched_to = switched_to
            self.emit(SystemNotice(event_type="model_change", message=switched_to))
            self._trial.soon(self.stop, "model_switch")

    def adopt(self, trajectory: Trajectory) -> None:
        from trialrun.stages.execute.adopting import adopt

        if not (self._closed or self.end_reason):
            adopt(self, trajectory)

    def count(self, call: TokenUsage) -> TokenUsage:
        """Price a model call, and charge it to the run."""
        if (sane := countable(call)) is not call:
            self.warn("the agent reported an absurd usage; it is counted as at most 10^12")
            self.cut.add("metrics")
        call = self._priced(sane)
        self._dollars_reported += call.cost_usd or 0
        self._trial.spent(call)
        return call

    async def converse(self, setup: Any, hold: Callable[[Any], Awaitable[None]]) -> None:
        from trialrun.stages.execute.chats import converse

        await converse(self, self._trial.services.configurer.plugins, setup, hold)

    async def simulate(self, tool: str, arguments: Any) -> SimulatedOutput | None:
        await self.stopper.caught_up()  # A tool is about to run, and stop_when may rule it out.
        simulation, searcher = self.stimulus.simulation, self._trial.services.searcher
        return await simulated_output(simulation, tool, arguments, searcher) if simulation else None

    def stop(self, reason: str) -> None:
        if self.end_reason is None and not self._closed:
            self.end_reason = reason
            self.stopped.set_result(None)
            if self.dialogue:
                self.dialogue.close()
            if self.task:
                self.task.cancel()

    def begin_turn(self, turn: int, position: int, prompt: str) -> None:
        self._turn, self._marks_turns = turn, False
        simulated = turn >= len(self.stimulus.prompts) or None
        self._mark(UserMessage(content=prompt, simulated=simulated), position)
        if self.dialogue:
            self.dialogue.begin_turn()
        self._turn_open_at = position + 1

    def finish_turn(self) -> None:
        """An agent that marks no model round trips took at least one."""
        position, self._turn_open_at = self._turn_open_at, None
        if position is not None and not self._marks_turns:
            self._mark(TurnStart(turn_id=str(self._turn)), position)
            self._mark(TurnEnd(turn_id=str(self._turn)), len(self.events))

    def close(self) -> None:
        self._closed = True
        self.stopper.close()
        if self.dialogue:
            self.dialogue.close()
        if self._log:
            self._log.close()

    def _mark(self, data: EventData, position: int) -> None:
        # An event put in among others takes the time of the one before it, to keep time in order.
        inside = position < len(self.events)
        stamp = self.events[max(position - 1, 0)].timestamp if inside else timestamp()
        event = parse_event(
            {"type": data.tag, "data": data, "timestamp": stamp, "turn": self._turn}
        )
        self.events.insert(position, event)
        self.tally.add(data)
        self.stopper.see(event)

    def _record(self, fields: dict[str, Any]) -> None:
        if self._closed:
            return
        data = fields["data"]
        if isinstance(data, TokenUsage):
            fields["data"] = data = self.count(data)
        elif isinstance(data, TurnStart | TurnEnd):
            self._marks_turns = True
        if fields.get("turn") is None:
            fields["turn"] = self._turn
        try:
            event = parse_event(fields)
        except ValueError:  # Raising it could go unseen, in a callback or on another thread.
            self.warn(f"the executor's {fields['type']} event is not valid, and is left out")
            self.cut |= lost_with("events")
            return
        if isinstance(data, AssistantMessage) and event.agent_id is None and data.content.strip():
            self.answer = data.content
        kept = self.bounds.fit(event)
        if self.dialogue:
            self.dialogue.see(kept or event)
        if kept:
            self.events.append(kept)
        self.tally.add((kept or event).data)
        self.stopper.see(kept or event)

    def _priced(self, call: TokenUsage) -> TokenUsage:
        """An agent that is stopped gives no last total, so its own rate so far fills the gap."""
        call = priced(call, self._trial.work.prices)
        if call.cost_usd is not None or self._dollars_per_token is None:
            return call
        dollars = self._dollars_per_token * (call.input_tokens + call.output_tokens)
        return call.model_copy(update={"cost_usd": dollars})

    def _reprice(self, total: float) -> None:
        if tokens := self.tally.usage.input + self.tally.usage.output:
            self._dollars_per_token = total / tokens
        self._trial.watcher.spent(0, total - self._dollars_reported)
        self.tally.usage.dollars = self._dollars_reported = total

    def _append_to_log(self, line: bytes) -> None:
        if self._closed:
            return
        log = self._log = self._log or self._open_log()
        if log and self._logged <= _MAX_LOG_BYTES:
            self._logged += len(line)
            log.write(line + b"\n" if self._logged <= _MAX_LOG_BYTES else _LOG_CUT)


def _skill(source: Path, staged: Path) -> Skill:
    return replace(read_skill(source), path=staged)
