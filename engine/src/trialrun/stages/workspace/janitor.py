"""Clears up after a run that was killed outright, so that no agent goes on spending."""

import subprocess
import sys
from pathlib import Path

# It costs a sleeping shell, and starts Python only if our end of the pipe closes unannounced.
_SCRIPT = 'read -r word; [ "$word" = done ] || exec "$0" -m trialrun.stages.workspace.janitor "$1"'


class Janitor:
    def __init__(self, temp_dir: Path) -> None:
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, sys.executable, str(temp_dir)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self.process.communicate(b"done\n")


def root_owner(temp_dir: Path) -> str:
    return f"{temp_dir.name}/"


def clear_up(temp_dir: Path) -> None:
    from trialrun.base.process.posix import Reaper
    from trialrun.stages.workspace.pool import is_temp_dir, remove_temp_dir

    if not is_temp_dir(temp_dir):
        return
    reaper = Reaper(root_owner(temp_dir), look_back=True)
    reaper.folders[str(temp_dir)] = reaper.root
    reaper.kill_all()
    remove_temp_dir(temp_dir)


if __name__ == "__main__":
    clear_up(Path(sys.argv[1]))
