"""An eval provider makes specs from something that is no spec, such as a dataset."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from trialrun_core.diagnostics import Diagnostic, Location
from trialrun_core.executor import Skill

__all__ = ["EvalProvider", "EvalProviderContext", "Keys", "ProvidedSpec", "YamlFile"]

Keys = tuple[str | int, ...]
"""The way to a value, such as `("stimuli", 0, "prompt")`."""


class YamlFile(Protocol):
    """A parsed YAML file that knows the line of each value."""

    @property
    def data(self) -> Any:
        """Plain dicts and lists, read as a spec is."""

    def locate(self, keys: Keys) -> Location:
        """The place of as much of `keys` as the file has."""


@dataclass(frozen=True, slots=True)
class ProvidedSpec:
    """A spec that knows where its parts come from, so that errors lead there."""

    data: Mapping[str, Any]
    origin: Callable[[Keys], tuple[Keys, Location]]
    """For keys into `data`: the keys as the author knows them, and their place."""
    problems: Mapping[str, Sequence[Diagnostic]] = field(default_factory=dict)
    """By stimulus. Lint reports them all, and a run those of the stimuli that it selects."""


class EvalProviderContext(Protocol):
    """What `provide` is given: the path that was asked for, and ways to read files."""

    @property
    def path(self) -> Path:
        """What `-e` named, made absolute. It need not exist."""

    @property
    def tags(self) -> Mapping[str, tuple[str, ...]]:
        """The engine applies both tag filters itself. They are here to save the provider work."""

    @property
    def tags_exclude(self) -> Mapping[str, tuple[str, ...]]: ...

    def read(self, path: Path) -> bytes:
        """A file of up to 32 MiB. It becomes an input of the evals, as `self.path` always is."""

    def read_yaml(self, path: Path, *, params: bool = False) -> YamlFile:
        """Likewise. `params` fills in each `${NAME}`, as in a spec. Both raise `TrialrunError`."""

    def param(self, name: str) -> str | None:
        """The value that `--param`, or else the project file, gives that name."""

    def depend_on(self, path: Path) -> None:
        """Count a file or folder that is read in some other way as an input."""

    def warn(self, code: str, message: str, path: str = "") -> None:
        """Add a warning to lint and to the run. `path` is the key in the author's file."""

    def find_skills(self, folder: Path) -> Sequence[Skill]:
        """Those that `--skill-dir` would find there. Each `path` is the skill's own folder."""


Provided = Iterable[Mapping[str, Any] | ProvidedSpec] | None


class EvalProvider(Protocol):
    """A spec with a root key of the provider's name is offered to it without any flag. An optional
    pydantic model `Config` describes that key for editors. With `file_patterns`, such as
    `("*.json",)`, it is also offered each file that is not YAML and has such a name. With
    `folder_patterns`, such as `("*/case.toml",)`, it is offered each folder that holds a match."""

    name: str

    def provide(self, ctx: EvalProviderContext) -> Awaitable[Provided] | Provided:
        """Specs as plain data. `filePath` in one says where its relative paths resolve from.

        None declines: a file is then read as an ordinary spec, and the specs in a folder are
        offered one by one. Any exception stops the run.
        """
