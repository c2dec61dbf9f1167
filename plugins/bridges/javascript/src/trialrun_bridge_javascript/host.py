"""The Node of one run. After a crash or a hang, another takes its place."""

import asyncio
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialrun_bridge_javascript.node import Call, Interrupted, Node, NodeError, find_node

SECONDS_TO_LOAD = 120
SECONDS_TO_CLEAN_UP = 30
# Under the 3 s for which the engine waits on a plugin that it has cancelled.
_SECONDS_TO_ANSWER = 2
_SECONDS_TO_LEAVE = 3
_ATTEMPTS = 3


class Host:
    def __init__(self) -> None:
        self._program = find_node()
        self._node: Node | None = None
        self._loads: list[tuple[str, str, str]] = []
        self._starting = threading.Lock()
        self._close: Callable[[], object] = lambda: None
        self._pid = os.getpid()

    def load(self, kind: str, target: str, base: Path) -> Any:
        node, arguments = self.running(), (kind, target, str(base))
        found = wait(node, node.ask("load", *arguments), SECONDS_TO_LOAD)
        self._loads.append(arguments)
        return found

    def running(self) -> Node:
        with self._starting:
            if self._node is None or self._node.ending:
                if self._node:
                    warn(f"Node starts again: {self._node.ending}".splitlines()[0])
                self._node = self._start()
            return self._node

    async def running_soon(self) -> Node:
        node = self._node
        return node if node and not node.ending else await asyncio.to_thread(self.running)

    def persist(self, work: Callable[[Node], Any]) -> Any:
        """It is repeated if another call brings Node down meanwhile."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(Interrupted):
                return work(self.running())
        return work(self.running())

    def close(self) -> None:
        if os.getpid() == self._pid:  # A forked copy must leave it alone.
            self._close()
            self._node = None

    def _start(self) -> Node:
        node = Node(self._program)
        # Also at exit, for a command that makes no run.
        self._close = weakref.finalize(self, _shut_down, node, self._pid)
        try:
            for arguments in self._loads:
                wait(node, node.ask("load", *arguments), SECONDS_TO_LOAD)
        except NodeError as error:
            node.kill(None, str(error))
            raise NodeError(f"Node could not start again: {error}") from None
        return node


def _shut_down(node: Node, pid: int) -> None:
    if os.getpid() == pid and not node.ending:
        node.is_last = True
        try:
            wait(node, node.ask("shutdown"), SECONDS_TO_CLEAN_UP)
        except NodeError as error:
            warn(f"a JavaScript executor did not shut down: {error}")
        node.close(_SECONDS_TO_LEAVE)


def warn(message: str) -> None:
    with suppress(OSError):
        print(f"warning: {message}", file=sys.stderr)


def wait(node: Node, call: Call, seconds: float | None) -> Any:
    try:
        return call.result(seconds)
    except TimeoutError:
        abort(node, call)
        raise NodeError(f"it gave no answer in {seconds:g}s") from None


def abort(node: Node, call: Call) -> None:
    """Raise the call's signal, and end its processes. A Node that is stuck is killed."""
    try:
        node.end_children(node.ask("abort", call.number).result(_SECONDS_TO_ANSWER))
    except TimeoutError:
        node.kill(call, "a JavaScript plugin blocked Node past a time limit")
    except NodeError:
        pass  # It has gone already.


async def result_of(node: Node, call: Call) -> Any:
    waiting = asyncio.wrap_future(call)
    try:
        return await waiting
    except asyncio.CancelledError:
        await asyncio.to_thread(abort, node, call)
        raise


@dataclass(frozen=True)
class Remote:
    """An object that a plugin has registered. Its methods are those of js/roles.mjs."""

    host: Host
    about: dict[str, Any]

    def has(self, method: str) -> bool:
        return method in self.about["methods"]

    def ask(self, node: Node, method: str, *arguments: Any, **options: Any) -> Call:
        return node.ask(method, *arguments, item=self.about["key"], **options)

    def call(self, method: str, *arguments: Any, seconds: float | None = None) -> Any:
        return self.host.persist(
            lambda node: wait(node, self.ask(node, method, *arguments), seconds)
        )

    async def call_soon(self, method: str, *arguments: Any) -> Any:
        node = await self.host.running_soon()
        return await result_of(node, self.ask(node, method, *arguments))
