"""Graders of the files in the workspace."""

from collections.abc import Sequence

from pydantic import Field

from trialrun_core import (
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    Pointer,
    Registry,
)
from trialrun_grader_file.nearest import nearest_files
from trialrun_grading.files import path_warnings, read_text
from trialrun_grading.needle import Needle, Negatable
from trialrun_grading.places import line_at
from trialrun_grading.values import Filled, FilledPattern
from trialrun_grading.wording import around, brief, count, listing, verdict

__all__ = ["register_graders"]

_HINT_FILES = 20


class PathConfig(Negatable):
    path: Filled = Field(description="A glob, relative to the workspace.")


class ContainsConfig(PathConfig):
    value: Filled = Field(description="The literal text. Letter case and line ends must agree.")

    @property
    def needle(self) -> Needle:
        return Needle(self.value)


class MatchesConfig(PathConfig):
    pattern: FilledPattern = Field(description="The regex. CRLF in a file is read as LF.")

    @property
    def needle(self) -> Needle:
        return Needle(self.pattern)


class Exists:
    """Looks for a regular file that matches the glob. Folders and links never match."""

    Config = PathConfig
    supports = frozenset({"sandbox", "container"})

    def __init__(self, name: str) -> None:
        self.name = name

    def describe(self, config: PathConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} {brief(config.path)}",
            reads=frozenset({"workspace"}),
            warnings=path_warnings("path", config.path),
            expects=() if config.negated(self.name) else (config.path,),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: PathConfig = ctx.config
        negate, paths = config.negated(self.name), await ctx.glob(config.path)
        wanted = f"{'no' if negate else 'a'} file matching {config.path}"
        if not paths:
            found = "" if negate else nearest_files(ctx.workspace, config.path)
            return verdict(negate, f"No file matches {config.path}.", wanted=wanted, found=found)
        evidence = f"{config.path} matches {count(len(paths), 'file')}: {listing(paths, 3)}."
        if list(paths) == [config.path]:
            evidence = f"{config.path} exists."
        place = Pointer(file=paths[0]) if negate else None
        return verdict(not negate, evidence, wanted=wanted, found=listing(paths), rests_on=place)


class Content:
    """Searches every file that matches the glob, as UTF-8; one hit is enough. With no such file
    the positive forms fail and the negative forms pass. If there is no hit and a file cannot be
    read, or is over 64 MiB, the grader errors."""

    supports = frozenset({"sandbox", "container"})

    def __init__(self, name: str, config: type[ContainsConfig | MatchesConfig]) -> None:
        self.name = name
        self.Config = config

    def describe(self, config: ContainsConfig | MatchesConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} {brief(config.path, 14)} {config.needle.brief(14)}".rstrip(),
            reads=frozenset({"workspace"}),
            warnings=path_warnings("path", config.path),
            expects=() if config.negated(self.name) else (config.path,),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        import asyncio  # Late, since `lint` loads graders and needs no event loop.

        config: ContainsConfig | MatchesConfig = ctx.config
        needle, negate = config.needle, config.negated(self.name)
        wanted = needle.wanted(config.path, negate)
        paths = await ctx.glob(config.path)
        if not paths:
            evidence = f"No file matches {config.path}, so {needle} is not there."
            found = "" if negate else nearest_files(ctx.workspace, config.path)
            return verdict(negate, evidence, wanted=wanted, found=found)

        unreadable: list[str] = []
        closest, found, why = -1, "", ""
        for number, path in enumerate(paths, 1):
            if number % 32 == 0:
                await asyncio.sleep(0)  # Small files are read on the loop; let other trials run.
            try:
                text = await read_text(ctx.workspace, path)
            except GraderError as error:
                unreadable.append(str(error))
                continue
            if isinstance(config, MatchesConfig):
                text = text.replace("\r\n", "\n")
            if (at := await needle.find(ctx, text)) is not None:
                line = line_at(text, at)
                return verdict(
                    not negate,
                    needle.report(path, True),
                    wanted=wanted,
                    found=f"{path}:{line}: {around(text, at)}",
                    rests_on=Pointer(file=path, line=line),
                )
            why = why or needle.lookalike(text)
            if not negate and number <= _HINT_FILES:
                size, _ = needle.closeness(text)
                if size > closest:
                    closest, found = size, f"{path}: {needle.nearest(text)}"
        if unreadable:
            raise GraderError(
                f"cannot tell whether {config.path} has {needle}: {listing(unreadable, 3, '; ')}"
            )
        evidence = f"{needle.report(_subject(paths, config.path), False)} {why}".rstrip()
        place = Pointer(file=paths[0]) if len(paths) == 1 else None
        return verdict(negate, evidence, wanted=wanted, found=found, rests_on=place)


def _subject(paths: Sequence[str], glob: str) -> str:
    return paths[0] if len(paths) == 1 else f"{glob} ({count(len(paths), 'file')})"


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Exists("file-exists"))
    registry.register(Exists("file-not-exists"))
    registry.register(Content("file-contains", ContainsConfig))
    registry.register(Content("file-not-contains", ContainsConfig))
    registry.register(Content("file-matches", MatchesConfig))
    registry.register(Content("file-not-matches", MatchesConfig))
