"""Filling in `Run.path_placeholder`, since report code never learns where a run is."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from trialrun.base.text import storable
from trialrun.commands.reports.spool import encode

_PLACEHOLDER = re.compile(rb"<folder of ([\w.-]{1,200})>")


def with_paths(content: bytes, paths: Mapping[str, Path]) -> bytes:
    """`content` is a page as JSON, and `paths` go by run id."""

    def fill(found: re.Match[bytes]) -> bytes:
        path = paths.get(found[1].decode())
        return encode(storable(_for_a_shell(path)))[1:-1] if path else found[0]

    return _PLACEHOLDER.sub(fill, content)


def _for_a_shell(path: Path) -> str:
    """From the current folder or else from home, so that a shared page does not name its user."""
    for start, name in ((".", "./"), (os.path.expanduser("~"), "~/")):
        if path.is_relative_to(base := os.path.realpath(start)):
            return name + shlex.quote(str(path.relative_to(base)))
    return shlex.quote(str(path))
