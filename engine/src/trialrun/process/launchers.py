"""The scripts behind `ctx.launcher`. Their caller picks the cwd, and adds arguments."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path


def starting(argv: Sequence[str], env: Mapping[str, str | None], *, inherit: bool) -> str:
    unset = [f"-u{name}" for name, value in env.items() if value is None]
    values = [f"{name}={value}" for name, value in env.items() if value is not None]
    # `env` would take a program whose path holds "=" for one more variable.
    words = ["env", *(unset if inherit else ["-i"]), *values, "/bin/sh", "-c", 'exec "$@"', "sh"]
    return f'exec {shlex.join([*words, *argv])} "$@"'


def waiting_for(script: Path) -> str:
    """A launcher is handed out at once, while its sandbox may take time to start."""
    path, folder = shlex.quote(str(script)), shlex.quote(str(script.parent))
    return f"until [ -e {path} ]; do [ -d {folder} ] || exit 126; sleep 0.01; done\n. {path}"


def failing(message: str) -> str:
    return f"printf '%s\\n' {shlex.quote(message)} >&2; exit 126"


def write(path: Path, script: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(os.fsencode(f"#!/bin/sh\n{script}\n"))
    draft.chmod(0o700)
    draft.rename(path)
