"""Problems in a text file."""

from pathlib import Path
from typing import Literal

from trialrun_core import Diagnostic, Location

MAX_BYTES = 8 << 20


def finding(
    file: Path,
    line: int | None,
    code: str,
    message: str,
    suggestion: str | None = None,
    severity: Literal["error", "warning"] = "error",
) -> Diagnostic:
    location = Location(file=str(file), line=line)
    return Diagnostic(
        severity=severity, code=code, message=message, suggestion=suggestion, location=location
    )


def read_text(file: Path) -> str:
    """Raises ValueError, which says why the file cannot be read."""
    try:
        if not file.is_file():
            raise ValueError("there is no such file")
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
