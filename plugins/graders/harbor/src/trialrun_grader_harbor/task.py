"""A task's folder: its settings, its rounds, and which of its files are copied."""

import os
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from trialrun_core import TrialrunError
from trialrun_grader_harbor.settings import Artifact, Environment, Hook, Settings, Step

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SETTINGS, DOCKERFILE, COMPOSE = "task.toml", "Dockerfile", "docker-compose.yaml"
AGENT_LOGS, VERIFIER_LOGS, ARTIFACTS = "/logs/agent", "/logs/verifier", "/logs/artifacts"
_IGNORE = ".harborignore"
_LARGEST_TEXT = 32 << 20


class InvalidTask(TrialrunError):
    def __init__(self, file: Path, message: str, key: str = "") -> None:
        super().__init__(": ".join(filter(None, (str(file), key, message))))
        self.file, self.message, self.key = file, message, key


@dataclass(frozen=True)
class Image:
    """Where a container comes from."""

    settings: Environment
    folder: Path
    name: str | None
    has_tests: bool = False

    @property
    def loose_files(self) -> bool:
        """Whether the folder's content goes into the working folder, for want of a build."""
        builds = any((self.folder / name).exists() for name in (DOCKERFILE, COMPOSE))
        return self.folder.is_dir() and not (builds or self.has_tests)


@dataclass(frozen=True)
class Round:
    """The agent's work and then the tests: one step, or the whole of a task that has none."""

    step: Step
    """With the task's settings where it has none of its own."""
    folder: Path
    tests: list[Path]
    """A later one is copied over an earlier one."""
    separate: Image | None

    @property
    def hooks(self) -> list[Hook]:
        return self.step.verifier.collect

    @property
    def artifacts(self) -> list[Artifact]:
        return self.step.artifacts


class Task:
    def __init__(self, folder: Path) -> None:
        """Raises `InvalidTask`."""
        self.folder, file = folder, folder / SETTINGS
        try:
            self.settings = Settings.model_validate(tomllib.loads(self.text(file)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InvalidTask(file, f"it is not TOML: {error}") from None
        except ValidationError as error:
            raise invalid(file, error) from None
        own = self.settings.environment
        self.image = Image(own, folder / "environment", own.docker_image)
        steps = self.settings.steps
        self.rounds = [*map(self._step, steps)] if steps else [self._whole()]

    def text(self, file: Path) -> str:
        self.check_inside(file)
        if not file.is_file():
            raise InvalidTask(file, "the task needs this file")
        if file.stat().st_size > _LARGEST_TEXT:
            raise InvalidTask(file, f"it is over the limit of {_LARGEST_TEXT >> 20} MiB")
        try:
            return file.read_text("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise InvalidTask(file, f"cannot read it as UTF-8 text: {error}") from None

    def check_inside(self, path: Path) -> None:
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder)):
            raise InvalidTask(path, "a link leads out of the task's folder; put a copy there")

    def copied(self, folder: Path, *, with_rules: bool = True) -> list[str] | None:
        """What `.harborignore` leaves of a folder, or None for all of it. Links are checked."""
        self.check_inside(folder)
        found = dict(self._walk(folder, [] if with_rules else None)) if folder.is_dir() else {}
        if all(found.values()):
            return None
        return [path.relative_to(folder).as_posix() for path, kept in found.items() if kept]

    def _walk(
        self, folder: Path, rules: "list[tuple[Path, GitIgnoreSpec]] | None"
    ) -> Iterator[tuple[Path, bool]]:
        """Files, links and folders that are empty or ignored, each with whether it is kept."""
        if rules is not None and (folder / _IGNORE).exists():
            from pathspec import GitIgnoreSpec

            try:
                lines = self.text(folder / _IGNORE).splitlines()
                rules = [*rules, (folder, GitIgnoreSpec.from_lines(lines))]
            except ValueError as error:
                raise InvalidTask(folder / _IGNORE, str(error)) from None
        for path in sorted(folder.iterdir()):
            if rules and _is_ignored(path, rules):
                yield path, False
            elif path.is_symlink():
                self.check_inside(path)
                yield path, True
            else:
                yield from [*(self._walk(path, rules) if path.is_dir() else ())] or [(path, True)]

    def _whole(self) -> Round:
        task = self.settings
        step = Step(name="task", agent=task.agent, verifier=task.verifier, artifacts=task.artifacts)
        return self._round(step, self.folder, [(task.verifier.environment, self.folder / "tests")])

    def _step(self, step: Step) -> Round:
        task, own, folder = self.settings, step.verifier, self.folder / "steps" / step.name
        given = {key: value for key, value in step.agent if value is not None}
        # Harbor gives a step's tests the default time limit, and not the task's.
        verifier = {
            "env": task.verifier.env | own.env,
            "user": own.user or task.verifier.user,
            "network_mode": own.network_mode or task.verifier.network_mode,
            "environment_mode": own.mode or task.verifier.mode,
            "collect": task.verifier.collect + own.collect,
        }
        whole = {
            "agent": task.agent.model_copy(update=given),
            "verifier": own.model_copy(update=verifier),
            "artifacts": task.artifacts + step.artifacts,
        }
        levels = [(own.environment, folder / "tests")]
        levels.append((task.verifier.environment, self.folder / "tests"))
        return self._round(step.model_copy(update=whole), folder, levels)

    def _round(
        self, step: Step, folder: Path, levels: list[tuple[Environment | None, Path]]
    ) -> Round:
        """`levels` has a verifier's environment and its tests, the step's before the task's."""
        tests = [path for _, path in reversed(levels) if path.is_dir()]
        if step.verifier.mode != "separate":
            return Round(step, folder, tests, None)
        settings = next((own for own, _ in levels if own), self.image.settings)
        for own, path in levels:
            name = own.docker_image if own else None
            if name or (path / DOCKERFILE).is_file() or (path / COMPOSE).is_file():
                return Round(step, folder, [], Image(settings, path, name, has_tests=True))
        return Round(step, folder, tests, Image(settings, self.image.folder, self.image.name))


def _is_ignored(path: Path, rules: "list[tuple[Path, GitIgnoreSpec]]") -> bool:
    """The nearest file that has a rule for it decides."""
    end = "/" * path.is_dir()
    said = (spec.check_file(f"{path.relative_to(top)}{end}").include for top, spec in rules[::-1])
    return path.name == _IGNORE or next((one for one in said if one is not None), False)


def invalid(file: Path, error: ValidationError) -> InvalidTask:
    first = error.errors()[0]
    keys = (key for key in first["loc"] if "[" not in str(key))  # Those name a union's members.
    key = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    message = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return InvalidTask(file, "is required" if first["type"] == "missing" else message, key[1:])
