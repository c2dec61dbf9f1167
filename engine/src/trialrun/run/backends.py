"""Where trials run: choosing a backend, refusing what it cannot confine, and opening it."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialrun import backend
from trialrun.backend import BackendInfo, Channel, RemoteSession, Sandbox
from trialrun.plugins import Configurer
from trialrun.process.view import View
from trialrun.project import find_project
from trialrun.redaction import Redactor
from trialrun.run.backend_args import key_of, read_config
from trialrun.spec.golden import golden_paths
from trialrun.spec.loading import LoadedSpec
from trialrun.spec.params import sidecar_of
from trialrun.trial.worker import Worker
from trialrun_core import DEFAULT_FEATURES, Feature, PluginError, TrialrunError
from trialrun_core.loader import Plugins, describe_exception, kinds

if TYPE_CHECKING:
    from trialrun.plan.model import Plan, StimulusPlan
    from trialrun.remote.kit import Packer

LOCAL = "local"


@dataclass(frozen=True)
class ChosenBackend:
    item: Any
    config: Any
    info: BackendInfo
    base: Path
    inner: "ChosenBackend | None" = None
    """The one that its workers use."""

    @property
    def needs(self) -> frozenset[Feature]:
        return self.info.needs | self.inner.needs if self.inner else self.info.needs


def choose_backend(
    plan: "Plan", plugin_base: Path, cwd: Path, *, from_project: bool = True
) -> ChosenBackend | None:
    """None is `local`. Raises `TrialrunError` if there is no such backend, or a bad argument."""
    options, project, plugins = plan.options, plan.project, plan.configurer.plugins
    default = project.config.defaults.backend if from_project else None
    if options.backend_args and not options.backend:
        raise TrialrunError("--backend-args needs --backend, to say whose arguments they are")
    for specifier in project.config.plugins.backend:
        plugins.load(kinds.BACKEND, specifier, project.root)

    name = options.backend or (default.name if default else LOCAL)
    arguments: Sequence[str] = options.backend_args
    if default and default.name == name:
        # Adding one flag must not drop the project's other restrictions.
        replaced = set(map(key_of, arguments))
        arguments = [*(one for one in default.args if key_of(one) not in replaced), *arguments]
    found_from = plugin_base if options.backend else project.root
    base = cwd if options.backend_args else project.root
    chosen = find_backend(plugins, name, arguments, found_from, base)
    if chosen and options.in_place:
        raise TrialrunError(f'--in-place cannot use backend "{name}"; pass --backend local')
    return chosen


def find_backend(
    plugins: Plugins, specifier: str, arguments: Sequence[str], found_from: Path, base: Path
) -> ChosenBackend | None:
    if specifier == LOCAL:
        if arguments:
            raise TrialrunError(f'backend "{LOCAL}" takes no arguments')
        return None
    if specifier in plugins.names(kinds.BACKEND):
        item = plugins.get(kinds.BACKEND, specifier)
    else:
        loaded = plugins.load(kinds.BACKEND, specifier, found_from)
        items = [item for one in loaded for item in one.items]
        if len(items) > 1:
            raise PluginError(
                f'"{specifier}" registers the backends {", ".join(one.name for one in items)}; '
                "list it under plugins.backend in the project file, and name one"
            )
        item = items[0]
    config = read_config(item, arguments)
    try:
        info = item.describe(config) if hasattr(item, "describe") else BackendInfo()
        if not isinstance(info, BackendInfo):
            raise TypeError(f"describe() returned {type(info).__name__}, and no BackendInfo")
    except Exception as error:
        raise _failure(item, error) from error
    inner = find_backend(plugins, info.worker_backend, info.worker_args, found_from, base)
    if inner and inner.info.remote:
        raise TrialrunError(f'backend "{item.name}": its workers cannot use "{inner.item.name}"')
    return ChosenBackend(item, config, info, base, inner)


def check_backend(
    plan: "Plan", loaded: LoadedSpec, agent: Any, stimuli: Sequence["StimulusPlan"]
) -> None:
    """Report what the backend cannot confine. `agent` is None if no executor will run."""
    running = [one.work.item.stimulus for one in stimuli if not one.skip_reason]
    if running and agent and not plan.options.backend:
        own = find_project(loaded.path.parent)
        if own.file and own.config.defaults.backend != plan.project.config.defaults.backend:
            other = plan.project.file or "the first spec's folder"
            message = f"{own.file} and {other} disagree on defaults.backend"
            loaded.site.error("backend-conflict", message, "run them apart, or pass --backend")
    chosen = plan.backend
    if chosen is None or not running:
        return
    name, code = (chosen.inner or chosen).item.name, "backend-unsupported"
    lacks = chosen.needs - set(getattr(agent, "supports", DEFAULT_FEATURES)) if agent else ()
    for feature in sorted(lacks):
        why, hint = f'lacks the feature "{feature}"', "use another executor or backend"
        if feature == "sandbox":
            why, hint = "does not say that it can be confined", _HOW_TO_DECLARE
        elif feature == "offline":
            why, hint = "needs the network to reach its model", "drop task-network=none"
        message = f'backend "{name}" cannot run executor "{agent.name}", which {why}'
        loaded.site.at("defaults", "executor").error(code, message, hint)
    if "sandbox" not in chosen.needs or plan.options.skip_grade:
        return
    for entry in (entry for stimulus in running for entry in stimulus.graders):
        try:
            grader = plan.configurer.get(kinds.GRADER, entry.type, entry.config)
        except TrialrunError:
            continue  # It has been reported.
        reads = grader.info.reads
        if (reads is None or "workspace" in reads) and "sandbox" not in getattr(
            grader.item, "supports", ()
        ):
            message = (
                f'backend "{name}" cannot run grader "{entry.type}", which may use the workspace '
                "and does not say that it can be confined"
            )
            loaded.site_of(entry).error(code, message, _HOW_TO_DECLARE)


_HOW_TO_DECLARE = 'if it starts processes only through its context, add "sandbox" to its `supports`'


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
        plan: "Plan | None" = None,
    ) -> None:
        """There is no plan on a remote worker."""
        self.config, self.base = (chosen.config, chosen.base) if chosen else (None, Path())
        self.temp_dir: Path | None = None
        self._chosen, self._configurer, self._redactor = chosen, configurer, redactor
        self._view, self._owns_process, self._plan = view, owns_process, plan
        self._packer: Packer | None = None

    def worker(self, sandbox: Callable[[], Sandbox] | None = None) -> Worker:
        worker = Worker(
            self._configurer,
            self._redactor,
            sandbox=sandbox,
            view=self._view,
            remote=self._plan is None,
            owns_process=self._owns_process,
        )
        self.temp_dir = worker.temp_dir
        return worker

    async def connect(
        self, channel: Channel, name: str, *, upload: Sequence[Path] = ()
    ) -> RemoteSession:
        from trialrun.remote.client import Remote
        from trialrun.remote.kit import Packer

        assert self._plan and self._chosen
        self._packer = self._packer or Packer(self._plan, self._chosen, self._view)
        kit, archive = await self._packer.pack([self.base / path for path in upload])
        return await Remote(channel, name, self._redactor).start(kit, archive)

    async def open(self) -> backend.Session:
        if self._chosen is None:
            return self.worker()
        item = self._chosen.item
        try:
            opened = item.open(self)
            session: backend.Session = await opened if inspect.isawaitable(opened) else opened
            if not all(hasattr(session, method) for method in ("run", "close")):
                raise TypeError(f"open() returned {type(session).__name__}; try ctx.worker()")
        except Exception as error:
            raise _failure(item, error) from error
        return session


class Session:
    """An open backend, as the runner uses it."""

    def __init__(self, opened: backend.Session, temp_dir: Path | None) -> None:
        self.run, self.close, self.temp_dir = opened.run, opened.close, temp_dir


async def open_backend(plan: "Plan", *, owns_process: bool) -> Session:
    if not hasattr(plan, "backend"):  # Until the planner chooses it.
        plan.backend = choose_backend(plan, Path.cwd(), Path.cwd())
    view = _view_of(plan) if plan.backend else View()
    ctx = Context(
        plan.backend, plan.configurer, plan.redactor, view, owns_process=owns_process, plan=plan
    )
    return Session(await ctx.open(), ctx.temp_dir)


def _view_of(plan: "Plan") -> View:
    specs = {one.loaded.path: one.loaded for one in plan.evals}
    answers = [plan.project.file]
    for path, loaded in specs.items():
        owners = [one.grading_environment for one in loaded.levels]
        names = [file.src for owner in owners if owner for file in owner.files]
        names += [name for stimulus in loaded.spec.stimuli for name in golden_paths(stimulus)]
        answers += [path, sidecar_of(path), *(path.parent / name for name in names)]
    return View(
        private=real_paths(["~", plan.project.root, *(path.parent for path in specs)]),
        records=real_paths([plan.output_root, plan.project.results_dir, plan.options.workspace]),
        answers=real_paths(answers),
    )


def real_paths(paths: Iterable[Path | str | None]) -> frozenset[Path]:
    return frozenset(Path(os.path.realpath(os.path.expanduser(path))) for path in paths if path)


def _failure(item: Any, error: Exception) -> TrialrunError:
    expected = isinstance(error, TrialrunError | OSError)
    return TrialrunError(
        f'backend "{item.name}": {error if expected else describe_exception(error)}'
    )
