"""Building or pulling each image once."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any

from trialrun_backend_docker.engine import Engine, call, last_words
from trialrun_backend_docker.proxies import without_proxies
from trialrun_backend_docker.stacks import values
from trialrun_backend_docker.stacks.files import digest, ignored_in
from trialrun_backend_docker.stacks.model import Build, Refusal, Source
from trialrun_backend_docker.stacks.variables import HostVariables
from trialrun_core import SetupError

_REPOSITORY = "localhost/trialrun-build"
_PULL_SECONDS = 3600
_LOG_BYTES = 1 << 16
# The build ends when our stdin closes, so also if the run is killed.
_WHILE_WE_LIVE = """
exec 3<&0
printf %s "$TRIALRUN_DOCKERFILE" | "$@" 3<&- &
build=$!
{ read -r line <&3; kill $build; } >/dev/null 2>&1 &
watcher=$!
wait $build
code=$?
kill $watcher 2>/dev/null
exit $code
"""
_FROM = re.compile(
    r"^[ \t]*(?:FROM[ \t]+(?:--platform=(\S+)[ \t]+)?(\S+)(?:[ \t]+AS[ \t]+(\S+))?"
    r"|COPY[ \t].*?--from=(\S+))",
    re.IGNORECASE | re.MULTILINE,
)
_ARG = re.compile(r"""^[ \t]*ARG[ \t]+(\w+)=["']?([^\s"']*)""", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Image:
    id: str
    config: Mapping[str, Any]


@dataclass
class _Job:
    task: asyncio.Task[Image]
    waiting: int = 0


class Images:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._jobs: dict[tuple[Source, float], _Job] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._pulled: dict[Source, Image | str] = {}
        """Or why it could not be had."""

    async def get(self, source: Source, host: HostVariables, seconds: float) -> Image:
        """Trials share the work, and its failure. It is given up if they are all cancelled."""
        key = source, seconds
        if key not in self._jobs:
            self._jobs[key] = _Job(asyncio.create_task(self._obtain(source, host, seconds)))
        job = self._jobs[key]
        job.waiting += 1
        try:
            await asyncio.wait([job.task])
        finally:
            job.waiting -= 1
            if not job.waiting and not job.task.done():
                del self._jobs[key]
                job.task.cancel()
                await asyncio.wait([job.task])
        if error := job.task.exception():
            raise SetupError(str(error)) if isinstance(error, SetupError | OSError) else error
        return job.task.result()

    async def identify(self, source: Source, host: HostVariables) -> str:
        """A hash of all that decides the image, without building it."""
        build = source.origin
        if isinstance(build, str):
            try:
                return (await self._pull(source)).id
            except SetupError:
                return f"no {build}"  # Whatever needs it will say so.
        file = build.dockerfile
        text = file if isinstance(file, str) else file.read_text("utf-8-sig", "replace")
        bases = [await self.identify(one, host) for one in _bases(text, build, source, host)]
        context = await asyncio.to_thread(digest, build.context, ignored_in(build.context))
        options = [one for one in build.options if not one.startswith("--network")]
        parts = text, context, bases, build.args, options, source.platform
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    async def _obtain(self, source: Source, host: HostVariables, seconds: float) -> Image:
        build, log = source.origin, bytearray()
        what = f"pull {build}" if isinstance(build, str) else f"build {build.context}"
        try:
            async with asyncio.timeout(seconds):
                if isinstance(build, str):
                    return await self._pull(source)
                tag = f"{_REPOSITORY}:{(await self.identify(source, host))[:32]}"
                async with self._locks[tag]:
                    with contextlib.suppress(SetupError):
                        return await self._inspect(tag)
                    if await self._build(build, source, tag, host, log):
                        return await self._inspect(tag)
            why = ""
        except TimeoutError:
            why = f" in the {seconds:g}s that it has to start"
        raise SetupError(f"cannot {what}{why}:\n{last_words(bytes(log))}".removesuffix(":\n"))

    async def _inspect(self, name: str) -> Image:
        found = json.loads(await call(self._engine.program, "image", "inspect", name))[0]
        config = {"Healthcheck": found.get("Healthcheck"), **(found.get("Config") or {})}
        return Image(found["Id"].removeprefix("sha256:"), config)

    async def _pull(self, source: Source) -> Image:
        """Only if it is missing."""
        name = str(source.origin)
        async with self._locks[name]:
            if source not in self._pulled:
                with contextlib.suppress(SetupError):
                    self._pulled[source] = await self._inspect(name)
            if source not in self._pulled:
                argv = self._engine.program, "pull", "--quiet", *_platform(source), name
                try:
                    await call(*argv, seconds=_PULL_SECONDS)
                    self._pulled[source] = await self._inspect(name)
                except SetupError as error:
                    self._pulled[source] = f"there is no image {name} here, and {error}"
        if isinstance(found := self._pulled[source], str):
            raise SetupError(found)
        return found

    async def _build(
        self, build: Build, source: Source, tag: str, host: HostVariables, log: bytearray
    ) -> bool:
        args, own = host.hand_over("--build-arg", dict(build.args))
        inline = build.dockerfile if isinstance(build.dockerfile, str) else ""
        argv = (
            *(self._engine.program, "build", "--force-rm", f"--tag={tag}", "--label=trialrun="),
            *(*_platform(source), *build.options, *args),
            f"--file={build.dockerfile if isinstance(build.dockerfile, Path) else '-'}",
            str(build.context),
        )
        with without_proxies() as env:
            process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _WHILE_WE_LIVE, "sh", *argv),
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                cwd="/",
                env={**(env or os.environ), **own, "TRIALRUN_DOCKERFILE": inline},
                start_new_session=True,
            )
            assert process.stdout
            try:
                while chunk := await process.stdout.read(_LOG_BYTES):
                    log[:] = (log + chunk)[-_LOG_BYTES:]
            except asyncio.CancelledError:
                await process.communicate(b"\n")
                raise
            await process.wait()
        return process.returncode == 0


def _platform(source: Source) -> list[str]:
    return [f"--platform={source.platform}"] if source.platform else []


def _bases(text: str, build: Build, source: Source, host: HostVariables) -> list[Source]:
    """The images that a Dockerfile names, as far as that is plain to see."""
    known = dict(reversed(_ARG.findall(text))) | dict(build.args)
    stages, found = {"scratch"}, []
    for platform, base, stage, copied in _FROM.findall(text):
        with contextlib.suppress(Refusal):
            name = values.image(host.expand(base or copied, known))
            if name.lower() not in stages and not name.isdigit():
                found.append(Source(name, host.expand(platform, known) or source.platform))
        stages.add(stage.lower())
    return found
