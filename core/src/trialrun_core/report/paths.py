"""Routes and download paths, which must be safe as URLs and as files on any system."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from trialrun_core.models import freeze

_NO_PARAMETERS = freeze({})
_SEGMENT = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,78}[A-Za-z0-9])?")
_SEGMENTS = re.compile(f"{_SEGMENT.pattern}(?:/{_SEGMENT.pattern})*")


def _check(what: str, path: object, prefix: str) -> None:
    if not isinstance(path, str) or not path.startswith(prefix):
        raise ValueError(f'{what} {path!r:.80} must start with "{prefix}"')
    if len(path) > 240:
        raise ValueError(f"{what} {path!r:.80} is over 240 bytes")
    if _SEGMENTS.fullmatch(path, len(prefix)):
        return
    for segment in path.removeprefix(prefix).split("/"):
        if not _SEGMENT.fullmatch(segment):
            raise ValueError(
                f"{what} {path!r}: the segment {segment!r} must be 1 to 80 characters of "
                "A-Z a-z 0-9 . _ -, with a letter or digit at each end"
            )


@dataclass(frozen=True, slots=True)
class Route:
    """The address of a page within its report."""

    pathname: str
    parameters: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Handed back as `input.route.parameters`. They are no part of the address."""

    def __post_init__(self) -> None:
        if self.pathname != "/":
            _check("route", self.pathname, "/")
        given = dict(self.parameters)
        object.__setattr__(self, "parameters", freeze(given) if given else _NO_PARAMETERS)


def define_report_download_path(path: str) -> str:
    """Check a path such as `downloads/trials.csv`. Raises ValueError."""
    _check("download path", path, "downloads/")
    return path
