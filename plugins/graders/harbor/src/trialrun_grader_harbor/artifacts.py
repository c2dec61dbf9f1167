"""What a task wants kept of a container, which is also all that a separate verifier gets."""

import asyncio
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from trialrun_core import GraderContext
from trialrun_core.container import LiveContainer
from trialrun_grader_harbor.settings import Artifact
from trialrun_grader_harbor.task import ARTIFACTS, Round

MAIN = "main"


class Collection:
    def __init__(self, ctx: GraderContext, container: LiveContainer, home: Path) -> None:
        self._ctx, self._container, self._home = ctx, container, home
        self.found: dict[Path, Artifact] = {}

    async def gather(self, part: Round, *, sidecars: bool, has_own: bool = False) -> None:
        """From the main container, or from the others. `has_own` says if ARTIFACTS holds any."""
        for hook in (one for one in part.hooks if (one.service != MAIN) == sidecars):
            try:
                done = await self._container.run(
                    ["sh" if sidecars else "bash", "-c", hook.command],
                    user=hook.user or "",
                    service=hook.service if sidecars else None,
                    timeout=hook.timeout_sec,
                )
                late, code = done.timed_out, done.exit_code
                why = "it timed out" if late else code and f"exit code {code} {done.stderr[-500:]}"
            except OSError as error:
                why = str(error)
            if why:
                self._ctx.warn(f"the collect hook `{hook.command}` failed: {why.strip()}")

        wanted = [one for one in part.artifacts if (one.service != MAIN) == sidecars]
        if not sidecars and (has_own or part.hooks):
            listed = any(one.source.rstrip("/") == ARTIFACTS for one in wanted)
            wanted = wanted if listed else [Artifact(source=ARTIFACTS), *wanted]
        for one in wanted:
            await self._fetch(one)

    async def _fetch(self, one: Artifact) -> None:
        place = self._home / (one.destination or one.source).lstrip("/")
        # As in Harbor, the first to claim a place keeps it.
        if any(place.is_relative_to(other) or other.is_relative_to(place) for other in self.found):
            return
        place.parent.mkdir(parents=True, exist_ok=True)
        service = None if one.service == MAIN else one.service
        if await self._container.get(one.source, place, service=service):
            self.found[place] = one
            if one.exclude:
                await asyncio.to_thread(_drop, place, one.exclude)


def _drop(folder: Path, patterns: list[str]) -> None:
    """As `tar --exclude` does: a pattern may match from any folder on."""
    for path in sorted(folder.rglob("*"), reverse=True):
        parts = (".", *path.relative_to(folder).parts)
        ends = ("/".join(parts[start:]) for start in range(len(parts)))
        if any(fnmatchcase(end, pattern) for end in ends for pattern in patterns):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
