"""What happens in a trial. An executor emits the data; the engine wraps it in an `Event`."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from trialrun_core.models import Json, JsonMap, Model

ToolKind = Literal["shell", "read", "edit", "search", "fetch", "mcp", "skill", "other"]
"""What a tool does, in terms that are the same for every agent."""
Count = Annotated[int, Field(ge=0, strict=True)]


class EventData(Model):
    """The base of what an executor passes to `ctx.emit`. Keys beyond its fields are kept."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Json] = Field(init=False)

    tag: ClassVar[str]
    """The `type` of the event that holds this data."""


class UserMessage(EventData):
    """A prompt that was sent to the agent."""

    tag = "user_message"
    content: str
    agent_mode: str | None = Field(default=None, alias="agent_mode")
    simulated: bool | None = None
    """True if the stimulus's simulated user said it."""
    question: str | None = None
    """What the agent asked through a tool. This is then the answer, and begins no turn."""


class AssistantMessage(EventData):
    """Text that the agent wrote for the user. The last one is the trial's output."""

    tag = "assistant_message"
    content: str


class Reasoning(EventData):
    """The model's thinking, where the agent shows it."""

    tag = "reasoning"
    content: str


class TurnStart(EventData):
    """A model round trip begins. One prompt may take many."""

    tag = "turn_start"
    turn_id: str = ""


class TurnEnd(EventData):
    """The model round trip that a `TurnStart` began has ended."""

    tag = "turn_end"
    turn_id: str = ""


class ToolCall(EventData):
    """The agent called a tool."""

    tag = "tool_call"
    tool_name: str
    """The agent's own name for the tool."""
    tool_call_id: str = ""
    arguments: Json = None
    kind: ToolKind | None = None
    """What the tool does, in terms that are the same for every agent."""
    turn_id: str | None = None
    simulated: bool | None = None
    launched_agent_ids: tuple[str, ...] | None = None


class ToolResult(EventData):
    """What a tool returned. `tool_call_id` pairs it with its `ToolCall`."""

    tag = "tool_result"
    tool_name: str = ""
    tool_call_id: str = ""
    success: bool = True
    result: Json = None


class ProviderCost(Model):
    """A charge in a provider's own unit."""

    provider: str
    unit: str
    amount: int | float


class TokenUsage(EventData):
    """One model call. `input_tokens` includes the cached ones."""

    tag = "token_usage"
    input_tokens: Count
    output_tokens: Count
    model: str = "unknown"
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cost: ProviderCost | None = None
    cost_usd: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """Left as None, it is filled in from the price table when the model is listed there."""


class CostUnavailable(EventData):
    """A model call whose charge could not be read, and why."""

    tag = "cost_unavailable"
    provider: str = ""
    unit: str = ""
    model: str = "unknown"
    reason: str = "malformed_usage"


class SkillActivation(EventData):
    """The agent loaded a skill."""

    tag = "skill_activation"
    name: str
    path: str = ""
    content: str | None = None
    plugin_name: str | None = None
    plugin_version: str | None = None
    allowed_tools: tuple[str, ...] | None = None


class SystemNotice(EventData):
    """Something that the agent's own runtime did, such as compacting its context."""

    tag = "system"
    event_type: str
    message: str | None = None
    observation: Json = None
    details: Json = None


class ErrorNotice(EventData):
    """An error that the agent reported. It does not end the trial."""

    tag = "error"
    message: str
    type: str | None = None
    url: str | None = None
    code: int | str | None = None


class BaseEvent(Model):
    timestamp: str | None = None
    turn: int | None = None
    """The index of the prompt, from 0."""
    agent_id: str | None = None
    """Set only on a subagent's events."""


class _UserMessageEvent(BaseEvent):
    type: Literal["user_message"]
    data: UserMessage


class _AssistantMessageEvent(BaseEvent):
    type: Literal["assistant_message"]
    data: AssistantMessage


class _ReasoningEvent(BaseEvent):
    type: Literal["reasoning"]
    data: Reasoning


class _TurnStartEvent(BaseEvent):
    type: Literal["turn_start"]
    data: TurnStart


class _TurnEndEvent(BaseEvent):
    type: Literal["turn_end"]
    data: TurnEnd


class _ToolCallEvent(BaseEvent):
    type: Literal["tool_call"]
    data: ToolCall


class _ToolResultEvent(BaseEvent):
    type: Literal["tool_result"]
    data: ToolResult


class _TokenUsageEvent(BaseEvent):
    type: Literal["token_usage"]
    data: TokenUsage


class _CostUnavailableEvent(BaseEvent):
    type: Literal["cost_unavailable"]
    data: CostUnavailable


class _SkillActivationEvent(BaseEvent):
    type: Literal["skill_activation"]
    data: SkillActivation


class _SystemEvent(BaseEvent):
    type: Literal["system"]
    data: SystemNotice


class _ErrorEvent(BaseEvent):
    type: Literal["error"]
    data: ErrorNotice


class _CustomEvent(BaseEvent):
    type: Literal["custom"]
    data: JsonMap


class UnknownEvent(BaseEvent):
    """A stored event of another type, or with data of the wrong shape. It is kept as it was."""

    if TYPE_CHECKING:  # A literal lets `event.type == ...` narrow the union.
        type: Literal["unknown"]
    else:
        type: str
    data: Json = None


_KnownEvent = Annotated[
    _UserMessageEvent
    | _AssistantMessageEvent
    | _ReasoningEvent
    | _TurnStartEvent
    | _TurnEndEvent
    | _ToolCallEvent
    | _ToolResultEvent
    | _TokenUsageEvent
    | _CostUnavailableEvent
    | _SkillActivationEvent
    | _SystemEvent
    | _ErrorEvent
    | _CustomEvent,
    Field(discriminator="type"),
]
Event = Annotated[_KnownEvent | UnknownEvent, Field(union_mode="left_to_right")]
"""One step of a trajectory. It has `type`, `data`, `timestamp`, `turn` and `agent_id`, and
testing `type` tells a type checker which class `data` has."""


class _Known(Model):
    event: _KnownEvent


def parse_event(document: Any) -> Event:
    """Read `{type, data, timestamp?, turn?, agentId?}`. Raises ValueError if it is no event."""
    return _Known(event=document).event
