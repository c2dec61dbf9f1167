"""Grading in the task's own container, where the agent's servers are still up.

That is so for a stimulus that has a container, and with `live-grading` for any other.
"""

import asyncio
import os
from collections.abc import Mapping, Sequence

from trialrun.backend import ContainerRequest, Launch, Side
from trialrun_backend_docker.commands import Exec, end
from trialrun_backend_docker.sandbox import Containers
from trialrun_backend_docker.setting import Setting
from trialrun_backend_docker.workspace import Workspace
from trialrun_core import CommandResult, LiveContainer, SetupError

_IN_PWD = 'export TRIALRUN_VALUE_0="$PWD"; exec "$@"'


class LiveSandbox(Containers):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.grades_live = setting.config.live_grading
        self._workspace: Workspace | None = None
        self._unfinished: dict[int, tuple[Launch, Exec]] = {}
        self._unsafe: str | None = None

    async def start_container(self, request: ContainerRequest) -> Mapping[Side, LiveContainer]:
        self._workspace = Workspace(self._setting, request)
        return await self._workspace.start()

    async def command(self, launch: Launch) -> tuple[Sequence[str], Mapping[str, str]]:
        if not self._is_live(launch.side):
            return await super().command(launch)
        if self._unsafe:
            raise SetupError(self._unsafe)
        one = await (self._workspace.command if self._workspace else self._beside_folder)(launch)
        self._unfinished[id(launch)] = launch, one
        argv, values = one.line(self._setting.engine)
        if launch.cwd is None and not self._workspace:  # The folder is the first of the values.
            argv = ["/bin/sh", "-c", _IN_PWD, "sh", *argv]
        return argv, {**os.environ, **values}

    async def _beside_folder(self, launch: Launch) -> Exec:
        container = await self._container(launch, "task")
        # Grading's own folders are not mounted, or the agent could have reached them.
        if news := await asyncio.to_thread(container.copies.news_in, launch.writable):
            await container.copies.update(news, container.owner)
        return Exec(
            container=container.name,
            argv=launch.argv,
            env=self._variables(launch),
            user=None,
            folder=str(launch.cwd or launch.writable[0]),
            stdin=launch.stdin,
        )

    def check(self, launch: Launch, result: CommandResult) -> None:
        if not self._is_live(launch.side):
            super().check(launch, result)
        elif entry := self._unfinished.pop(id(launch), None):
            entry[1].check(result)

    async def stop(self, launch: Launch) -> None:
        if not self._is_live(launch.side):
            await super().stop(launch)
        elif entry := self._unfinished.get(id(launch)):
            await self._end([entry[1]])

    async def release(self, side: Side) -> None:
        if not self._is_live(side):
            await super().release(side)
        elif keys := [key for key, (one, _) in self._unfinished.items() if one.side == side]:
            await self._end([self._unfinished.pop(key)[1] for key in keys])

    async def remove_containers(self) -> None:
        self._unfinished.clear()
        await (self._workspace.remove() if self._workspace else self._remove("task"))

    def _is_live(self, side: Side) -> bool:
        return side != "judge" and (self.grades_live or self._workspace is not None)

    def _blocks(self, side: Side) -> bool:
        return not self.grades_live and super()._blocks(side)

    async def _end(self, commands: Sequence[Exec]) -> None:
        try:
            await end(self._setting.engine, commands, "0" if self._workspace else None)
        except SetupError as error:
            self._unsafe = f"a command in the container could not be ended: {error}"
            if self._workspace:
                running = self._workspace.running
                running.unsafe = self._unsafe = await running.stack.why_stopped() or self._unsafe
            raise
