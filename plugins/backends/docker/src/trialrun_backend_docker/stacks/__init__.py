"""Turning a spec's `Container`, which may be a stranger's, into running containers."""

import asyncio
from dataclasses import replace
from pathlib import Path

from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.stacks.files import digest
from trialrun_backend_docker.stacks.images import Images
from trialrun_backend_docker.stacks.layout import LayoutReader
from trialrun_backend_docker.stacks.model import Layout, Volume, Wanted
from trialrun_backend_docker.stacks.resources import Quotas, gpu_options
from trialrun_backend_docker.stacks.stack import Main, Stack
from trialrun_backend_docker.stacks.variables import HostVariables
from trialrun_core import SetupError

__all__ = ["HostVariables", "Main", "Stack", "Stacks", "Wanted"]


class Stacks:
    """What the trials of a run share."""

    def __init__(self, config: DockerConfig, engine: Engine) -> None:
        self._config, self._engine, self._images = config, engine, Images(engine)
        self._quotas = Quotas()
        self._read: dict[tuple[object, ...], tuple[Layout, list[str]]] = {}

    def refusals(self, wanted: Wanted) -> list[str]:
        return self._layout(wanted)[1]

    def new(self, wanted: Wanted) -> Stack:
        layout, problems = self._layout(wanted)
        if problems:
            raise SetupError("\n".join(problems))
        host = HostVariables(self._config, wanted.side)
        return Stack(layout, self._engine, self._images, self._quotas, host)

    async def reuse_inputs(self, wanted: Wanted) -> list[str]:
        """They hold no path of the task's folder, which may be moved."""
        layout, problems = self._layout(wanted)
        if problems:
            return problems
        host, inputs = HostVariables(self._config, wanted.side), []
        for service in layout.services.values():
            try:
                inputs.append(await self._images.identify(service.source, host))
                volumes = [await _by_content(one) for one in service.volumes]
            except OSError as error:
                return [str(error)]  # Its trials will fail in the same way.
            inputs.append(repr(replace(service, build=None, volumes=volumes)))
        return [*inputs, repr((layout.networks, layout.volumes))]

    def _layout(self, wanted: Wanted) -> tuple[Layout, list[str]]:
        key = wanted.container.to_json(), wanted.folder, wanted.side, wanted.answers
        if key not in self._read:
            reader = LayoutReader(wanted, self._config)
            layout, checker = reader.read(), reader.checker
            for service in layout.services.values():
                with checker.at(f'the container "{service.name}"'):
                    gpu_options(service.gpus, layout.container.gpu_types, self._engine)
            self._read[key] = layout, list(dict.fromkeys(checker.problems))
        return self._read[key]


async def _by_content(volume: Volume) -> Volume:
    if volume.kind != "own":
        return volume
    return replace(volume, source=await asyncio.to_thread(digest, Path(volume.source)))
