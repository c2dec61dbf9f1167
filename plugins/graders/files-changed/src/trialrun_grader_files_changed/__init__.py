"""A grader of which files the agent changed."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from trialrun_core import (
    FileChanges,
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    PluginConfig,
    Pointer,
    Registry,
)
from trialrun_grading.wording import brief, count, listing, verdict

__all__ = ["register_graders"]

# Tools leave these behind, so a failure on one is most likely not the agent's doing.
_LITTER = frozenset(
    {
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox"),
        *(".venv", "venv", "node_modules", ".cache", ".gradle", ".coverage", ".DS_Store"),
    }
)


def _usable(pattern: str) -> str:
    """Each of these would match nothing, or nearly all, and so let a change through."""
    if pattern.startswith("!") and not pattern.startswith("!("):
        raise ValueError(f'"{pattern}" is negated; list what must not change under "disallowed"')
    if pattern.strip() in ("", ".") or pattern.startswith("/") or ".." in pattern.split("/"):
        raise ValueError(
            f'"{pattern}" must be a path or a glob inside the workspace, as "tests/**"'
        )
    if re.match(r"(\./|\*\*/)*\.git(/|$)", pattern):
        raise ValueError(f'"{pattern}" is in .git, where changes are not listed; use run-command')
    return pattern


Globs = list[Annotated[str, AfterValidator(_usable)]]


class ChangedConfig(PluginConfig):
    only: Globs | None = Field(
        default=None, description="Nothing else may change. An empty list allows no change."
    )
    required: Globs = Field(default=[], description="Each must match a change.")
    disallowed: Globs = Field(default=[], description="No change may match one.")
    trust_diff: bool = Field(
        default=False,
        description="Let a record that has only a diff, such as Vally's, pass `only` and "
        "`disallowed`. Such a diff can miss a change of mode, or a `.gitignore` that hides itself.",
    )

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if self.only is None and not (self.required or self.disallowed):
            raise ValueError('give at least one of "only", "required" and "disallowed"')
        return self


class FilesChanged:
    """Checks the paths of the agent's changes against globs. A folder's name stands for all that
    it holds. Additions, edits, deletions, changes of mode and both ends of a rename count. Files
    that the fixture's own `.gitignore` covers do not, and a rule that the agent writes hides
    nothing. Prefer `only` for "leave the tests alone": a new file, such as a `conftest.py`, can
    defeat tests without touching them."""

    name = "files-changed"
    Config = ChangedConfig

    def describe(self, config: ChangedConfig) -> GraderInfo:
        key, patterns = next(pair for pair in config if pair[1] or pair == ("only", []))
        return GraderInfo(
            default_name=f"{self.name} {key} {brief(', '.join(patterns)) or 'none'}",
            reads=frozenset({"diff"}),
            # The list is whole even where the diff was cut, and `grade` sees to one that is not.
            proves_presence=True,
            expects=config.required or (),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: ChangedConfig = ctx.config
        changes = await ctx.file_changes()
        kinds = _kinds(changes)
        broken: dict[str, set[str]] = {}
        if config.only is not None:
            allowed = await _matching(ctx, config.only)
            rule = f"no change outside {listing(config.only)}" if config.only else "no change"
            broken[rule] = kinds.keys() - allowed
        for pattern in config.disallowed:
            broken[f"no change to {pattern}"] = await _matching(ctx, [pattern])
        broken = {rule: paths for rule, paths in broken.items() if paths}
        unmet = [one for one in config.required if not await _matching(ctx, [one])]

        guards = config.disallowed or config.only is not None
        if changes.partial and (unmet or guards) and not broken:
            raise GraderError(
                "the record does not list every changed file; "
                "put generated files in the fixture's .gitignore, and run the trial again"
            )
        if changes.from_diff and guards and not (broken or unmet or config.trust_diff):
            raise GraderError(
                "the diff breaks no rule, but it is all that this record has, and it can miss a "
                "change of mode or a .gitignore that hides itself; "
                "set trust_diff: true to accept that, or run the trial again"
            )
        everything = _described(kinds, kinds) or "nothing changed"
        if not (broken or unmet):
            evidence = f"{count(len(kinds), 'file')} changed" + f": {everything}" * bool(kinds)
            return verdict(True, f"{evidence}.", wanted="", found="")
        offending = set[str]().union(*broken.values())
        wanted = listing([*broken, *(f"a change to {one}" for one in unmet)], separator="; ")
        found = (_described(offending, kinds) or everything) + _hint(offending)
        place = Pointer(file=min(offending, key=_order)) if offending else None
        evidence = f"Wanted {wanted}. Found: {found}"
        return verdict(False, evidence, wanted=wanted, found=found, rests_on=place)


def _kinds(changes: FileChanges) -> dict[str, str]:
    return {
        **dict.fromkeys(changes.added, "added"),
        **dict.fromkeys(changes.edited, "edited"),
        **dict.fromkeys(changes.deleted, "deleted"),
        **dict.fromkeys(changes.mode_changed, "mode changed"),
    }


async def _matching(ctx: GraderContext, patterns: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        name = pattern.rstrip("/")
        # `src/*` is only what lies right in src, as in every other glob.
        is_folder = pattern.endswith("/") or "*" not in name.rpartition("/")[2]
        for form in (name, f"{name}/**") if is_folder else (name,):
            found.update(_kinds(await ctx.file_changes(form)))
    return found


def _litter(path: str) -> str | None:
    """The line of a .gitignore that would cover it."""
    *folders, name = path.split("/")
    own = name if name in _LITTER else "*.pyc" if name.endswith(".pyc") else None
    return next((f"{one}/" for one in folders if one in _LITTER or one.endswith(".egg-info")), own)


def _order(path: str) -> tuple[bool, str]:
    return _litter(path) is not None, path


def _described(paths: Iterable[str], kinds: Mapping[str, str]) -> str:
    return listing([f"{path} ({kinds[path]})" for path in sorted(paths, key=_order)])


def _hint(paths: Iterable[str]) -> str:
    lines = sorted(set(filter(None, map(_litter, paths))))
    return (
        f"\nTo ignore what tools leave, add {listing(lines)} to the fixture's .gitignore."
        * bool(lines)
    )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(FilesChanged())
