"""Opening the backend that a plan has chosen."""

import asyncio
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialrun.base.calling import to_the_end
from trialrun.base.process.sandbox import Sandbox
from trialrun.base.process.view import View
from trialrun.base.redaction import Redactor
from trialrun.inputs.documents.params import sidecar_of
from trialrun.inputs.plugins import Configurer
from trialrun.inputs.spec.golden import golden_paths
from trialrun.plan.backends import failure_of
from trialrun.plan.model import ChosenBackend, Plan
from trialrun.record.reader import find_runs
from trialrun.run.signals import Interrupt
from trialrun.trial import backend
from trialrun.trial.backend import Channel, RemoteSession
from trialrun.trial.worker import Worker
from trialrun_core import SetupError, TrialrunError
from trialrun_core.loader import kinds
from trialrun_core.models import EMPTY

if TYPE_CHECKING:
    from trialrun.run.remote.packing import Packer


class OpenBackend:
    """An open backend, as the driver uses it."""

    def __init__(self, opened: backend.Session, ctx: "Context") -> None:
        self.run, self.temp_dir = opened.run, ctx.temp_dir
        self.opened, self._ctx = opened, ctx

    def capacity(self) -> int | None:
        return getattr(self.opened, "capacity", None)

    async def close(self) -> None:
        try:
            await self.opened.close()
        finally:
            self._ctx.close()


class Context:
    """A `BackendContext`."""

    def __init__(
        self,
        chosen: ChosenBackend | None,
        configurer: Configurer,
        redactor: Redactor,
        view: View,
        *,
        owns_process: bool,
        plan: Plan | None = None,
    ) -> None:
        """There is no plan on a remote worker."""
        self.config: Any = chosen.config if chosen else None
        self.base = chosen.base if chosen else Path()
        self.temp_dir: Path | None = None
        self._chosen, self._configurer, self._redactor = chosen, configurer, redactor
        self._view, self._owns_process, self._plan = view, owns_process, plan
        self._packer: Packer | None = None

    @property
    def only_containers(self) -> bool:
        plan = self._plan
        return plan is not None and all(s.work.container for e in plan.evals for s in e.stimuli)

    def programs(self) -> Sequence[Path]:
        slots = self._plan.slots if self._plan and self._plan.runs_agents else ()
        running = (one.stimulus for one in slots if one.source is None)
        specs = {id(one.work.executor): one.work.executor for one in running if not one.skip_reason}
        found = []
        for spec in specs.values():
            agent = self._configurer.get(kinds.EXECUTOR, spec.name, spec.config)
            if method := kinds.EXECUTOR.method(agent.item, "programs"):
                with suppress(SetupError):  # One that is missing is the trials' to report.
                    found += method(agent.config)
        return list(dict.fromkeys(found))

    def worker(self, sandbox: Callable[[], Sandbox] | None = None) -> Worker:
        worker = Worker(
            self._configurer,
            self._redactor,
            sandbox=sandbox,
            view=self._view,
            owns_process=self._owns_process,
        )
        self.temp_dir = worker.temp_dir
        return worker

    async def connect(
        self,
        channel: Channel,
        name: str,
        *,
        upload: Sequence[Path] = (),
        env: Mapping[str, str] = EMPTY,
    ) -> RemoteSession:
        from trialrun.run.remote.client import Remote
        from trialrun.run.remote.packing import Packer

        if not (self._plan and self._chosen and self._chosen.info.remote):
            raise TrialrunError("to use connect(), describe() must give BackendInfo(remote=True)")
        self._packer = self._packer or Packer(self._plan, self._view)
        remote = Remote(channel, name, self._configurer, self._redactor)
        try:
            await remote.start(self._packer, [self.base / path for path in upload], env)
        except BaseException:
            await to_the_end(remote.close())
            raise
        return remote

    async def open(self) -> OpenBackend:
        if self._chosen is None:
            return OpenBackend(self.worker(), self)
        item = self._chosen.item
        try:
            opened = item.open(self)
            session: backend.Session = await opened if inspect.isawaitable(opened) else opened
            if not all(hasattr(session, method) for method in ("run", "close")):
                raise TypeError(f"open() returned {type(session).__name__}; try ctx.worker()")
        except BaseException as error:
            self.close()
            if isinstance(error, Exception):
                raise failure_of(item, error) from error
            raise
        return OpenBackend(session, self)

    def close(self) -> None:
        if self._packer:
            self._packer.close()


async def open_backend(
    plan: Plan, *, owns_process: bool, interrupt: Interrupt | None = None
) -> OpenBackend:
    """A cluster may be slow to come, so an interrupt raises KeyboardInterrupt."""
    view = _view_of(plan) if plan.backend else View()
    ctx = Context(
        plan.backend, plan.configurer, plan.redactor, view, owns_process=owns_process, plan=plan
    )
    opening = asyncio.ensure_future(ctx.open())
    if interrupt and plan.backend:
        either: list[asyncio.Future[Any]] = [opening, interrupt.heard]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        opening.cancel()
        await asyncio.wait([opening])
        if opening.cancelled():
            raise KeyboardInterrupt
    return await opening


def _view_of(plan: Plan) -> View:
    specs = {one.loaded.path: one.loaded for one in plan.evals}
    answers = [plan.project.file]
    for path, loaded in specs.items():
        owners = [one.grading_environment for one in loaded.levels]
        names = [file.src for owner in owners if owner for file in owner.files]
        names += [name for stimulus in loaded.spec.stimuli for name in golden_paths(stimulus)]
        answers += [path, sidecar_of(path), *(path.parent / name for name in names)]
    for work in (stimulus.work for one in plan.evals for stimulus in one.stimuli):
        graders = plan.configurer.graders(work.item.stimulus.graders)
        answers += [work.spec_dir / name for one in graders for name in one.info.answers]
    results = plan.project.results_dirs(Path.cwd())
    reused = [run for root in plan.options.reuse for run in find_runs(root)]
    return View(
        private=real_paths(["~", plan.project.root, *(path.parent for path in specs)]),
        records=real_paths([plan.output_root, *results, plan.options.workspace, *reused]),
        answers=real_paths(answers),
    )


def real_paths(paths: Iterable[Path | str | None]) -> frozenset[Path]:
    return frozenset(Path(os.path.realpath(os.path.expanduser(path))) for path in paths if path)
