"""Graders of the agent's changes to the workspace."""

import re
from typing import Self

from pydantic import Field, model_validator

from trialrun_core import (
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    Pattern,
    PluginConfig,
    Registry,
)
from trialrun_grading.needle import Needle
from trialrun_grading.places import in_diff
from trialrun_grading.wording import around, count, head, listing, verdict

__all__ = ["register_graders"]

_MAX_REGEX_BYTES = 10 << 20
_FILE_HEADER = re.compile(r'^diff --git .* "?b/(.*?)"?$', re.MULTILINE)
# A diff's header, a path with folders, a file of a common type, or a prefix of test files.
_NAMES_A_PATH = re.compile(
    r"diff --git|(^|[\s^)])[ab]/|^[\w.*-]+/([\w.*-]+/?)*$|^test_[\w.*]*$|^\.git\w+$"
    r"|^[\w.*-]+\.(py|[cm]?[jt]sx?|go|rs|rb|java|cs|cpp|md|txt|json|ya?ml|toml|lock|cfg|ini)$"
)
_USE_FILES_CHANGED = (
    "diff-names-a-path",
    "a text in the diff cannot show that a file was left alone, since a deletion, a new file or "
    "a change of mode can get past it; use `files-changed` with `only` or `disallowed`",
)


class SearchConfig(PluginConfig):
    value: str | None = Field(default=None, description="A literal text. Letter case must agree.")
    pattern: Pattern | None = Field(default=None, description="A regex, in place of `value`.")
    negate: bool | None = Field(
        default=None, description="True passes on absence. `diff-not-contains` ignores it."
    )

    @model_validator(mode="after")
    def _has_one_needle(self) -> Self:
        if bool(self.value) == bool(self.pattern and self.pattern.source):
            raise ValueError('give exactly one of "value" and "pattern", and not an empty one')
        return self

    @property
    def needle(self) -> Needle:
        return Needle(self.value or self.pattern or "")


class EmptyConfig(PluginConfig):
    pass


def _changed(diff: str) -> str:
    paths = _FILE_HEADER.findall(diff)
    return f"{count(len(paths), 'file')} changed: {listing(paths)}" if paths else head(diff)


class Search:
    """Searches the whole unified diff: headers, context and removed lines too. To look at added
    lines only, use a pattern such as `(?m)^\\+.*TODO`. A regex on a diff over 10 MiB errors."""

    Config = SearchConfig

    def __init__(self, name: str) -> None:
        self.name = name

    def _negated(self, config: SearchConfig) -> bool:
        return self.name == "diff-not-contains" or bool(config.negate)

    def describe(self, config: SearchConfig) -> GraderInfo:
        source = config.pattern.source if config.pattern else ""
        text = config.value or source.replace("\\", "").strip("^$")
        guards_a_path = self._negated(config) and _NAMES_A_PATH.search(text)
        return GraderInfo(
            default_name=f"{self.name} {config.needle.brief()}".rstrip(),
            reads=frozenset({"diff"}),
            proves_presence=not self._negated(config),
            warnings=[_USE_FILES_CHANGED] if guards_a_path else (),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: SearchConfig = ctx.config
        needle, negate, diff = config.needle, self._negated(config), await ctx.diff()
        if not config.value and len(diff.encode(errors="replace")) > _MAX_REGEX_BYTES:
            raise GraderError(
                f"the diff is over {_MAX_REGEX_BYTES >> 20} MiB, too much for a regex; "
                'use "value", or list generated files in .gitignore'
            )
        at = await needle.find(ctx, diff)
        passed = (at is None) == negate
        place = None if passed or at is None else in_diff(diff, at)
        if passed:
            found = ""
        elif at is not None:
            # What follows the line may be another file's.
            found = around(diff, at).partition("\ndiff --git ")[0]
            found = f"{place.file}: {found}" if place else found
        elif not diff.strip():
            found = "nothing changed"
        else:
            size, position = needle.closeness(diff)
            found = _changed(diff) + (f"\nnearest: {around(diff, position)}" if size else "")
        evidence = needle.report("The diff", at is not None, diff)
        wanted = needle.wanted("the diff", negate)
        return verdict(passed, evidence, wanted=wanted, found=found, rests_on=place)


class Empty:
    """Passes if the agent changed no file."""

    name = "diff-empty"
    Config = EmptyConfig

    def describe(self, config: EmptyConfig) -> GraderInfo:
        return GraderInfo(default_name=self.name, reads=frozenset({"diff"}))

    async def grade(self, ctx: GraderContext) -> GraderResult:
        diff = await ctx.diff()
        found = _changed(diff) if diff.strip() else ""
        evidence = f"The diff is not empty: {found}" if found else "The diff is empty."
        place = in_diff(diff, 0)
        return verdict(not found, evidence, wanted="no changes", found=found, rests_on=place)


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Search("diff-contains"))
    registry.register(Search("diff-not-contains"))
    registry.register(Empty())
