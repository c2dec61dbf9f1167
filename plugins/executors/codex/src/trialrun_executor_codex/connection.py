"""The SDK's blocking client, as two coroutines."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from openai_codex import CodexConfig
from openai_codex.client import CodexClient
from openai_codex.models import Notification, UnknownNotification
from pydantic import RootModel

from trialrun_core import SetupError

T = TypeVar("T")
Document = dict[str, Any]
Ask = Callable[[Document], Coroutine[Any, Any, Document]]


class _Client(CodexClient):
    def __init__(self, config: CodexConfig, ask: Ask | None) -> None:
        super().__init__(config, approval_handler=self._answer)
        self._ask, self._loop = ask, asyncio.get_running_loop()

    def _answer(self, method: str, params: Any) -> Document:
        """The SDK calls it on its reader's thread, which must wait for the result."""
        if self._ask and method == "item/tool/requestUserInput":
            return asyncio.run_coroutine_threadsafe(self._ask(params), self._loop).result()
        return self._default_approval_handler(method, params)

    def _coerce_notification(self, method: str, params: Any) -> Notification:
        # The SDK sorts notifications by turn and drops those of turns that it did not start,
        # which subagents' are. With the turn's id out of sight, all reach `next_notification`.
        return Notification(method=method, payload=UnknownNotification(params={"all": params}))


class Connection:
    def __init__(self, client: CodexClient, threads: ThreadPoolExecutor) -> None:
        self._client = client
        self._threads = threads

    async def request(self, method: str, params: Document) -> Document:
        call = partial(self._client.request, method, params, response_model=RootModel[Document])
        return (await self.wait(call)).root

    async def notification(self) -> tuple[str, Document]:
        """The next one, from any thread, as it was sent."""
        received: Any = await self.wait(self._client.next_notification)
        return received.method, received.payload.params["all"] or {}

    async def wait(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, call)


@asynccontextmanager
async def connect(
    launcher: Path, workspace: Path, ask: Ask | None = None
) -> AsyncIterator[Connection]:
    if not hasattr(CodexClient, "_coerce_notification"):
        raise SetupError("this version of openai-codex is not supported; install 0.167")
    client = _Client(CodexConfig(codex_bin=str(launcher), cwd=str(workspace)), ask)
    # The SDK's own async client would hold a thread of the loop's small pool for a whole trial.
    threads = ThreadPoolExecutor(2, "codex")
    connection = Connection(client, threads)
    client.start()
    try:
        await connection.wait(client.initialize)
        yield connection
    finally:
        closing = threads.submit(client.close)
        threads.shutdown(wait=False)
        with suppress(OSError):  # Its input is a broken pipe once it has been killed.
            await asyncio.shield(asyncio.wrap_future(closing))
