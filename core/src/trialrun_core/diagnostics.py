"""Problems found in a spec, a plan or a run."""

from typing import Literal

from trialrun_core.models import Model


class Location(Model):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


class EvalScope(Model):
    """One eval × variant × model."""

    eval_name: str
    eval_file_path: str
    variant: str = "main"
    model: str | None = None


class Diagnostic(Model):
    """An error or a warning about a spec, a project or a plugin, with its place."""

    severity: Literal["error", "warning"]
    code: str
    message: str
    path: str = ""
    """The key in the spec, such as `stimuli[0].graders[1].config`."""
    suggestion: str | None = None
    location: Location | None = None
    scope: EvalScope | None = None

    def __str__(self) -> str:
        parts = (self.location, self.severity, self.path, self.message)
        text = ": ".join(str(part) for part in parts if part)
        if self.suggestion:
            text += f"; {self.suggestion}"
        return f"{text} [{self.code}]"
