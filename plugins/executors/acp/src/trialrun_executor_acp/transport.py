"""The agent's stdin and stdout. The SDK's own transport drops a damaged message without a word."""

import json
from asyncio.subprocess import Process
from typing import Any

from trialrun_core import ExecutorContext

__all__ = ["Pipes"]


class Pipes:
    def __init__(self, ctx: ExecutorContext, process: Process) -> None:
        assert process.stdin and process.stdout
        self._ctx, self._stdin, self._stdout = ctx, process.stdin, process.stdout

    async def send(self, message: dict[str, Any]) -> None:
        self._stdin.write(json.dumps(message).encode() + b"\n")
        await self._stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        while True:
            try:
                line = await self._stdout.readline()
                if not line:
                    return None
                # Anything else is a banner or a log line.
                if line.lstrip().startswith(b"{") or b'"jsonrpc"' in line:
                    return dict(json.loads(line))
            except (ValueError, TypeError):  # It is torn, or too long.
                self._ctx.describe(cut="events")
                self._ctx.describe(cut="output")
                self._ctx.warn("the agent sent a message that cannot be read, so events are lost")

    async def close(self) -> None:
        self._stdin.close()
