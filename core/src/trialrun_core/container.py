"""A trial whose workspace is a container of its own, and not a folder on this machine."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Protocol, Self

from pydantic import Field, StrictInt, model_validator

from trialrun_core.fields import Positive, Variables, Word
from trialrun_core.models import EMPTY, SpecModel
from trialrun_core.values import Timeout

if TYPE_CHECKING:
    from trialrun_core.context import Command, CommandResult

_Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Absolute = Annotated[Word, Field(pattern="^/")]


class HealthCheck(SpecModel):
    """A command that must succeed in the container before the agent starts."""

    command: Word
    interval_sec: _Seconds = 5
    timeout_sec: _Seconds = 30
    start_period_sec: _Seconds = 0
    """Failures do not count for this long."""
    start_interval_sec: _Seconds = 5
    retries: Positive = 3


class Container(SpecModel):
    """What a container is made from. Paths on this machine must lie in the spec's folder."""

    image: Word | None = None
    build: Word | None = None
    """A folder with a Dockerfile. `image` wins over it."""
    compose: Word | None = None
    """A Compose file. Its service `main` adds to this container, and the others run beside it."""
    compose_env: Variables = EMPTY
    """Variables that only the Compose file sees. It also sees `env`."""
    root: Word = "."
    """The folder that the build and the Compose file must keep to."""
    workdir: _Absolute | None = None
    user: Word | None = None
    """Whom commands run as. This and `workdir` are by default the image's."""
    env: Variables = EMPTY
    """For every command. `${NAME}` and `${NAME:-fallback}` are variables of this machine."""
    folders: tuple[_Absolute, ...] = ()
    """Made at the start, for any user to write."""
    skills_dir: _Absolute | None = None
    """Where the image has skills for the agent."""
    healthcheck: HealthCheck | None = None
    start_timeout: Timeout | None = None
    """For building and starting it."""
    network: Literal["default", "none"] = "default"
    cpus: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    memory_mb: Positive | None = None
    storage_mb: Positive | None = None
    gpus: Annotated[StrictInt, Field(ge=0)] = 0
    gpu_types: tuple[Word, ...] = ()

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.image or self.build or self.compose):
            raise ValueError('give "image", "build" or "compose"')
        return self


class LiveContainer(Protocol):
    """A trial's running container. Its methods raise `OSError` if the engine fails them.

    A relative path starts from its working folder.
    """

    user: str
    """Whom commands, the agent's too, run as from now on. An empty name is the image's user."""

    @property
    def workdir(self) -> str: ...

    def expand(self, text: str) -> str:
        """Fill in each `${NAME}`. Raises `SetupError` for a variable that the user withholds."""

    async def run(
        self,
        command: "Command",
        *,
        user: str | None = None,
        service: str | None = None,
        env: Mapping[str, str] = EMPTY,
        stdin: bytes | None = None,
        timeout: float | None = None,
    ) -> "CommandResult":
        """In its working folder, or in the Compose `service` of that name.

        `env` may refer to this machine's variables, as `Container.env` does.
        """

    async def put(
        self, source: Path, dest: str, *, only: Sequence[str] | None = None, owned: bool = False
    ) -> None:
        """Copy a file, or a folder's content, over `dest`. `only` lists paths in that folder.

        A link at or under `dest` is replaced. The copies are root's, or with `owned` the user's.
        """

    async def get(self, source: str, dest: Path, *, service: str | None = None) -> bool:
        """Copy a file or folder out, without links or devices. False if there is none."""

    async def until_healthy(self, check: HealthCheck) -> None:
        """Raises `SetupError` if the check keeps failing."""

    def separate(
        self, container: Container | None = None, *, stop: bool = True
    ) -> AbstractAsyncContextManager["LiveContainer"]:
        """A new container, by default the `grading_environment`'s.

        With `stop`, this one is stopped until it is next used, which ends its servers.
        """
