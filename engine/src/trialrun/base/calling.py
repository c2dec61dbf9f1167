"""Calling code that may block: a plugin's sync method, or our own file work."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

GRACE_SECONDS = 3.0


async def call_plugin(method: Callable[[Any], Any], ctx: object) -> Any:
    """A sync method runs on a daemon thread, which a cancel abandons."""
    try:
        if inspect.iscoroutinefunction(method):
            return await method(ctx)
        returned = await _on_daemon_thread(method, ctx)
        return await returned if inspect.isawaitable(returned) else returned
    except SystemExit as error:  # asyncio would let it end the whole run.
        raise RuntimeError(f"the plugin called sys.exit({error.code!r})") from error


async def _on_daemon_thread(method: Callable[[Any], Any], ctx: object) -> Any:
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    returned: list[Any] = []
    raised: list[BaseException] = []

    def run() -> None:
        try:
            returned.append(method(ctx))
        except BaseException as error:
            raised.append(error)
        with contextlib.suppress(RuntimeError):  # The run may be over by now.
            loop.call_soon_threadsafe(done.set)

    threading.Thread(target=run, daemon=True).start()
    await done.wait()
    if raised:
        raise raised[0]
    return returned[0]


async def cancel_and_wait(task: "asyncio.Task[Any]") -> None:
    """Give it a moment to clean up. If it will not end, it is left behind."""
    if not task.done():
        if not task.cancelling():
            task.cancel()
        await asyncio.wait([task], timeout=GRACE_SECONDS)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())


async def to_the_end(work: Awaitable[T]) -> T:
    """Finish it even if cancelled meanwhile, and pass the cancel on afterwards."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        raise


async def blocking(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """File work on a thread. It always finishes, so that clean-up never races with it."""
    return await to_the_end(asyncio.to_thread(function, *args, **kwargs))
