"""A process that removes a trial's containers, networks and volumes, even if the run is killed."""

import asyncio
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE

from trialrun_backend_docker.engine import call, last_words
from trialrun_core import SetupError

_REMOVE = """
trap '' HUP INT TERM
engine=$1 own=--filter=label=$2 folder=$3 only=$4
read -r line
sweep() {
  kind=$1 list=$2
  shift 2
  ids=$("$engine" $kind ls $list "$own") && { [ -z "$ids" ] || "$engine" $kind rm "$@" $ids; }
}
all() {
  [ "$only" ] && "$engine" rm --force --volumes "$only" && return
  sweep container -aq --force --volumes && sweep network -q && sweep volume -q
}
for pause in 0 1 1 2 4; do
  [ $pause = 0 ] || sleep $pause
  said=$(all 2>&1) && said= && break
  said="$said."
done
rm -rf "$folder"
[ -z "$said" ] || { echo "$said" >&2; exit 1; }
"""
_REMOVE_SECONDS = 120


class Guard:
    """It acts when told to, or when its stdin closes.

    Each command that makes something holds that pipe open too, so nothing appears after the sweep.
    """

    def __init__(self, program: str) -> None:
        self.name = f"trialrun-{os.urandom(8).hex()}"
        self.folder = Path(os.path.realpath(tempfile.gettempdir()), self.name)
        self._label = f"trialrun={self.name}"
        self._program = program
        self._process: asyncio.subprocess.Process | None = None
        self._pipe = -1
        self._making: list[asyncio.Task[str]] = []

    async def start(self, only: str = "") -> None:
        """`only` names the one container that there will be, which saves looking for more."""
        theirs, self._pipe = os.pipe()
        try:
            self._process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _REMOVE, "sh", self._program, self._label, self.folder, only),
                stdin=theirs,
                stdout=DEVNULL,
                stderr=PIPE,
                cwd="/",
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        self.folder.mkdir(mode=0o700)

    async def create(
        self, kind: str, *arguments: str, env: Mapping[str, str] | None = None
    ) -> None:
        """The engine would carry on without its client, so a cancel leaves the client running."""
        argv = self._program, kind, "create", f"--label={self._label}", *arguments
        self._making.append(asyncio.create_task(call(*argv, env=env, keep=[self._pipe])))
        await asyncio.shield(self._making[-1])

    async def remove(self) -> None:
        process, pipe, self._process, self._pipe = self._process, self._pipe, None, -1
        if pipe < 0:
            return
        try:
            await asyncio.shield(asyncio.gather(*self._making, return_exceptions=True))
            if process and process.returncode is None:
                os.write(pipe, b"\n")
        finally:
            os.close(pipe)
        if process is None:
            return
        try:
            _, said = await asyncio.wait_for(process.communicate(), _REMOVE_SECONDS)
        except TimeoutError:
            said = b"the engine does not answer"
        if process.returncode != 0:
            raise SetupError(f"cannot remove what has the label {self._label}: {last_words(said)}")
