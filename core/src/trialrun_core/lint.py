"""A lint reporter turns what `trialrun lint` found into text."""

from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from trialrun_core.diagnostics import Diagnostic

__all__ = ["LintContext", "LintReporter"]


@dataclass(frozen=True, slots=True, kw_only=True)
class LintContext:
    """What `format` is given: all that lint found."""

    diagnostics: tuple[Diagnostic, ...]
    """By file and line, with secrets redacted. A file at or under `cwd` has a relative path."""
    specs: tuple[str, ...]
    skills: tuple[str, ...]
    """`specs` and `skills` are the files that were checked, spelled as in the diagnostics."""
    passed: bool
    """Whether the command exits 0."""
    strict: bool
    """Warnings fail it too."""
    verbose: bool
    cwd: Path
    version: str
    """Trialrun's."""


class LintReporter(Protocol):
    """A plugin that turns lint's findings into text."""

    name: str
    """What `--format` chooses it by."""

    def format(self, ctx: LintContext) -> Awaitable[str] | str:
        """Called once, after all checks. The text goes to stdout. An exception exits 1."""
