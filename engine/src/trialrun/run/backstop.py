"""Ending the program after a signal, even if a plugin keeps the orderly stop from running.

The janitor, whose pipe closes with us, then ends the trials' processes.
"""

import asyncio
import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence

from trialrun.base import posix

_SECONDS_TO_ANSWER = 5
_SECONDS_TO_STOP = 60
# It waits for a line, and then kills us unless we answer or exit.
_WATCHER = f"""
exec 3<&0
(
    read -r line <&3 || exit
    (sleep {_SECONDS_TO_ANSWER + 2}; kill -KILL $1) &
    while read -r line <&3 && [ "$line" != heard ]; do :; done
    kill 0
) &
"""


def exit_if_stuck(number: int, loop: asyncio.AbstractEventLoop) -> None:
    """For when a signal was heard."""
    answered = threading.Event()
    loop.call_soon_threadsafe(answered.set)

    def wait() -> None:
        if answered.wait(_SECONDS_TO_ANSWER):
            time.sleep(_SECONDS_TO_STOP)
        with contextlib.suppress(OSError):
            os.write(2, b"Stopped at once, since a plugin or a backend did not give way.\n")
        os._exit(128 + number)

    threading.Thread(target=wait, daemon=True).start()


@contextlib.contextmanager
def killed_if_deaf(numbers: Sequence[int], heard: "asyncio.Future[None]") -> Iterator[None]:
    """Python hears no signal while C code, such as `re` on a thread, holds the interpreter's lock.

    `faulthandler` writes to a pipe even then, and another process reads it.
    """
    reading, writing = os.pipe()

    def answer(_: object) -> None:
        with contextlib.suppress(OSError):
            os.write(writing, b"\nheard\n")

    with contextlib.suppress(OSError):  # The run can do without it.
        subprocess.run(
            [posix.SHELL, "-c", _WATCHER, "trialrun-backstop", str(os.getpid())],
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            check=False,
            **posix.DETACHED,
        )
    os.close(reading)
    heard.add_done_callback(answer)
    try:
        with posix.noting_signals(numbers, writing):
            yield
    finally:
        os.close(writing)
