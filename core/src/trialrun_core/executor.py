"""An executor sends prompts to an agent and emits events as they happen.

Turns, diffs, timeouts, limits, metrics and redaction are the engine's. It stops an agent by
cancelling `execute` and ending the processes that were started through the context.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from trialrun_core.context import TrialContext
from trialrun_core.environment import McpServer
from trialrun_core.events import Event, EventData
from trialrun_core.simulation import SimulatedOutput
from trialrun_core.trajectory import Evidence, Trajectory

if TYPE_CHECKING:
    from trialrun_core.judge import Chat, ChatSetup

Feature = Literal[
    "turns",
    "attachments",
    "env",
    "skills",
    "reasoning-effort",
    "mcp-stdio",
    "mcp-http",
    "mcp-sse",
    "simulation",
    "mcp-simulation",
    "sandbox",  # The agent touches the machine only through the context's processes.
    "offline",  # It can work with the network off.
    "container",  # It can work where the workspace is a container. See `ExecutorContext.workdir`.
]
"""Something that a stimulus or a backend may need of an executor."""
DEFAULT_FEATURES: frozenset[Feature] = frozenset({"turns", "env", "skills"})
"""What an executor without a `supports` attribute is taken to support."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Skill:
    """A skill that the agent is to have."""

    name: str
    description: str
    path: Path
    """The staged folder that holds SKILL.md. It is in the workspace, unless that is a container."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Requirement:
    """One line of `trialrun doctor`."""

    what: str
    met: bool
    detail: str = ""
    """What was found, or how to supply it. Never a secret's value."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionLog:
    """An agent's own log of a session, translated."""

    session_id: str
    events: Sequence[Event]
    model: str | None = None
    work_dir: str | None = None
    skills_loaded: Sequence[str] = ()


class ExecutorContext(TrialContext, Protocol):
    """What `execute` is given: the prompts, the agent's settings, and ways to record events."""

    @property
    def workdir(self) -> Path:
        """The workspace as the agent sees it: `workspace`, or the container's working folder.

        With a container, `workspace` is only a place to start processes from. Each gets a copy
        of what is in `scratch` by then, at the same path, and nothing is copied back.
        """

    @property
    def shared_dir(self) -> Path:
        """For files that the agent's processes write while you read them, even in a container.

        Put them directly in it, and follow no link.
        """

    @property
    def model(self) -> str | None: ...

    @property
    def reasoning_effort(self) -> str | None: ...

    @property
    def session_id(self) -> str: ...

    @property
    def skills(self) -> Sequence[Skill]: ...

    @property
    def attachments(self) -> Sequence[Path]:
        """Files to send with the first prompt."""

    @property
    def env(self) -> Mapping[str, str]:
        """The spec's variables for the agent. Pass them on when you start it."""

    @property
    def mcp_servers(self) -> Mapping[str, McpServer]: ...

    @property
    def artifact_dir(self) -> Path:
        """Files put here are kept, and graders look here for `custom_metrics.json`."""

    def prompts(self, *, record: bool = True) -> AsyncIterator[str]:
        """Yield each prompt. Asking for the next one ends the turn.

        The engine records each as a `user_message`, and marks one model round trip if the
        executor marked none. `record=False` turns both off, for replaying a stored session.
        A stimulus's simulated user adds prompts, each in answer to the `AssistantMessage` before.
        """

    async def ask_user(
        self, question: str, choices: Sequence[str] = (), *, tool: str | None = None
    ) -> str | None:
        """The simulated user's answer to the agent's ask-the-user tool, or None if there is none.

        Offer such a tool only if `stimulus.user` is set. The engine records the answer. With
        `tool`, the tool's name, it first waits a moment for that `ToolCall` to be emitted.
        """

    def emit(self, event: EventData | Event, *, agent_id: str | None = None) -> None:
        """Record an event. `agent_id` marks a subagent's. Safe to call from any thread."""

    def log(self, raw: Any) -> None:
        """Append one JSON value to `events.jsonl`, the agent's native log."""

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
        """Record what the agent turned out to use. The last value given for each stands.

        `cost_usd` is the agent's own total so far, which replaces the prices of the calls
        before it. `cut` names evidence of which the executor dropped a part; give `events` for
        any event that it could not read, so that no absence or limit is taken as proved.
        `switched_to` names a model that took over from the one asked for. The agent is then
        stopped, and the trial is an error.
        """

    def adopt(self, trajectory: Trajectory) -> None:
        """In place of `emit`, for an agent that hands over all its turns at the end.

        Its events, output, times and `end_reason` are kept. Its metrics stand where they are above
        what the events show; tool calls and skills that have no event then count as lost events.
        Limits are checked now, and `stop_when` has no effect. Call it once, from an async method.
        """

    def defer(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        """Await this after grading, however the trial ends. An exception only warns."""

    async def converse(self, setup: "ChatSetup", hold: "Callable[[Chat], Awaitable[None]]") -> None:
        """Call `hold` with a bare model, from the provider that `setup.endpoint.type` names.

        Raises `SetupError` if there is no such provider, or if it has no bare model.
        """

    async def simulate(self, tool: str, arguments: Any) -> SimulatedOutput | None:
        """The scripted result of a call, or None if the real tool should run.

        Name a shell tool `bash`, with argument `command`, and an MCP tool `SERVER-TOOL`.
        """


class Executor(Protocol):
    """One instance serves concurrent trials. Optional members:

    - `Config`: a pydantic model of `defaults.executor.config`.
    - `supports`: a set of `Feature`, by default `DEFAULT_FEATURES`. A stimulus that needs
      more fails at planning.
    - `requirements() -> Sequence[Requirement]`, for `trialrun doctor`.
    - `read_log(source: Mapping) -> SessionLog`, for `trialrun grade`. `source` is the input
      line, whose `sessionKind` is a name of this executor.
    - `provider_name(config, model) -> str`: the provider that `ctx.converse` will need.
    - `programs(config) -> Sequence[Path]`: this machine's programs that it brings into a sandbox,
      and the folders that they need. A backend that cannot run one refuses before the first trial.
    - `reuse_inputs(config, model) -> Sequence[str | Path]`: what else decides the agent's
      behaviour, such as its version. A path counts by its content. A change prevents reuse.
    - `needs_depends_on = True`: the agent is the user's own program, so its trials are reused
      only if the spec has `depends_on`.
    - `keeps_soft_limit = True`: it stops its agent at `max_agent_duration` by itself, so the
      engine waits for it until the timeout.
    - `reports_skill_loads = False`: it cannot tell when a skill is loaded, so a stimulus that
      waits for one, such as a trigger query, fails at planning.
    - `fixed_turns = True`: it takes all its prompts at the start, so a stimulus with a simulated
      user fails at planning. Otherwise `turns` is all that one needs.
    - `reports_cost = False`: it never gives a cost, so `--max-cost` needs the model's price.
    """

    name: str

    def execute(self, ctx: ExecutorContext) -> Awaitable[str | None] | str | None:
        """Run the agent. A returned string replaces its last message as the final output."""
