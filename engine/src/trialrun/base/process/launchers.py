"""The scripts behind `ctx.launcher`. Their caller picks the cwd, and adds arguments."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from trialrun.base.posix import ENV, SHELL

_SHELLS_OWN = {"BASHOPTS", "BASH_VERSINFO", "EUID", "OPTIND", "PPID", "SHELLOPTS", "UID"}


def starting(argv: Sequence[str], env: Mapping[str, str | None]) -> str:
    """The shell itself sets the variables, since every user can read a command line."""
    lines, removed, odd = [], [], []
    for name, value in env.items():
        if name.isascii() and name.isidentifier() and name not in _SHELLS_OWN:
            lines.append(
                f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
            )
        elif value is None:
            removed.append(f"-u{name}")
        else:
            odd.append(f"{name}={value}")
    if removed or odd:
        # `env` would take a program whose path holds "=" for one more variable.
        shell = [SHELL, "-c", 'exec "$@"', "sh"] if "=" in argv[0] else []
        argv = [ENV, *removed, *odd, *shell, *argv]
    return "\n".join([*lines, f'exec {shlex.join(argv)} "$@"'])


def waiting_for(script: Path) -> str:
    """A launcher is handed out at once, while its sandbox may take time to start.

    `script` gets none of the caller's variables.
    """
    path, folder = shlex.quote(str(script)), shlex.quote(str(script.parent))
    return (
        f"until [ -e {path} ]; do [ -d {folder} ] || exit 126; sleep 0.01; done\n"
        f'exec {ENV} -i {SHELL} {path} "$@"'
    )


def failing(message: str) -> str:
    return f"printf '%s\\n' {shlex.quote(message)} >&2; exit 126"


def write(path: Path, script: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.touch(0o700)
    draft.write_bytes(os.fsencode(f"#!{SHELL}\n{script}\n"))
    draft.rename(path)
