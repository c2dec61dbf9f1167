"""Who a container's processes are."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from trialrun.backend import Mount

_NAME = "trialrun"


@dataclass(frozen=True)
class Account:
    """The user who, in a container of some image, owns our files."""

    uid: int
    gid: int
    passwd: str = ""
    group: str = ""
    """The image's own lists of users and groups."""

    @property
    def name(self) -> str:
        return _name_of(self.uid, self.passwd) or _unused_name(self.passwd)

    def mounts(self, home: Path, folder: Path) -> list[Mount]:
        """The lists with this user in them, for git, ssh and whatever else looks a user up."""
        if self.uid == 0 and _name_of(0, self.passwd):
            return []  # Root has its /root, and may want to add users, which a mount would stop.
        # No entry can hold these characters. HOME is still set.
        place = "/tmp" if {":", "\n"} & set(str(home)) else home
        user = f"{self.name}:x:{self.uid}:{self.gid}::{place}:/bin/sh"
        lists = {"passwd": _with(user, self.passwd)}
        if not _name_of(self.gid, self.group):
            lists["group"] = _with(f"{_unused_name(self.group)}:x:{self.gid}:", self.group)
        own = Path(tempfile.mkdtemp(dir=folder))
        for name, text in lists.items():
            (own / name).write_bytes(os.fsencode(text))
        return [Mount(Path("/etc", name), own / name, "read") for name in lists]


def _with(entry: str, entries: str) -> str:
    others = (line for line in entries.splitlines() if _id_in(line) != _id_in(entry))
    return "\n".join([*others, entry, ""])


def _id_in(line: str) -> str:
    return "".join(line.split(":")[2:3])


def _name_of(number: int, entries: str) -> str | None:
    names = (line.partition(":")[0] for line in entries.splitlines() if _id_in(line) == str(number))
    # Podman makes up an entry, whose name is the number, for a user that the image lacks.
    return next((name for name in names if not name.isdigit()), None)


def _unused_name(entries: str) -> str:
    return f"{_NAME}-user" if f"\n{_NAME}:" in f"\n{entries}" else _NAME
