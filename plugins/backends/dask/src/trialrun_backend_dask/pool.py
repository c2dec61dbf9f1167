"""A run's workers, as they come and go, and which of them takes each trial."""

# mypy: allow-untyped-calls

import asyncio
import math
import os
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from distributed import Client

from trialrun.backend import BackendContext, Outcome, RemoteSession, Watcher, WorkItem
from trialrun_backend_dask.channel import WorkerChannel
from trialrun_backend_dask.cluster import connect
from trialrun_backend_dask.config import DaskConfig
from trialrun_core import TrialrunError

_LOOK_SECONDS = 1.0
_JOINING_AT_ONCE = 4
_TRIES = 3


@dataclass(eq=False)
class _Member:
    channel: WorkerChannel
    slots: float
    session: RemoteSession | None = None
    """None while it is joining."""
    busy: int = 0

    @property
    def usable(self) -> bool:
        return self.session is not None and not self.session.lost


class Pool:
    """A `Session`."""

    _client: Client

    def __init__(self, ctx: BackendContext) -> None:
        self._ctx = ctx
        self._config: DaskConfig = ctx.config
        self._stack = AsyncExitStack()
        self._members: dict[str, _Member] = {}
        self._refused: dict[str, str] = {}
        self._unreported: list[str] = []
        self._failures = Counter[str]()
        self._joins: set[asyncio.Task[None]] = set()
        self._partings: set[asyncio.Task[None]] = set()
        self._joining = asyncio.Semaphore(_JOINING_AT_ONCE)
        self._changed = asyncio.Event()
        self._last_had_worker = time.monotonic()
        self._broken: str | None = None
        self._said_waiting = False

    @property
    def capacity(self) -> int | None:
        total = sum(one.slots for one in self._members.values() if one.usable)
        return None if total == math.inf else int(total)

    async def open(self) -> None:
        """Any of the first workers that is unfit stops the run, before it has cost anything."""
        self._env, self._upload = _variables(self._config.env), self._uploads()
        self._client = await connect(self._config, self._ctx.base, self._stack)
        self._stack.push_async_callback(self._let_all_go)
        looking = asyncio.create_task(self._keep_looking())
        self._stack.callback(looking.cancel)
        while not self._refused and (self._joins or self.capacity == 0):
            await self._wait_for_change()
        for reason in self._refused.values():
            raise TrialrunError(reason)

    async def run(self, work: WorkItem, folder: Path | None, watcher: Watcher) -> Outcome:
        try:
            while not (
                free := [m for m in self._members.values() if m.usable and m.busy < m.slots]
            ):
                await self._wait_for_change()
        except TrialrunError as error:
            raise TrialrunError(f'backend "dask": {error}') from None
        while self._unreported:
            watcher.warn(f"not using {self._unreported.pop()}")
        member = min(free, key=lambda one: (one.busy / one.slots, one.busy))
        assert member.session
        member.busy += 1
        try:
            return await member.session.run(work, folder, watcher)
        finally:
            member.busy -= 1
            self._changed.set()

    async def close(self) -> None:
        await self._stack.aclose()

    def _uploads(self) -> list[Path]:
        paths = [self._ctx.base / os.path.expanduser(name) for name in self._config.upload]
        for path in paths:
            if not path.exists():
                raise TrialrunError(f"upload names {path}, which does not exist")
        return paths

    async def _wait_for_change(self) -> None:
        """Raises `TrialrunError` if no trial is going to run."""
        wait = self._config.worker_wait
        if self._broken:
            raise TrialrunError(self._broken)
        if not self._members and time.monotonic() - self._last_had_worker > wait.seconds:
            why = next(iter(self._refused.values()), "start one, or raise worker-wait")
            raise TrialrunError(f"the cluster has had no usable worker for {wait}; {why}")
        self._changed.clear()
        await self._changed.wait()

    async def _keep_looking(self) -> None:
        answered, timeout = time.monotonic(), self._config.timeout
        while time.monotonic() - answered < timeout.seconds:
            # A client that has lost its scheduler fails in more ways than one.
            with suppress(Exception):
                threads = await asyncio.wait_for(self._client.nthreads(), timeout.seconds)
                self._update(threads)
                answered = time.monotonic()
            self._changed.set()
            await asyncio.sleep(_LOOK_SECONDS)
        self._broken = f"the scheduler has not answered for {timeout}"
        for member in self._members.values():
            member.channel.abandon(self._broken)
        self._changed.set()

    def _update(self, threads: dict[str, int]) -> None:
        for address, member in list(self._members.items()):
            if member.usable:
                self._last_had_worker = time.monotonic()
            if address not in threads:
                member.channel.abandon("it left the cluster")
            if member.session and member.session.lost:
                self._part_with(self._members.pop(address))
        for address in self._refused.keys() - threads.keys():
            del self._refused[address]  # It may come back mended.
        for address in threads.keys() - self._members.keys() - self._refused.keys():
            channel = WorkerChannel(self._client, address, self._config.timeout)
            # On this machine, --workers is the only limit.
            slots = threads[address] if self._config.address else math.inf
            self._members[address] = _Member(channel, slots)
            self._joins.add(join := asyncio.create_task(self._join(address)))
            join.add_done_callback(self._joins.discard)
            join.add_done_callback(lambda _: self._changed.set())
        if not (self._members or self._said_waiting):
            wait = self._config.worker_wait
            print(f"The Dask cluster has no usable worker. Waiting up to {wait}.", file=sys.stderr)
        self._said_waiting = not self._members

    async def _join(self, address: str) -> None:
        member = self._members[address]
        try:
            async with self._joining:
                await member.channel.open()
                member.session = await self._ctx.connect(
                    member.channel, address, upload=self._upload, env=self._env
                )
            del self._failures[address]
        except Exception as error:
            del self._members[address]
            self._failures[address] += 1
            if isinstance(error, TrialrunError):
                self._refuse(address, str(error))
            elif self._failures[address] >= _TRIES:
                self._refuse(address, f"{error}; see its log")

    def _refuse(self, address: str, why: str) -> None:
        self._refused[address] = f"worker {address}: {why}"
        self._unreported.append(self._refused[address])

    def _part_with(self, member: _Member) -> None:
        if member.session:
            self._partings.add(parting := asyncio.create_task(member.session.close()))
            parting.add_done_callback(self._partings.discard)

    async def _let_all_go(self) -> None:
        for join in self._joins:
            join.cancel()
        for member in self._members.values():
            self._part_with(member)
        await asyncio.gather(*self._joins, *self._partings, return_exceptions=True)


def _variables(names: list[str]) -> dict[str, str]:
    if unset := [name.partition("=")[0] for name in names if name not in os.environ]:
        raise TrialrunError(f"env takes the name of a variable that is set; export {unset[0]}")
    return {name: os.environ[name] for name in names}
