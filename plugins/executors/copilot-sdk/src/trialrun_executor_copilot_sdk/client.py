"""Running the Copilot CLI through its SDK, for a trial or for a judge."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, cast

from copilot import CopilotClient, CopilotSession, RuntimeConnection
from copilot.session import ProviderConfig
from copilot.session_events import SessionEvent

from trialrun_core import AgentError, ProviderSettings, SetupError, TrialrunError, outcomes
from trialrun_executor_copilot_sdk.errors import Trouble
from trialrun_executor_copilot_sdk.install import LOG_IN, find_cli, package_cache

__all__ = ["GITHUB_SERVERS", "Conversation", "blamed", "open_client", "provider_config"]

GITHUB_SERVERS = ("github-mcp-server", "githubiq")
"""Every session connects to these with the user's token, unless it names them as disabled."""

# The SDK logs a traceback for each error that it also raises.
logging.getLogger("copilot").addHandler(logging.NullHandler())


def provider_config(endpoint: ProviderSettings, model: str | None = None) -> ProviderConfig:
    version = endpoint.azure.api_version if endpoint.azure else None
    config = {
        **endpoint.model_dump(
            by_alias=False, exclude={"api_key_env", "bearer_token_env", "azure", "headers"}
        ),
        "bearer_token" if endpoint.bearer_token_env else "api_key": endpoint.credential(),
        "azure": {"api_version": version} if version else None,
        "headers": dict(endpoint.headers) or None,
    }
    if endpoint.type != "anthropic":
        config["wire_api"] = endpoint.wire_api_for(model)
    return cast(ProviderConfig, {key: value for key, value in config.items() if value is not None})


@asynccontextmanager
async def blamed(error_type: type[TrialrunError], what: str) -> AsyncIterator[None]:
    """The SDK raises plain exceptions, whose text holds the CLI's last words."""
    try:
        yield
    except TrialrunError:
        raise
    except Exception as error:
        message = f"{what}: {str(error)[-2000:] or type(error).__name__}"
        if re.search(r'Model ".*" is not available', message):
            raise outcomes.failure(message, codes=["model_not_found"]) from error
        raise error_type(message) from error


@asynccontextmanager
async def open_client(
    launcher: Callable[..., Path],
    *,
    cwd: Path,
    env: Mapping[str, str | None],
    endpoint: ProviderSettings | None,
    model: str | None,
    visible: Sequence[Path] = (),
) -> AsyncIterator[CopilotClient]:
    """Start the CLI with a context's `launcher`. Without an endpoint, it must be logged in."""
    cli = find_cli()
    if endpoint:
        # With COPILOT_OFFLINE it will not start without these, though sessions ignore them.
        env = {**env, "COPILOT_PROVIDER_BASE_URL": endpoint.base_url, "COPILOT_MODEL": model}
    needed = [path for path in (cli, package_cache() / "pkg") if path.exists()]
    program = launcher([str(cli)], env=env, visible=[*needed, *visible])
    client = CopilotClient(
        connection=RuntimeConnection.for_stdio(path=str(program)),
        working_directory=str(cwd),
        use_logged_in_user=not endpoint,
    )
    try:
        async with blamed(SetupError, f"the Copilot CLI at {cli} did not start"):
            await _start(client, cli)
            if not endpoint and not (status := await client.get_auth_status()).isAuthenticated:
                raise outcomes.BlockedError(
                    f"Copilot is not logged in ({status.statusMessage}); {LOG_IN}"
                )
        yield client
    finally:
        with suppress(Exception):  # The engine ends whatever is left.
            await client.force_stop()


async def _start(client: CopilotClient, cli: Path) -> None:
    try:
        await client.start()
    except Exception as error:
        if "Failed to extract bundled package" not in str(error):
            raise
        raise SetupError(
            f"the Copilot CLI cannot unpack itself into {package_cache()}, as in a sandbox; "
            f"run `{cli} help` once, outside any"
        ) from None


class Conversation:
    """A session's events in order, as JSON. Give `on_event` to `create_session`."""

    def __init__(self) -> None:
        self._events: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self.start: dict[str, Any] = {}
        """What `session.start` said."""

    def on_event(self, event: SessionEvent) -> None:
        document = event.to_dict()
        if document["type"] == "session.start" and not self.start:
            self.start = document["data"]
        self._events.put_nowait(document)

    def leave_turn(self) -> None:
        """Make `turn` return after the events so far, without waiting for the agent."""
        self._events.put_nowait(None)

    def unread(self) -> list[dict[str, Any]]:
        events = [self._events.get_nowait() for _ in range(self._events.qsize())]
        return [event for event in events if event]

    async def turn(
        self,
        client: CopilotClient,
        session: CopilotSession,
        prompt: str,
        files: Sequence[Path] = (),
    ) -> AsyncIterator[dict[str, Any]]:
        """Send a prompt, and yield events until the agent is idle. Raises if it failed."""
        async with blamed(AgentError, "Copilot did not take the prompt"):
            await session.send(
                prompt,
                attachments=[
                    {"type": "file", "path": str(file), "displayName": file.name} for file in files
                ],
            )
        trouble = Trouble()
        while event := await self._next(client):
            yield event
            if event.get("agentId"):
                continue
            trouble.note(event)
            if event["type"] == "session.error":
                raise trouble.failure(event["data"])
            if event["type"] == "session.idle":
                if event["data"].get("aborted"):
                    raise AgentError("Copilot aborted the turn; see the trial's events.jsonl")
                if problem := trouble.broken_stream():
                    raise problem
                return

    async def _next(self, client: CopilotClient) -> dict[str, Any] | None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    return await self._events.get()
            # The SDK does not tell a listener that the CLI has died.
            async with blamed(AgentError, "the Copilot CLI ended in mid-turn"):
                await client.ping()
