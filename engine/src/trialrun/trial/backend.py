"""The contract of a backend. Its public home is `trialrun.backend`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from trialrun.base.process.sandbox import Sandbox
from trialrun.model.work import Outcome, Watcher, WorkItem
from trialrun_core import Feature
from trialrun_core.models import EMPTY

SERVER_MODULE = "trialrun.remote"
"""`python -m` this serves one run's trials on stdin and stdout, and exits when they close."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BackendInfo:
    """What planning may assume of a backend with a given config."""

    needs: frozenset[Feature] = frozenset({"sandbox"})
    """What an executor must support. `sandbox` also binds graders that read the workspace."""
    remote: bool = False
    """Trials run on other machines, which have keys of their own."""
    worker_backend: str = "local"
    worker_args: Sequence[str] = ()
    """The backend that those machines use. Its needs add to `needs`."""


class Session(Protocol):
    """An open backend.

    It may have an int `capacity`: how many trials it has room for at present. No more start.
    """

    async def run(self, work: WorkItem, folder: Path | None, watcher: Watcher) -> Outcome:
        """Make one attempt, and write its files to `folder`. A cancel must stop it.

        A trial's failure is in the outcome. A `TrialrunError` ends the run, which can be resumed.
        """

    async def close(self) -> None: ...


class RemoteSession(Session, Protocol):
    """A session whose trials run on another machine, at the far end of a `Channel`."""

    @property
    def lost(self) -> bool:
        """The channel has broken. Trials that were on it ended with a retryable error."""


class Channel(Protocol):
    """The stdin and stdout of `SERVER_MODULE`. Any exception means that it has broken."""

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Wait for some bytes. None at all means the end."""

    async def close(self) -> None:
        """Close its stdin, and wait for it to exit. Called once, also if the channel broke."""


class BackendContext(Protocol):
    """What `open` is given: the config, and ways to run trials here or on another machine."""

    @property
    def config(self) -> Any:
        """An instance of the backend's `Config`, or a read-only dict if it declares none."""

    @property
    def base(self) -> Path:
        """Where a relative path in the arguments resolves from."""

    @property
    def only_containers(self) -> bool:
        """Whether every stimulus of the run has a container of its own."""

    def programs(self) -> Sequence[Path]:
        """This machine's programs that the run's executors say they will bring into a sandbox."""

    def worker(self, sandbox: Callable[[], Sandbox] | None = None) -> Session:
        """Run trials on this machine. `sandbox` makes one for each trial."""

    async def connect(
        self,
        channel: Channel,
        name: str,
        *,
        upload: Sequence[Path] = (),
        env: Mapping[str, str] = EMPTY,
    ) -> RemoteSession:
        """Run trials on the machine that messages call `name`.

        Sends it the run's inputs and local plugins, `upload` and `env`. Raises ConnectionError
        if the channel breaks, and `TrialrunError` if the machine cannot serve this run.
        """


class Backend(Protocol):
    """Optional members:

    - `Config`: a pydantic model of `--backend-args`, whose `task-image` is field `task_image`.
    - `describe(config) -> BackendInfo`. Without it, the backend is taken for a sandbox.
    - `reuse_inputs(config, base) -> Sequence[str | Path]`: all of the backend that can change a
      result, such as an image's id. A path counts by its content. Without it, the config does.
    - `check_containers(config, stimulus, base, references) -> Sequence[str]`: why it cannot start
      a stimulus's containers, whose paths resolve from `base`. `references` has, by side, further
      texts in which it must fill each `${NAME}`. Without it, it can start no container.
    - `container_inputs(config, stimulus, base)`: in place of `reuse_inputs`, for such a stimulus.
    """

    name: str

    def open(self, ctx: BackendContext) -> Awaitable[Session] | Session:
        """Called once, before any trial. Raise `TrialrunError` if it is unavailable."""
