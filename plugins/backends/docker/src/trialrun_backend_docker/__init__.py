"""Run each trial's processes in containers, through the Docker or Podman command line."""

import asyncio
import os
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from trialrun.backend import Backend, BackendContext, BackendInfo, Session, Side
from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.container import is_brought_in
from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.live_sandbox import LiveSandbox
from trialrun_backend_docker.probe import refuse_macos_programs
from trialrun_backend_docker.setting import Setting
from trialrun_backend_docker.stacks import HostVariables, Stacks, Wanted
from trialrun_core import Registry, SetupError, Stimulus, TrialrunError

__all__ = ["register_backends"]

_SIDES: tuple[Side, ...] = ("task", "grading")
_T = TypeVar("_T")
# With no daemon, a container's processes descend from the trial's, and are ended with the agent.
_NOT_ON_PODMAN = "needs Docker, and the engine is Podman; pass --backend-args engine=docker"


class Docker:
    name = "docker"
    Config = DockerConfig
    _found: tuple[DockerConfig, Engine] | None = None

    def describe(self, config: DockerConfig) -> BackendInfo:
        offline = config.task_network == "none"
        return BackendInfo(needs=frozenset({"sandbox", "offline"} if offline else {"sandbox"}))

    def reuse_inputs(self, config: DockerConfig, base: Path) -> list[str | Path]:
        images = config.task_image, config.grade_image or config.task_image
        ids = _wait_for(_ids_of(images, config.engine))
        file = config.compose_file and _existing("compose-file", base, config.compose_file)
        return [*ids, file or "", *_settings(config)]

    def check_containers(
        self,
        config: DockerConfig,
        stimulus: Stimulus,
        base: Path,
        references: Mapping[Side, Sequence[str]],
    ) -> list[str]:
        engine = self._known_engine(config) or _wait_for(self._engine(config))
        if engine.is_podman:
            return [f"a container as the workspace {_NOT_ON_PODMAN}"]
        stacks = Stacks(config, engine)
        problems = [why for one in _wanted(stimulus, base) for why in stacks.refusals(one)]
        if config.compose_file:
            problems.append("compose-file cannot serve a stimulus that has a container; drop it")
        for side, texts in references.items():
            for text in texts:
                try:
                    HostVariables(config, side).expand(text)
                except SetupError as error:
                    problems.append(str(error))
        return list(dict.fromkeys(problems))

    def container_inputs(self, config: DockerConfig, stimulus: Stimulus, base: Path) -> list[str]:
        async def ask() -> list[str]:
            stacks = Stacks(config, await self._engine(config))
            wanted = _wanted(stimulus, base)
            return [text for one in wanted for text in await stacks.reuse_inputs(one)]

        return [*_wait_for(ask()), *_settings(config)]

    def _known_engine(self, config: DockerConfig) -> Engine | None:
        return self._found[1] if self._found and self._found[0] is config else None

    async def _engine(self, config: DockerConfig) -> Engine:
        """A run asks once, however many stimuli it plans."""
        engine = self._known_engine(config) or await Engine.find(config.engine)
        self._found = config, engine
        return engine

    async def open(self, ctx: BackendContext) -> Session:
        config: DockerConfig = ctx.config
        shown = [_existing("read-only", ctx.base, path) for path in config.read_only]
        programs = [*filter(is_brought_in, ctx.programs())]
        refuse_macos_programs([*shown, *programs])
        file = (
            _existing("compose-file", ctx.base, config.compose_file)
            if config.compose_file
            else None
        )
        task = _variables("task-env", config.task_env)
        grading = _variables("grade-env", config.grade_env)
        engine = await self._engine(config)
        if engine.is_podman and config.live_grading:
            raise TrialrunError(f"live-grading {_NOT_ON_PODMAN}")
        setting = Setting(
            config=config,
            engine=engine,
            stacks=Stacks(config, engine),
            shown=shown,
            programs=programs,
            variables={"task": task, "grading": grading, "judge": grading},
            compose=await engine.compose() if file else (),
            compose_file=file,
        )
        kinds = {(setting.image(side), tuple(setting.options(side))): side for side in _SIDES}
        for side in () if ctx.only_containers else kinds.values():
            await setting.probe(side)
        return ctx.worker(lambda: LiveSandbox(setting))


def _wanted(stimulus: Stimulus, base: Path) -> list[Wanted]:
    own, *grading = stimulus.containers
    return [Wanted(own, base, "task"), *(Wanted(one, base, "grading") for one in grading)]


def _settings(config: DockerConfig) -> list[str]:
    settings = config.model_dump_json(exclude={"engine", "task_image", "grade_image"})
    return [settings, *(os.environ.get(name, "") for name in (*config.task_env, *config.grade_env))]


async def _ids_of(images: Sequence[str], program: str | None) -> list[str]:
    engine = await Engine.find(program)
    ids = {image: await engine.need_image(image) for image in dict.fromkeys(images)}
    return [ids[image] for image in images]


def _wait_for(work: Coroutine[None, None, _T]) -> _T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # As in a notebook.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)  # On this thread, Ctrl+C ends a pull.


def _existing(key: str, base: Path, name: str) -> Path:
    path = base / os.path.expanduser(name)
    if not path.exists():
        raise TrialrunError(f"{key} names {path}, which does not exist")
    return path


def _variables(key: str, names: list[str]) -> dict[str, str]:
    if unset := [name.partition("=")[0] for name in names if name not in os.environ]:
        raise TrialrunError(f"{key} takes the name of a variable that is set; export {unset[0]}")
    return {name: os.environ[name] for name in names}


def register_backends(registry: Registry[Backend]) -> None:
    registry.register(Docker())
