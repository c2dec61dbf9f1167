"""A run's temporary folder, and clearing up after a kill, so that no agent goes on spending."""

import os
import subprocess
import sys
from pathlib import Path

from trialrun.base import posix

TEMP_PREFIX = "trialrun-"
# It costs a sleeping shell, and starts Python only if our end of the pipe closes unannounced.
_SCRIPT = 'read -r word; [ "$word" = done ] || exec "$0" -m trialrun.base.process.janitor "$1"'


class Janitor:
    def __init__(self, temp_dir: Path) -> None:
        self.process = subprocess.Popen(
            [posix.SHELL, "-c", _SCRIPT, sys.executable, str(temp_dir)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            **posix.DETACHED,
        )

    def dismiss(self) -> None:
        self.process.communicate(b"done\n")


def remove_temp_dir(temp_dir: Path) -> None:
    if os.path.lexists(temp_dir):
        posix.remove_tree(temp_dir)


def clear_up(temp_dir: Path) -> None:
    from trialrun.base.process.reaper import Reaper

    # A run folder names its temp folder, and a run folder can come from anyone.
    if temp_dir.name.startswith(TEMP_PREFIX) and (temp_dir / ".trialrun").is_file():
        Reaper(temp_dir, look_back=True).kill_all()
        remove_temp_dir(temp_dir)


if __name__ == "__main__":
    clear_up(Path(sys.argv[1]))
