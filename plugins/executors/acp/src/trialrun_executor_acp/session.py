"""Opening a session, and what is sent in it."""

import base64
import mimetypes
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION
from acp.core import ClientSideConnection
from acp.schema import (
    ClientCapabilities,
    EmbeddedResourceContentBlock,
    ImageContentBlock,
    Implementation,
    InitializeResponse,
    PromptCapabilities,
    ResourceContentBlock,
    SessionConfigOptionSelect,
    TextResourceContents,
)

from trialrun_core import ExecutorContext, SetupError
from trialrun_executor_acp.launch import MODEL_MARK

__all__ = ["attachment", "configure", "greet"]

# No files or terminals: the agent uses its own, where a sandbox confines them.
_ABILITIES: dict[str, Any] = {"subagents": {}, "session": {"notices": {}, "compaction": {}}}


async def greet(ctx: ExecutorContext, agent: ClientSideConnection) -> InitializeResponse:
    forms: dict[str, Any] = {"elicitation": {"form": {}}} if ctx.stimulus.user else {}
    hello = await agent.initialize(
        protocol_version=PROTOCOL_VERSION,
        client_capabilities=ClientCapabilities.model_validate(_ABILITIES | forms),
        client_info=Implementation(name="trialrun", version="1"),
    )
    if hello.protocol_version != PROTOCOL_VERSION:
        raise SetupError(
            f"the agent speaks ACP version {hello.protocol_version}, not {PROTOCOL_VERSION}"
        )
    if method := ctx.config.auth_method:
        offered = [offer.id for offer in hello.auth_methods or ()]
        if method not in offered:
            raise SetupError(f'config.auth_method is "{method}", but the agent offers {offered}')
        await agent.authenticate(method_id=method)
    return hello


async def configure(
    ctx: ExecutorContext, agent: ClientSideConnection, session_id: str, options: list[Any]
) -> str | None:
    """Select the model, then the effort, whose choices depend on it. Return the agent's name
    for the model, if it offers a choice."""
    by_flag = any(MODEL_MARK in word for word in ctx.config.command)
    for category, what, wanted in (
        ("model", "model", None if by_flag else ctx.model),
        ("thought_level", "reasoning effort", ctx.reasoning_effort),
    ):
        if wanted is None:
            continue
        option = _option(options, category)
        if option is None:
            raise SetupError(
                f"this agent does not offer a choice of {what} over ACP; leave it unset, or give "
                f"it as a flag in config.command, where {MODEL_MARK} stands for the model"
            )
        value = _choice(option, what, wanted)
        if value != option.current_value:
            changed = await agent.set_config_option(option.id, session_id, value)
            options = changed.config_options
    option = _option(options, "model")
    return option.current_value if option else None


def _option(options: list[Any], category: str) -> SessionConfigOptionSelect | None:
    selects = (option for option in options if isinstance(option, SessionConfigOptionSelect))
    return next((option for option in selects if option.category == category), None)


def _choice(option: SessionConfigOptionSelect, what: str, wanted: str) -> str:
    entries: list[Any] = option.options
    values: list[str] = [c.value for entry in entries for c in getattr(entry, "options", [entry])]
    # So that a model has one name for all executors, its provider may be left out.
    found = [wanted] if wanted in values else [v for v in values if v.endswith(f"/{wanted}")]
    if len(found) != 1:
        listed = ", ".join((found or values)[:30])
        raise SetupError(f'the agent has no one {what} named "{wanted}"; choose from: {listed}')
    return found[0]


def attachment(path: Path, accepted: PromptCapabilities) -> Any:
    """The file itself if the agent takes its kind, else a link, which every agent must take."""
    mime_type, uri = mimetypes.guess_type(path)[0], path.as_uri()
    if accepted.image and mime_type in ("image/png", "image/jpeg", "image/gif", "image/webp"):
        data = base64.b64encode(path.read_bytes()).decode()
        return ImageContentBlock(data=data, mime_type=mime_type, uri=uri)
    if accepted.embedded_context:
        with suppress(UnicodeDecodeError):
            text = TextResourceContents(uri=uri, text=path.read_text("utf-8-sig"))
            return EmbeddedResourceContentBlock(resource=text)
    return ResourceContentBlock(name=path.name, uri=uri, mime_type=mime_type)
