"""The Docker or Podman command line."""

import asyncio
import contextlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

from trialrun_backend_docker.config import DEFAULT_IMAGE
from trialrun_core import SetupError

NO_PROXIES = "--http-proxy=false"
"""Podman would pass on the proxy variables, which can hold a password."""
_CONTAINERFILE = Path(__file__).with_name("Containerfile")


async def call(
    *argv: str,
    stdin: IO[bytes] | int = DEVNULL,
    seconds: float = 120,
    env: Mapping[str, str] | None = None,
    keep: Sequence[int] = (),
) -> str:
    """Its stdout. Raises `SetupError` if it fails. It inherits the descriptors in `keep`."""
    process = await asyncio.create_subprocess_exec(
        *argv,
        stdin=stdin,
        stdout=PIPE,
        stderr=PIPE,
        cwd="/",
        env=env,
        pass_fds=keep,
        start_new_session=True,
    )
    what = f"`{Path(argv[0]).name} {argv[1]}`"
    try:
        stdout, stderr = await asyncio.wait_for(process.communicate(), seconds)
    except TimeoutError:
        raise SetupError(f"{what} did not end in {seconds:g}s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if process.returncode:
        raise SetupError(f"{what} failed: {last_words(stderr or stdout)}")
    return stdout.decode(errors="replace")


def last_words(output: bytes) -> str:
    """Whole words, since a secret that is cut in two may escape redaction."""
    text = output.decode(errors="replace").strip()
    return text if len(text) <= 1500 else text[-1500:].split(maxsplit=1)[-1]


@dataclass(frozen=True)
class Engine:
    program: str
    is_podman: bool
    is_rootless: bool
    cpus: int = 0
    has_nvidia: bool = False

    @classmethod
    async def find(cls, name: str | None) -> "Engine":
        """Without a name, the first that answers: Docker's client is often there with no daemon."""
        problems = []
        for found in filter(None, map(shutil.which, [name] if name else ["docker", "podman"])):
            try:
                return await cls._ask(os.path.abspath(found))
            except (SetupError, ValueError) as error:
                problems.append(str(error))
        if not problems:
            raise SetupError(f"there is no {name or 'docker or podman'} on PATH; install it")
        raise SetupError("\n".join([*problems, "Start the engine, or choose one with engine="]))

    @classmethod
    async def _ask(cls, program: str) -> "Engine":
        info = json.loads(await call(program, "info", "--format", "{{json .}}", seconds=60))
        if problems := info.get("ServerErrors"):  # Older clients exit with 0 all the same.
            raise SetupError(problems[0])
        rootless = info.get("host", {}).get("security", {}).get("rootless") or any(
            "rootless" in option for option in info.get("SecurityOptions") or ()
        )
        nvidia = "nvidia" in (info.get("Runtimes") or ())
        return cls(program, "host" in info, rootless, info.get("NCPU", 0), nvidia)

    async def need_image(self, image: str) -> str:
        """Its id, which is the same in every engine that has it."""
        inspect = self.program, "image", "inspect", "--format", "{{.Id}}", image
        try:
            found = await call(*inspect)
        except SetupError:
            if image == DEFAULT_IMAGE:
                raise SetupError(
                    "name an image with task-image=, or build the default one: "
                    f"{Path(self.program).name} build -t {image} - < {_CONTAINERFILE}"
                ) from None
            await call(self.program, "pull", "--quiet", image, seconds=3600)
            found = await call(*inspect)
        return found.strip().removeprefix("sha256:")

    async def compose(self) -> list[str]:
        if self.is_podman and (found := shutil.which("podman-compose")):
            return [found, "--podman-path", self.program, f"--podman-run-args={NO_PROXIES}"]
        try:
            await call(self.program, "compose", "version")
        except SetupError:
            raise SetupError("compose-file needs Docker Compose or podman-compose") from None
        return [self.program, "compose"]
