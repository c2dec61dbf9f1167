"""Run each trial's processes in containers, through the Docker or Podman command line."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trialrun.backend import Backend, BackendContext, BackendInfo, Session, Side
from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.probe import find_account, refuse_macos_programs
from trialrun_backend_docker.sandbox import Containers, Setting, is_brought_in
from trialrun_core import Registry, TrialrunError

__all__ = ["register_backends"]

_SIDES: tuple[Side, ...] = ("task", "grading")


class Docker:
    name = "docker"
    Config = DockerConfig

    def describe(self, config: DockerConfig) -> BackendInfo:
        offline = config.task_network == "none"
        return BackendInfo(needs=frozenset({"sandbox", "offline"} if offline else {"sandbox"}))

    def reuse_inputs(self, config: DockerConfig, base: Path) -> list[str | Path]:
        images = config.task_image, config.grade_image or config.task_image
        ids = _wait_for(_ids_of(images, config.engine))
        file = config.compose_file and _existing("compose-file", base, config.compose_file)
        settings = config.model_dump_json(exclude={"engine", "task_image", "grade_image"})
        values = (os.environ.get(name, "") for name in (*config.task_env, *config.grade_env))
        return [*ids, file or "", settings, *values]

    async def open(self, ctx: BackendContext) -> Session:
        config: DockerConfig = ctx.config
        shown = [_existing("read-only", ctx.base, path) for path in config.read_only]
        refuse_macos_programs([*shown, *filter(is_brought_in, ctx.programs())])
        file = (
            _existing("compose-file", ctx.base, config.compose_file)
            if config.compose_file
            else None
        )
        task = _variables("task-env", config.task_env)
        grading = _variables("grade-env", config.grade_env)
        engine = await Engine.find(config.engine)
        setting = Setting(
            config=config,
            engine=engine,
            shown=shown,
            variables={"task": task, "grading": grading, "judge": grading},
            compose=await engine.compose() if file else (),
            compose_file=file,
        )
        kinds = [(setting.image(side), tuple(setting.options(side))) for side in _SIDES]
        for image, options in dict.fromkeys(kinds):
            await engine.need_image(image)
            setting.accounts[image] = await find_account(engine, image, options)
        return ctx.worker(lambda: Containers(setting))


async def _ids_of(images: Sequence[str], program: str | None) -> list[str]:
    engine = await Engine.find(program)
    ids = {image: await engine.need_image(image) for image in dict.fromkeys(images)}
    return [ids[image] for image in images]


def _wait_for(work: Coroutine[None, None, list[str]]) -> list[str]:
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
