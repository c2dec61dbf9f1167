"""Asking a model for a verdict, and the providers that carry the question.

A grader passes a `JudgeRequest` to `ctx.judge`. The engine redacts it, serves its evidence,
checks the answer, reminds and retries. A `Provider` only moves messages.
"""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from trialrun_core.context import EnvChanges
from trialrun_core.environment import ProviderSettings
from trialrun_core.errors import TrialrunError
from trialrun_core.events import ErrorNotice, TokenUsage
from trialrun_core.outcomes import failure, same_model
from trialrun_core.trajectory import Usage
from trialrun_core.waits import number

__all__ = [
    "AnswerFormat",
    "Chat",
    "ChatSetup",
    "EvidenceUsage",
    "JudgeAnswer",
    "JudgeRequest",
    "JudgeTool",
    "Media",
    "ModelCall",
    "ModelReply",
    "Provider",
    "ProviderContext",
    "ToolOutput",
    "ToolSpec",
]

AnswerFormat = Literal["tool", "json_schema"]
"""How a judge gives its answer: by calling a tool, or as JSON that fits a schema."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolSpec:
    """A tool, as it is described to a model."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON Schema."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeTool(ToolSpec):
    """A tool that a judge may call before it answers."""

    call: Callable[[Mapping[str, Any]], Awaitable[str]]
    """Given arguments that fit `parameters`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeRequest:
    """A question for a judge, as `ctx.judge` takes it."""

    prompt: str
    answer_schema: Mapping[str, Any]
    """The JSON Schema of the answer, which is an object."""
    evidence: Mapping[str, str] = field(default_factory=dict)
    """Documents by name. Put all that the agent wrote here: it is marked
    as data, and what does not fit in the prompt is served by the tools `view` and `search`."""
    system: str = ""
    check: Callable[[Mapping[str, Any]], str | None] | None = None
    """Says what is wrong with an answer that fits the schema. The judge is then asked again."""
    answer_format: AnswerFormat = "tool"
    """`json_schema` is for endpoints without tool calls. All evidence must then fit."""
    answer_tool: str = "submit_grade"
    tools: Sequence[JudgeTool] = ()
    model: str | None = None
    """None means the eval's judge model, with the eval's effort unless one is given here."""
    reasoning_effort: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class EvidenceUsage:
    """How much the judge read through its tools."""

    shown_whole: bool = True
    """All evidence was in the prompt, so there was nothing left to read."""
    tool_calls: int = 0
    chars: int = 0
    budget_exhausted: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeAnswer:
    """A judge's valid answer, and what it cost."""

    value: Mapping[str, Any]
    """It fits the schema and passed the check."""
    model: str
    usage: Usage
    reasoning_effort: str | None = None
    reminders: int = 0
    evidence_usage: EvidenceUsage = EvidenceUsage()


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatSetup:
    """What stays the same through a conversation with a model."""

    endpoint: ProviderSettings | None
    """None, when no provider block was given, means the provider's own service and login."""
    model: str
    reasoning_effort: str | None = None
    system: str = ""
    tools: Sequence[ToolSpec] = ()
    output_schema: Mapping[str, Any] | None = None
    """If set there are no tools, and the reply's text must be JSON of this schema."""

    @property
    def model_id(self) -> str:
        """The name to record and price the model under."""
        return (self.endpoint and self.endpoint.model_id) or self.model

    @property
    def wire_model(self) -> str:
        """The name to send."""
        return (self.endpoint and self.endpoint.wire_model) or self.model_id

    def mask(self, text: str) -> str:
        """Hide the endpoint's key and header values, which an error may quote."""
        if endpoint := self.endpoint:
            names = (endpoint.api_key_env, endpoint.bearer_token_env)
            values = [os.environ.get(name, "") for name in names if name]
            values += endpoint.headers.values()
            # The last word alone is the token of "Bearer TOKEN".
            forms = {form for value in values for form in (value.strip(), *value.split()[-1:])}
            for secret in sorted(forms, key=len, reverse=True):
                text = text.replace(secret, "***") if len(secret) >= 4 else text
        return text

    def is_model(self, name: str | None) -> bool | None:
        """Whether a reply under this name is from the model asked for. None if names can't tell."""
        found = {same_model(own, name or own) for own in (self.model_id, self.wire_model)}
        return True if True in found else False if False in found else None

    def error(
        self,
        status: int | None,
        message: str,
        headers: Mapping[str, str] | None = None,
        *,
        details: object = None,
    ) -> TrialrunError:
        """The error to raise for an HTTP status, or with None for a failed connection.

        `details` is the service's error object, which may also come in an HTTP 200.
        """
        given = details if isinstance(details, dict) else {"message": details}
        inner = [given.get(key) for key in ("details", "innererror", "metadata")]
        parts = [part for part in (given, *inner) if isinstance(part, dict)]
        codes = [part.get(key) for part in parts for key in ("code", "type", "error_code")]
        where = self.endpoint.base_url.partition("?")[0] if self.endpoint else "the model"
        what = f"answered HTTP {status}" if status else "could not be reached"
        if status is None:
            codes.append("connection_failed")
        elif status == 200 and details is not None:
            what = "ended its reply in an error"
            # A gateway gives the status that it got as the code.
            status = next((int(c) for c in map(str, codes) if re.fullmatch(r"[45]\d\d", c)), status)
        said = " ".join(self.mask(str(given.get("message") or message)).split())[:600]
        return failure(
            f"{where} {what}: {said}",
            status=status,
            codes=codes,
            headers=headers,
            resets_at=number(given.get("resets_at")),
            login_hint="check the key that the provider block names",
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Media:
    """An image or a PDF for a model to see."""

    name: str
    media_type: str
    base64: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelCall:
    """A tool call that a model asked for."""

    id: str
    name: str
    arguments: Any
    """The parsed JSON, or the model's text if that is not JSON."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelReply:
    """One reply of a model."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[ModelCall] = ()
    usage: TokenUsage | None = None
    """None if the endpoint reported none."""
    cut: bool = False
    """It ended at the output limit."""
    ending: ErrorNotice | None = None
    """How it ended, if badly: see `trialrun_core.outcomes.ending`."""
    model: str | None = None
    """The name that it came under."""


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """What a model is told of a tool call."""

    text: str
    is_error: bool = False


class Chat(Protocol):
    """A conversation with a bare model, which runs no tools itself."""

    def add_user(self, text: str, media: Sequence[Media] = ()) -> None: ...

    def add_result(self, call: ModelCall, output: ToolOutput) -> None: ...

    async def complete(self) -> ModelReply:
        """Make one model call, and keep the reply in the conversation.

        Raises `TransientError` or another `TrialrunError`, and then keeps nothing.
        """


class ProviderContext(Protocol):
    """A bare model needs only `setup` and `converse`. The rest is for a service that runs its
    own loop of model and tool calls."""

    @property
    def setup(self) -> ChatSetup:
        """Its tools include the one that takes the answer."""

    async def converse(self, chat: Chat) -> None:
        """Hold the whole conversation, retrying each model call that fails in passing."""

    def prompts(self) -> AsyncIterator[str]:
        """Yield the question, then reminders until there is a valid answer.

        Ask for the next when the model has ended its turn. Raises `GraderError` on giving up.
        """

    async def call(self, tool: str, arguments: Any) -> ToolOutput:
        """Run one of `setup.tools` for the model. A bad call gives an error output."""

    def reply(self, text: str, ending: ErrorNotice | None = None) -> None:
        """Report the text that ended a turn, which may hold the answer, and a bad ending."""

    @property
    def finished(self) -> bool:
        """There is a valid answer, or no more hope of one. End the turn: more calls are waste."""

    def record(self, usage: TokenUsage) -> None:
        """Report one model call, as soon as it is known."""

    @property
    def scratch(self) -> Path:
        """A private folder, which goes when the trial ends."""

    def launcher(
        self, argv: Sequence[str], *, env: EnvChanges | None = None, visible: Sequence[Path] = ()
    ) -> Path:
        """An executable that runs `argv` plus its own arguments, for an SDK to start."""


class Provider(Protocol):
    """Chosen by the provider block's `type`. One instance serves concurrent trials.

    Optional: `requirements() -> Sequence[Requirement]`, which `trialrun doctor` shows. Without
    a provider block, one that is not met also stops a run at planning. Also optional:
    `reports_cost = False` if it never gives a cost, so that `--max-cost` needs the model's price.
    """

    name: str

    def ask(self, ctx: ProviderContext) -> Awaitable[None]:
        """Carry the conversation. After a `TransientError` it is called again, afresh.

        One that calls `ctx.converse` serves the `api` agent as well as judges.
        """
