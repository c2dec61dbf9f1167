"""An exporter writes an eval in another tool's format."""

from collections.abc import Awaitable, Iterable
from pathlib import Path
from typing import Any, Literal, Protocol

from trialrun_core.diagnostics import Location
from trialrun_core.spec import EvalSpec, GraderSpec, Stimulus

__all__ = ["ExportContext", "Exporter", "Part"]

Part = Literal["repository", "files", "assets", "skills", "grading"]
"""A part of a stimulus's files that `ctx.stage` can write out."""


class ExportContext(Protocol):
    """What `export` is given: one spec, the folder to write in, and ways to stage its files."""

    @property
    def spec(self) -> EvalSpec:
        """Validated, with params filled in, and only the stimuli that `--tag` keeps. The root's
        tags, environments and graders are merged into each stimulus."""

    @property
    def spec_dir(self) -> Path:
        """Where the spec's relative paths resolve from."""

    @property
    def output_dir(self) -> Path:
        """It exists, and may hold an earlier export or the user's own files."""

    @property
    def config(self) -> Any:
        """The `key=value` arguments: the exporter's `Config`, or else a read-only dict of text."""

    def warn(
        self,
        code: str,
        message: str,
        stimulus: Stimulus | None = None,
        grader: GraderSpec | None = None,
    ) -> None:
        """Say what cannot be carried over. It is shown with the line of the part that is given."""

    def locate(self, part: Stimulus | GraderSpec) -> Location: ...

    def stage(self, stimulus: Stimulus, part: Part, folder: Path) -> None:
        """Copy a part of the environment into `folder`, as a trial would get it.

        `repository` is the files of a `worktree` at its ref. `files` and `assets` are the entries
        of `files`, by `dest_root`. `skills` go to `folder/NAME`, less any specs and answers.
        """

    def golden_patch(self, stimulus: Stimulus) -> str | None: ...

    def golden_trajectory(self, stimulus: Stimulus) -> str | None:
        """As JSON text."""

    def holds_secret(self, text: str) -> bool:
        """Whether it has a value that a run would redact."""


class Exporter(Protocol):
    """Optional: `Config`, a pydantic model of the `key=value` arguments."""

    name: str

    def export(self, ctx: ExportContext) -> Awaitable[Iterable[Path]] | Iterable[Path]:
        """Called once for each eval. Returns the paths that it wrote; none at all is an error."""
