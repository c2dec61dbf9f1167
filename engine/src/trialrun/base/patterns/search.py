"""A search that is sure to be quick runs here. Any other goes to a process that can be ended."""

import asyncio
import json
import re
import sys
import time
from functools import lru_cache
from subprocess import DEVNULL, PIPE

from trialrun.base import posix
from trialrun.base.patterns import matching
from trialrun.base.text import shorten, storable
from trialrun_core import GraderError, Match, Pattern

CPU_SECONDS = 3.0
_TURN_SECONDS = 0.02
_QUICK_STEPS = 5_000_000
_LITERALS = re.compile(r"\\[^1-9k]|\[(?:\\.|[^\]\\])*\]|\((?:\?(?:[:=!]|<[=!]|<\w+>))?", re.S)


@lru_cache(maxsize=1024)
def _analyse(text: str) -> tuple[str, str, int]:
    """The source, the flags, and the longest text on which backtracking stays quick."""
    try:
        pattern = Pattern(text)
    except ValueError as error:
        raise GraderError(str(error)) from None
    shape = _LITERALS.sub("x", pattern.source)
    if re.search(r"\)[*+{]|\\", shape):  # A repeated group or a backreference has no such bound.
        return pattern.source, pattern.flags, -1
    repeats = len(re.findall(r"[*+{]", shape))
    choices = 2 ** min(shape.count("?") + shape.count("|"), 64)
    # Each start position, and each repeat's length, multiplies the paths to try.
    longest = (_QUICK_STEPS / (choices * (len(shape) + 1))) ** (1 / (repeats + 1))
    return pattern.source, pattern.flags, int(longest) - 1


def _as_match(found: matching.Found | None) -> Match | None:
    return Match(found[0], tuple(found[1])) if found else None


class Searcher:
    def __init__(self) -> None:
        self._idle: list[asyncio.subprocess.Process] = []
        self._killed: list[asyncio.subprocess.Process] = []
        self._slots = asyncio.Semaphore(4)
        self._turn_ends = 0.0

    @staticmethod
    def is_quick(pattern: str, text: str) -> bool:
        return len(text) <= _analyse(pattern)[2]

    @staticmethod
    def search_now(pattern: str, text: str) -> Match | None:
        """Only for what `is_quick`."""
        source, flags, _ = _analyse(pattern)
        return _as_match(matching.find(source, flags, storable(text)))

    async def search(self, pattern: str, text: str) -> Match | None:
        source, flags, longest = _analyse(pattern)
        if len(text) <= longest:
            if time.monotonic() > self._turn_ends:  # Many quick ones must not keep timers waiting.
                await asyncio.sleep(0)
                self._turn_ends = time.monotonic() + _TURN_SECONDS
            return _as_match(matching.find(source, flags, storable(text)))
        async with self._slots:
            server = self._idle.pop() if self._idle else await self._start()
            assert server.stdin and server.stdout
            line = b""
            try:
                server.stdin.write(json.dumps([source, flags, storable(text)]).encode() + b"\n")
                line = await server.stdout.readline()
            finally:
                if line:
                    self._idle.append(server)
                elif not server.stdout.at_eof():
                    server.kill()
                    self._killed.append(server)
        if line:
            return _as_match(json.loads(line))
        slow = await server.wait() == posix.OUT_OF_CPU
        what = f"ran for over {CPU_SECONDS:g}s" if slow else "crashed the matcher"
        raise GraderError(
            f"/{shorten(pattern, 80)}/ {what} on {len(text):,} characters; "
            "simplify it, and avoid nested repeats such as (a+)+"
        )

    async def close(self) -> None:
        while self._killed:
            await self._killed.pop().wait()
        while self._idle:
            server = self._idle.pop()
            assert server.stdin
            server.stdin.close()
            await server.wait()

    async def _start(self) -> asyncio.subprocess.Process:
        starting = asyncio.create_subprocess_exec(
            *(sys.executable, "-P", matching.__file__, str(CPU_SECONDS)),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            limit=1 << 30,
            **posix.DETACHED,
        )
        return await posix.start_tagged(starting, posix.HELPER)
