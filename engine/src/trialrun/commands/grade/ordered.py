"""Doing a few things at once, and taking their results in order."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from trialrun.run.signals import Interrupt

T = TypeVar("T")
Job = Coroutine[Any, Any, T]


async def in_order(
    jobs: AsyncIterator[Awaitable[T]], take: Callable[[T], None], width: int
) -> None:
    """At most `width` jobs are under way or waiting to be taken, which bounds the memory."""
    room = asyncio.Semaphore(width)
    started: asyncio.Queue[Awaitable[T] | None] = asyncio.Queue()

    async def take_all() -> None:
        while task := await started.get():
            take(await task)
            room.release()

    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(take_all())
            await room.acquire()
            async for job in jobs:
                started.put_nowait(group.create_task(job) if asyncio.iscoroutine(job) else job)
                await room.acquire()
            started.put_nowait(None)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def until_interrupted(
    work: Job[None], close: Callable[[], Awaitable[None]], interrupt: Interrupt
) -> None:
    """`close` is called however it ends."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task, interrupt.heard], return_when=asyncio.FIRST_COMPLETED)
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
    finally:
        await close()
