"""A container for unit tests."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Self

from trialrun_core import CommandResult, Container, HealthCheck, LiveContainer
from trialrun_core.context import Command
from trialrun_core.models import EMPTY


class FakeContainer:
    """Set a fake context's `container` to it. `results` answer `run` in order.

    `files` are its files, by whole path. Afterwards, look at them and at `commands`.
    """

    user = ""

    def __init__(
        self,
        *,
        workdir: str = "/app",
        files: Mapping[str, bytes] = EMPTY,
        results: Iterable[CommandResult] = (),
    ) -> None:
        self.workdir, self.files, self._results = workdir, dict(files), iter(results)
        self.commands: list[Command] = []

    def expand(self, text: str) -> str:
        return text

    async def run(self, command: Command, **_options: Any) -> CommandResult:
        self.commands.append(command)
        if (result := next(self._results, None)) is None:
            raise AssertionError(f"no result is left for {command!r}; add one to results=")
        return result

    async def put(
        self, source: Path, dest: str, *, only: Sequence[str] | None = None, owned: bool = False
    ) -> None:
        for top in [source] if only is None else [source / name for name in only]:
            for file in filter(Path.is_file, (top, *top.rglob("*"))):
                place = PurePosixPath(self.workdir, dest, file.relative_to(source))
                self.files[str(place)] = file.read_bytes()

    async def get(self, source: str, dest: Path, *, service: str | None = None) -> bool:
        top = PurePosixPath(self.workdir, source)
        found = [path for path in map(PurePosixPath, self.files) if path.is_relative_to(top)]
        for path in found:
            copy = dest / path.relative_to(top)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(self.files[str(path)])
        return bool(found)

    async def until_healthy(self, check: HealthCheck) -> None:
        """It is always healthy."""

    @asynccontextmanager
    async def separate(
        self, container: Container | None = None, *, stop: bool = True
    ) -> AsyncIterator[Self]:
        """It stands in for that one too."""
        yield self


if TYPE_CHECKING:  # So that mypy says when the fake falls behind the contract.
    _live: LiveContainer = FakeContainer()
