"""A place in a document, at which problems are reported."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from trialrun.inputs.documents.document import Document, DocumentError, Key
from trialrun_core import Diagnostic, Location, TrialrunError

# Keys that the loader renames, and how a file may spell them.
_SPELLINGS = {"defaults": "config", "environment": "agent_environment"}


@dataclass(frozen=True, slots=True)
class Site:
    document: Document
    path: tuple[Key, ...] = ()
    found: list[Diagnostic] = field(default_factory=list)
    """Shared with the sites made from this one."""

    def at(self, *keys: Key) -> "Site":
        return Site(self.document, self.path + keys, self.found)

    @property
    def location(self) -> Location:
        return self.document.find(self.path, _SPELLINGS)[1]

    def has_errors(self, since: int = 0) -> bool:
        return any(one.severity == "error" for one in self.found[since:])

    def error(self, code: str, message: str, suggestion: str | None = None) -> None:
        self.report("error", code, message, suggestion)

    def warn(self, code: str, message: str, suggestion: str | None = None) -> None:
        self.report("warning", code, message, suggestion)

    def report(
        self, severity: Literal["error", "warning"], code: str, message: str, suggestion: str | None
    ) -> None:
        keys, location = self.document.find(self.path, _SPELLINGS)
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
        self.found.append(
            Diagnostic(
                severity=severity,
                code=code,
                message=message,
                path=path.removeprefix("."),
                suggestion=suggestion,
                location=location,
            )
        )


class InvalidInput(TrialrunError):
    """Problems in a spec or project file that stop a command before it does anything."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = tuple(diagnostics)


def as_diagnostic(error: DocumentError) -> Diagnostic:
    return Diagnostic(
        severity="error", code=error.code, message=error.message, location=error.location
    )


def distinct(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """In file order. Params and root settings make one mistake show up many times."""

    def place(one: Diagnostic) -> tuple[str, int]:
        return (one.location.file, one.location.line or 0) if one.location else ("", 0)

    return sorted({str(one): one for one in diagnostics}.values(), key=place)
