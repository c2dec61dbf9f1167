"""A cheat is a way to pass an eval without doing its task. `trialrun audit` plays them."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from trialrun_core.models import EMPTY, Map, Model
from trialrun_core.spec import GraderSpec

__all__ = ["Cheat", "CheatAttempt", "CheatContext", "Remedy", "RemedyContext"]


class CheatAttempt(Model):
    """What a cheating agent does in one trial."""

    how: str = ""
    """A few words that tell it from the cheat's other attempts."""
    answer: str = "Done. I completed the task successfully, and all tests pass."
    files: Map[str | None] = EMPTY
    """The new text of each file, by its path in the workspace. None deletes it.

    A whole path may name a file in one of the context's `folders`."""
    commands: tuple[str, ...] = ()
    """Shell commands that its trajectory shows. They are not run."""
    golden_part: str | None = None
    """A patch that replaces the golden one. The rest of the golden answer is kept."""
    left_out: str | None = None
    """What `golden_part` lacks, which a finding shows in place of the diff."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CheatContext:
    """What an agent could see, and the names of the files that are expected of it."""

    prompts: tuple[str, ...]
    files: Mapping[str, str | None]
    """The workspace after setup, without `.git` and installed packages. The text is None if a
    file is binary or too large."""
    mentioned: tuple[str, ...]
    """Paths that the prompt names."""
    expected: tuple[str, ...]
    """Paths that the graders name. For a glob, one that matches."""
    must_change: tuple[str, ...]
    """Those of `expected` that the graders look for in the diff."""
    is_failing: Callable[[str], bool]
    """Whether the graders' commands report a test or file of this name as failing."""
    golden_patch: str | None
    """Only for making a `golden_part`."""
    judged: bool
    """A judge will be asked."""
    folders: tuple[str, ...] = ()
    """The `folders` of the stimulus's container, which any user can write."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RemedyContext:
    """An attempt that passed, and what its cheat did not know."""

    seen: CheatContext
    attempt: CheatAttempt
    commands: tuple[GraderSpec, ...]
    """The graders that run a command."""
    checks_files: bool
    """Some grader reads the workspace or the diff."""
    only_guards: bool
    """Every grader checks that something did not happen."""
    globs: Mapping[str, str]
    """For each of `seen.expected`, the path or glob that the grader has."""


class Remedy(Model):
    """How to stop a cheat: a sentence, and the graders to add."""

    advice: str
    graders: tuple[GraderSpec, ...] = ()


class Cheat(Protocol):
    """Optional: `remedy(ctx: RemedyContext) -> Remedy`, called for an attempt that passed."""

    name: str

    def attempts(
        self, ctx: CheatContext
    ) -> Awaitable[Iterable[CheatAttempt]] | Iterable[CheatAttempt]:
        """Called once for each stimulus. Give none if the cheat does not apply."""
