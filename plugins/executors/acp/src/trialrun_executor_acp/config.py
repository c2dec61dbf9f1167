"""The keys of `defaults.executor.config`."""

import shlex
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from trialrun_core import PluginConfig

__all__ = ["AcpConfig"]


def _in_home(text: str) -> str:
    path = PurePosixPath(text.removeprefix("~/"))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f'"{text}" must be a path inside the home folder, as in ".agents/skills"')
    return str(path)


_HomePath = Annotated[str, AfterValidator(_in_home)]


class AcpConfig(PluginConfig):
    command: list[str] | str = Field(
        description="The agent's program and arguments. `{model}` stands for the eval's model."
    )
    env: dict[str, str] = Field(default={}, description="Variables that configure the agent.")
    pass_env: list[str] = Field(
        default=[], description="Names of your own variables, such as a key, that it must get."
    )
    login_files: list[_HomePath] | None = Field(
        default=None, description="Files of your home folder that hold the agent's login."
    )
    skills_dir: _HomePath = Field(
        default=".agents/skills", description="Where in its home folder the agent finds skills."
    )
    auth_method: str | None = Field(
        default=None, description="The id of a login method, for an agent that must be told one."
    )

    @field_validator("command", mode="before")
    @classmethod
    def _has_program(cls, command: Any) -> Any:
        words = shlex.split(command) if isinstance(command, str) else command
        if not isinstance(words, list) or not words or not all(isinstance(w, str) for w in words):
            raise ValueError("expected a program and its arguments, as in [opencode, acp]")
        return words


def package_of(program: Path) -> Path:
    """A program that npm installed needs the packages around it."""
    real = program.resolve()
    return next((p for p in reversed(real.parents) if p.name == "node_modules"), real)
