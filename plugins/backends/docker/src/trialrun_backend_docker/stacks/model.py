"""What is to be started for a trial, once it has been read and checked."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from trialrun.backend import Side
from trialrun_core import SetupError
from trialrun_core.container import Container

MAIN = "main"


@dataclass(frozen=True)
class Wanted:
    container: Container
    folder: Path
    """The spec's."""
    side: Side = "task"
    answers: frozenset[Path] = frozenset()
    """Real paths that no mount may show."""


class Refusal(SetupError):
    """What a container asks for is malformed or not allowed."""


@dataclass
class Checker:
    """Gathers refusals, so that the user learns of them all at once."""

    allowed: Collection[str]
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        try:
            yield
        except Refusal as error:
            self.problems.append(f"{place}: {error}")

    def need(self, permission: str, why: str) -> None:
        if permission not in self.allowed:
            raise Refusal(f"{why}; if you trust it, pass --backend-args allow={permission}")


@dataclass(frozen=True)
class Build:
    context: Path
    dockerfile: Path | str
    """A file, or its text."""
    args: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """Where an image comes from."""

    origin: str | Build
    platform: str | None = None


@dataclass(frozen=True)
class Volume:
    kind: Literal["anonymous", "named", "external", "folder", "own", "host", "text"]
    """`folder` is one of main's, `own` a path in the task's folder, and `host` any other path."""
    source: str
    target: str
    read_only: bool = False
    starts_empty: bool = False


@dataclass(frozen=True)
class Network:
    external: str | None = None
    options: tuple[str, ...] = ()


@dataclass
class Service:
    name: str
    image: str | None = None
    build: Build | None = None
    platform: str | None = None
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    user: str | None = None
    workdir: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    options: list[str] = field(default_factory=list)
    """For the engine's `create`."""
    volumes: list[Volume] = field(default_factory=list)
    network_mode: str | None = None
    networks: dict[str, list[str]] = field(default_factory=dict)
    """The options of `network connect`, for each that it joins."""
    aliases: list[str] = field(default_factory=list)
    hosts: list[tuple[str, str]] = field(default_factory=list)
    shares: dict[str, str] = field(default_factory=dict)
    """The services whose namespaces it enters, by option."""
    needs: dict[str, str] = field(default_factory=dict)
    """The condition to wait for, by service."""
    health: dict[str, object] = field(default_factory=dict)
    """In the form that an image has it."""
    limits: dict[str, float] = field(default_factory=dict)
    """By option."""
    gpus: int = 0

    @property
    def source(self) -> Source:
        return Source(self.build or self.image or "", self.platform)


@dataclass(frozen=True, kw_only=True)
class Layout:
    container: Container
    services: Mapping[str, Service]
    """Each comes after those that it needs."""
    networks: Mapping[str, Network]
    volumes: Mapping[str, tuple[str, ...]]
    """The options of `volume create`, by name."""
    offline: bool
