"""The services that executors and graders share.

Use them in place of `subprocess` and `re`: they are where time limits and sandboxes apply.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from trialrun_core.spec import Stimulus

if TYPE_CHECKING:
    from asyncio.subprocess import Process

    from trialrun_core.container import LiveContainer
    from trialrun_core.results import RunSettings

Command = str | Sequence[str]
"""A string goes to the shell; a sequence is an argv."""

EnvChanges = Mapping[str, str | None]
"""Changes to the trial's base environment. None removes a variable."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CommandResult:
    """How a command that `ctx.run` started has ended, and what it printed."""

    exit_code: int
    """Negative if a signal ended it."""
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    overflowed: bool = False
    """A stream passed `max_output`. Its start and end are kept, with a mark between them."""


@dataclass(frozen=True, slots=True)
class Match:
    """What `ctx.search` found."""

    start: int
    groups: tuple[str | None, ...]
    """The whole match, then each group."""

    @property
    def text(self) -> str:
        return self.groups[0] or ""


class TrialContext(Protocol):
    """What executors and graders both get: the trial's folders, and ways to start processes."""

    @property
    def config(self) -> Any:
        """An instance of the plugin's `Config`, or a read-only dict if it declares none."""

    @property
    def stimulus(self) -> Stimulus: ...

    @property
    def settings(self) -> "RunSettings":
        """The time limits and judge that flags, spec and defaults came to."""

    @property
    def workspace(self) -> Path:
        """The trial's folder. Raises `GraderError` when grading a record that has none."""

    @property
    def container(self) -> "LiveContainer | None":
        """The stimulus's container, which is then the workspace, and where `run` starts commands.

        Raises `GraderError` when grading a record, whose container is gone.
        """

    @property
    def spec_dir(self) -> Path:
        """Where the spec's relative paths resolve from."""

    @property
    def assets_dir(self) -> Path | None:
        """Files staged with `dest_root: assets`."""

    @property
    def scratch(self) -> Path:
        """A private folder outside the workspace, which goes when the trial ends."""

    def fact(self, name: str, value: Any) -> None:
        """Record one JSON value for reports, under a name such as `com.example.energy`.

        Raises ValueError for a bad name, a second write, or a document over 65,536 bytes.
        """

    def warn(self, message: str) -> None: ...

    async def search(self, pattern: str, text: str) -> Match | None:
        """Find a JavaScript regex. Raises `GraderError` if it is invalid or too slow."""

    async def run(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: EnvChanges | None = None,
        stdin: bytes | None = None,
        timeout: float | None = None,
        max_output: int = 1 << 20,
        stop_on_overflow: bool = False,
        visible: Sequence[Path] = (),
    ) -> CommandResult:
        """Run a command to its end, by default in the workspace with stdin closed.

        A timeout (in seconds) or a cancel ends its whole process tree. `visible` lists paths
        outside the trial that a sandbox must let it read. Raises OSError if it cannot start.
        """

    async def spawn(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: EnvChanges | None = None,
        visible: Sequence[Path] = (),
    ) -> "Process":
        """Start a process with all three streams piped. The engine ends it afterwards."""

    def launcher(
        self,
        argv: Sequence[str],
        *,
        env: EnvChanges | None = None,
        visible: Sequence[Path] = (),
    ) -> Path:
        """An executable that runs `argv` plus its own arguments, as `spawn` would.

        Give it to an SDK that starts a CLI by itself.
        """
