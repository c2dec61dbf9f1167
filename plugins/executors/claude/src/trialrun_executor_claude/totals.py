"""Ask Claude Code what it has spent, without waiting for the end of the prompt.

A trial that a limit stops never gets that far, and the price table may lack a new model.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import claude_agent_sdk as sdk

_WAIT_SECONDS = 10


class Totals:
    def __init__(self, client: sdk.ClaudeSDKClient) -> None:
        self._client: Any = client
        self._answers = True

    async def by_model(self) -> dict[str, Any]:
        """As a result's `model_usage`. Empty if this Claude Code does not tell."""
        if self._answers:
            # The CLI has this request, and the Python SDK has no method for it.
            request = {"subtype": "get_usage", "skip_behaviors": True}
            try:
                answer = await self._client._query._send_control_request(request, _WAIT_SECONDS)
                return dict(answer["session"]["model_usage"])
            except Exception:  # The SDK raises nothing narrower.
                self._answers = False
        return {}


@asynccontextmanager
async def read_ahead(client: sdk.ClaudeSDKClient) -> AsyncIterator[AsyncIterator[sdk.Message]]:
    """One prompt's messages. Were they left in the SDK, they could hold up an answer above."""
    queue: asyncio.Queue[sdk.Message | None] = asyncio.Queue()

    async def fill() -> None:
        try:
            async for message in client.receive_response():
                queue.put_nowait(message)
        finally:
            queue.put_nowait(None)

    async def messages() -> AsyncIterator[sdk.Message]:
        while message := await queue.get():
            yield message
        await reader

    reader = asyncio.create_task(fill())
    try:
        yield messages()
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)
