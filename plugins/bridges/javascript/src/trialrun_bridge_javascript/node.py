"""One Node process, and calls to it. js/channel.mjs is the other end."""

import itertools
import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from pydantic_core import to_json

from trialrun_core import TrialrunError
from trialrun_core.bridge import PROCESS_MARK

_OLDEST = 20
_MAIN = Path(__file__).with_name("js") / "main.mjs"
# If we are killed, a Node that is stuck in a loop would never notice. This shell does.
_LIFELINE = 'read -r _; sleep 1; kill -s KILL -- "-$0"'


class NodeError(TrialrunError):
    """A call failed. The message has the JavaScript stack, if there is one."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable


class Interrupted(NodeError):
    """Node went, probably through another call's fault."""


class Call(Future[Any]):
    def __init__(self, number: int, on_turn: Callable[[], None] | None) -> None:
        super().__init__()
        self.number, self.on_turn = number, on_turn
        self.set_running_or_notify_cancel()  # So that a waiter's cancel leaves it alone.


def find_node() -> str:
    advice = f"install Node.js {_OLDEST} or later, and put it on PATH"
    if not (program := shutil.which("node")):
        raise NodeError(f"it is JavaScript, and there is no node on PATH; {advice}")
    done = subprocess.run(
        [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    said = (done.stdout or done.stderr).decode(errors="replace").strip()
    if not (found := re.match(r"v(\d+)\.", said)) or int(found[1]) < _OLDEST:
        raise NodeError(f"it is JavaScript, and {program} is {said or 'broken'}; {advice}")
    return program


class Node:
    """The channel is a pair of pipes of its own, so nothing that is printed can reach it."""

    def __init__(self, program: str) -> None:
        self.mark = uuid.uuid4().hex
        self.ending: str | None = None
        """Why it is gone."""
        self.is_last = False
        """The run is over, so a call that it leaves unanswered is not to be repeated."""
        self._calls: dict[int, Call] = {}
        self._numbers, self._lock = itertools.count(1), threading.Lock()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._cause: tuple[int | None, str] | None = None

        (its_in, our_out), (our_in, its_out) = os.pipe(), os.pipe()
        apart: dict[str, Any] = {"start_new_session": True}
        env = {**os.environ, PROCESS_MARK: f"{self.mark}/"}
        self._process = subprocess.Popen(
            [program, _MAIN, str(its_in), str(its_out)],
            stdin=subprocess.DEVNULL,
            pass_fds=(its_in, its_out),
            env=env,
            **apart,
        )
        os.close(its_in)
        os.close(its_out)
        self._lifeline = subprocess.Popen(
            ["/bin/sh", "-c", _LIFELINE, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath, PROCESS_MARK: "lifeline"},
            **apart,
        )
        self._reader = _started(self._read, open(our_in, "rb"))  # noqa: SIM115
        _started(self._write, open(our_out, "wb"))  # noqa: SIM115
        self._watcher = _started(self._watch)

    def ask(
        self,
        method: str,
        *arguments: Any,
        item: str | None = None,
        on_turn: Callable[[], None] | None = None,
    ) -> Call:
        """It never blocks. An argument that is bytes is JSON already."""
        call = Call(next(self._numbers), on_turn)
        parts = (one if isinstance(one, bytes) else encoded(one) for one in arguments)
        line = b"[%b]\n" % b",".join([encoded([call.number, method, item]), *parts])
        with self._lock:
            if self.ending:
                call.set_exception(Interrupted(self.ending))
            else:
                self._calls[call.number] = call
                self._outbox.put(line)
        return call

    def kill(self, culprit: Call | None, why: str) -> None:
        self._cause = self._cause or (culprit.number if culprit else None, why)
        self._process.kill()
        self._watcher.join()

    def close(self, seconds: float) -> None:
        """Let it finish what it was writing."""
        self.ask("leave")
        self._watcher.join(seconds)
        self.kill(None, "the run is over")

    def end_children(self, numbers: Collection[int]) -> None:
        """These processes that it started, and all that they started in turn."""
        if numbers:
            _end_marked(tuple(f"{self.mark}/{number}/" for number in numbers))

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while line := self._outbox.get():
                pipe.write(line)
                pipe.flush()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                if line.endswith(b"\n"):
                    self._receive(*_decoded(line))
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()  # It is of no use without its channel.

    def _receive(self, kind: str, number: int, value: Any) -> None:
        call = self._calls.get(number)
        if kind in ("stdout", "stderr"):
            with suppress(OSError, ValueError):
                getattr(sys, kind).write(value)
                getattr(sys, kind).flush()
        elif kind == "exit":
            self._cause = self._cause or (number, value)
        elif kind == "turn":
            if call and call.on_turn:
                call.on_turn()
        elif call := self._calls.pop(number, None):
            if kind == "result":
                call.set_result(value)
            else:
                call.set_exception(NodeError(value["text"], retryable=value["retryable"]))

    def _watch(self) -> None:
        code = self._process.wait()
        self._lifeline.kill()
        self._lifeline.communicate()
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        _end_marked((f"{self.mark}/",))
        self._reader.join(5)
        how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        culprit, why = self._cause or (None, f"Node {how}")
        with self._lock:
            self.ending, calls, self._calls = why, self._calls, {}
            self._outbox.put(b"")
        for call in calls.values():
            is_own = call.number == culprit or (not self._cause and len(calls) == 1)
            call.set_exception(NodeError(why) if is_own or self.is_last else Interrupted(why))


def encoded(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def _decoded(line: bytes) -> Any:
    try:
        return json.loads(line)
    except RecursionError:
        failure = {"text": "its result is nested too deeply", "retryable": False}
        return "error", int(line.split(b",", 2)[1]), failure


def _started(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _end_marked(marks: tuple[str, ...]) -> None:
    import psutil

    for _ in range(5):  # One may start another meanwhile.
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.environ().get(PROCESS_MARK, "").startswith(marks):
                    found += [process, *process.children(recursive=True)]
        if not found:
            return
        for process in found:
            with suppress(psutil.Error):
                process.kill()
