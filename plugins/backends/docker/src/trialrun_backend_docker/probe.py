"""What is checked before any agent is paid for."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from trialrun.backend import Mount
from trialrun_backend_docker.account import Account
from trialrun_backend_docker.container import Container
from trialrun_backend_docker.engine import Engine, call
from trialrun_core import SetupError

# The shell alone, since an image may have nothing else.
_PROBE = """
true >"$1"
for list in /etc/passwd /etc/group; do
  while IFS= read -r line || [ "$line" ]; do echo "$line"; done <$list
  echo ---
done
"""
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
_UNIVERSAL = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_FIRST_JAVA = 45
"""A Java class starts as a universal binary does, but with its version for the count of parts."""


async def find_account(engine: Engine, image: str, options: Sequence[str]) -> Account:
    """The user whose writes to a mounted folder arrive here as ours.

    It also fails on an image with no shell, an unknown network, or an engine on another machine.
    """
    # Rootless engines and Docker Desktop for Linux show our files as root's.
    ours, root = (os.getuid(), os.getgid()), (0, 0)
    for uid, gid in dict.fromkeys([root] if engine.is_rootless else [ours, root]):
        container = Container(engine, Account(uid, gid))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            file = folder / "written"
            try:
                await container.start(image, options, [Mount(folder, folder, "write")], folder)
                script = "/bin/sh", "-c", _PROBE, "sh", str(file)
                lists = await call(engine.program, "exec", container.name, *script)
            finally:
                await container.remove()
            if file.exists() and file.stat().st_uid == folder.stat().st_uid:
                return Account(uid, gid, *lists.split("---\n")[:2])
    raise SetupError(
        f"a container of {image} cannot write your files in {tempfile.gettempdir()}, where "
        "workspaces are. Turn off the engine's user remapping (userns-remap), or set TMPDIR to a "
        "folder that the engine shares with its containers for writing"
    )


def refuse_macos_programs(paths: Iterable[Path]) -> None:
    for path in filter(os.path.isfile, paths):
        try:
            with path.open("rb") as file:
                magic, parts = file.read(4), int.from_bytes(file.read(4))
        except OSError:
            continue
        if magic in _MACH_O or (magic in _UNIVERSAL and parts < _FIRST_JAVA):
            raise SetupError(
                f"{path} is a macOS program, which cannot run in a Linux container. Name a Linux "
                "build of it or one that the image has, or use --backend local"
            )
