"""Reaching a container's files and network, through processes in it."""

import asyncio
import base64
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

from trialrun_core import CommandResult, ExecutorContext
from trialrun_executor_api.confined import LARGEST_FILE, within_limit
from trialrun_executor_api.tool import Refusal

_READ = f"""
if [ -d "$1" ]; then echo folder; exec ls -Ap -- "$1/"; fi
[ ! -e "$1" ] || [ -f "$1" ] || {{ echo "$1 is not a regular file." >&2; exit 1; }}
exec <"$1"; echo file; head -c {LARGEST_FILE + 1} | base64
"""
_WRITE = 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1"'
_CONNECT = 'exec 3<>"/dev/tcp/$0/$1" || exit; cat <&0 >&3 & cat <&3; kill $!'
_SECONDS = 60


class ContainerFiles:
    """Any that its user may use, since the whole container is the workspace."""

    def __init__(self, ctx: ExecutorContext) -> None:
        self._ctx = ctx

    async def read(self, path: str) -> bytes | list[str]:
        kind, _, rest = (await self._run(_READ, path)).stdout.partition("\n")
        return rest.splitlines() if kind == "folder" else within_limit(base64.b64decode(rest))

    async def write(self, path: str, data: bytes) -> None:
        await self._run(_WRITE, path, data)

    async def _run(self, script: str, path: str, stdin: bytes | None = None) -> CommandResult:
        argv = ["/bin/sh", "-c", script, "sh", path]
        done = await self._ctx.run(argv, stdin=stdin, timeout=_SECONDS, max_output=2 * LARGEST_FILE)
        if done.exit_code:
            raise Refusal(done.stderr.strip() or f"Cannot use {path}.")
        return done


@asynccontextmanager
async def tunnel(ctx: ExecutorContext, url: str) -> AsyncIterator[str]:
    """The path of a socket here, which leads to the URL's port as the container sees it."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    argv = ["bash", "-c", _CONNECT, parts.hostname or "", str(port)]
    tasks: set[asyncio.Task[None]] = set()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            process = await ctx.spawn(argv)
            assert process.stdin and process.stdout
            await asyncio.gather(_pass_on(reader, process.stdin), _pass_on(process.stdout, writer))
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(asyncio.create_task(carry(reader, writer)))

    with tempfile.TemporaryDirectory() as folder:
        server = await asyncio.start_unix_server(accept, path := os.path.join(folder, "socket"))
        try:
            yield path
        finally:
            server.close()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()
