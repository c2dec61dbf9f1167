"""Stand-ins that pass calls on to a plugin, and note what the engine would forgive or hide."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Awaitable, Iterator
from typing import Any, NoReturn

from trialrun.base.calling import GRACE_SECONDS, call_plugin, cancel_and_wait
from trialrun_core import Evidence, GraderError, GraderInfo, GraderResult, TrialrunError
from trialrun_core.loader import describe_exception, kinds


class _Proxy:
    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)


class _WithoutJudge(_Proxy):
    asked = False

    async def judge(self, _request: object) -> NoReturn:
        self.asked = True
        raise GraderError("a contract check asks no model")


class GraderSpy(_Proxy):
    about = ""
    asked = False
    """Whether it has wanted a judge."""

    def __init__(self, grader: Any, breaches: list[str]) -> None:
        super().__init__(grader)
        self._breaches, self._info = breaches, GraderInfo()

    def describe(self, config: Any) -> Any:
        if hasattr(self._target, "describe"):
            self._info = self._target.describe(config)
        is_info = isinstance(self._info, GraderInfo)
        # With judge calls, planning would look for a key.
        return dataclasses.replace(self._info, judge_calls=0) if is_info else self._info

    async def grade(self, ctx: Any) -> Any:
        watched = _WithoutJudge(ctx)
        try:
            result = await call_plugin(self._target.grade, watched)
        except TrialrunError:
            raise
        except Exception as error:
            self._breaches.append(f"on {self.about}, it raised {describe_exception(error)}")
            raise
        finally:
            self.asked |= watched.asked
            read: set[Evidence] = ctx.read | ({"judge"} if watched.asked else set())
            declared = self._info.reads
            if declared and "workspace" in declared:  # The engine then keeps the diff too.
                read -= {"diff"}
            if declared is not None and (more := sorted(read - declared)):
                self._breaches.append(f"it reads {more}, which describe() leaves out of `reads`")
        if not isinstance(result, GraderResult):
            self._breaches.append(f"it returned {type(result).__name__}; return a GraderResult")
        return result


class ExecutorSpy(_Proxy):
    """Cancels the agent the first time that it waits."""

    def __init__(self, executor: Any, breaches: list[str]) -> None:
        super().__init__(executor)
        self._breaches = breaches

    async def execute(self, ctx: Any) -> None:
        task = asyncio.create_task(self._target.execute(ctx))
        await asyncio.sleep(0)
        await cancel_and_wait(task)
        if not task.done():
            self._breaches.append(
                f"it ran on for {GRACE_SECONDS:g}s after a cancel; let CancelledError through"
            )
            task.cancel()


class ReporterSpy(_Proxy):
    finished = False

    def __init__(self, reporter: Any, breaches: list[str], about: str) -> None:
        super().__init__(reporter)
        self._breaches, self._about = breaches, about

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        if found is None or name not in {**kinds.REPORTER.required, **kinds.REPORTER.optional}:
            return found

        async def awaited(returned: Awaitable[None]) -> None:
            with self._noting(name):
                await returned

        @functools.wraps(found)
        def call(*arguments: Any) -> Awaitable[None] | None:
            with self._noting(name):
                returned = found(*arguments)
                if inspect.isawaitable(returned):
                    return awaited(returned)
            return None

        return call

    @contextlib.contextmanager
    def _noting(self, method: str) -> Iterator[None]:
        self.finished = False
        try:
            yield
        except (Exception, SystemExit) as error:
            self._breaches.append(f"{self._about}{method} raised {describe_exception(error)}")
        self.finished = method in ("on_run_complete", "on_run_abort")
