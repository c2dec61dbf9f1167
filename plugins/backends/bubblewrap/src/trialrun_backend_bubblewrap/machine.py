"""The parts of this machine that every sandbox needs, to run the programs that the user runs."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from trialrun.backend import Side

_SYSTEM = ("/usr", "/etc", "/opt", "/sys", "/bin", "/sbin", "/nix/store", "/gnu/store")


def _closed_settings() -> Iterator[Path]:
    """Root can read /etc/shadow and private keys with no capability, since it owns them."""
    for folder, folders, files in os.walk("/etc") if os.geteuid() == 0 else ():
        for name in (*folders, *files):
            with contextlib.suppress(FileNotFoundError):
                if not os.lstat(f"{folder}/{name}").st_mode & stat.S_IROTH:
                    yield Path(folder, name)
                    folders[:] = [one for one in folders if one != name]


@dataclass(frozen=True, kw_only=True)
class Machine:
    bwrap: str
    nsenter: str
    shown: Sequence[Path]
    variables: Mapping[Side, Mapping[str, str]]
    online: Mapping[Side, bool]
    closed: Sequence[Path] = field(default_factory=lambda: list(_closed_settings()))


def system_folders() -> list[Path]:
    # The resolver's file is often a link into /run, whose sockets must stay out of reach.
    paths = [*map(Path, _SYSTEM), *Path("/").glob("lib*"), Path("/etc/resolv.conf")]
    return [path for path in paths if path.exists()]


def toolchains() -> list[Path]:
    """The folders on PATH, and the installations that they belong to."""
    folders = [Path(one) for one in os.get_exec_path() if os.path.isabs(one) and os.path.isdir(one)]
    found = (path for folder in folders for path in (folder, *installation(folder)))
    in_system = ("/usr/", "/bin/", "/sbin/")
    return [
        path
        for path in dict.fromkeys(found)
        if not _is_personal(path) and not f"{path}/".startswith(in_system)
    ]


@cache
def installation(folder: Path) -> tuple[Path, ...]:
    """What the programs in a folder need: a virtual environment and its Python, for one."""
    prefix = folder.parent
    if folder.name not in ("bin", "shims") or _is_personal(prefix):
        return ()
    if os.path.isfile(prefix / "pyvenv.cfg"):
        python = Path(os.path.realpath(folder / "python"))
        # uv reaches its Python through a link that is named for the minor version.
        named = Path(os.readlink(folder / "python")) if (folder / "python").is_symlink() else python
        homes = {one.parent for one in (python, named) if one.is_absolute()} - {folder}
        return prefix, *(path for home in homes for path in installation(home))
    has_library = any(prefix.glob("lib/python3*")) or any(prefix.glob("lib/node_modules"))
    return (prefix,) if has_library or folder.name == "shims" else ()


def _is_personal(path: Path) -> bool:
    home = Path(os.path.realpath(os.path.expanduser("~")))
    real = Path(os.path.realpath(path))
    # ~/.local looks like an installation, but its `share` holds logins.
    return (home / ".local").is_relative_to(real) or Path.cwd().is_relative_to(real)
