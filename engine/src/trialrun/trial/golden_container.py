"""Giving a container the golden inputs, or a cheat's edits."""

import posixpath
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path

from trialrun.base import posix
from trialrun.base.patches import parse_patch
from trialrun.base.text import cut_middle
from trialrun.stages.state import TrialState
from trialrun.stages.workspace.container import copy_of
from trialrun_core import LiveContainer, SetupError
from trialrun_core.spec import GoldenScript

_MAKE_EXECUTABLE = 'for file in "$1"/*.sh; do [ ! -f "$file" ] || chmod a+x "$file"; done'


async def run_script(trial: TrialState, live: LiveContainer, script: GoldenScript) -> None:
    source, seconds = trial.work.spec_dir / script.src, trial.work.item.run.timeout_ms / 1000
    await live.put(source, script.dest, only=script.only)
    if not all(file.stat().st_mode & 0o100 for file in source.glob("*.sh")):
        await live.run([posix.SHELL, "-c", _MAKE_EXECUTABLE, "sh", script.dest], user="0")
    began = time.monotonic()
    done = await live.run(script.command, env=script.env, timeout=seconds)
    trial.log_command("setup", script.command, done, began)
    if done.timed_out:
        trial.warn(f"the golden script timed out after {seconds:g}s")
    elif done.exit_code:
        said = cut_middle(done.stderr.strip() or done.stdout.strip(), 1500)
        trial.warn(f"the golden script exited with {done.exit_code}: {said}".removesuffix(": "))


async def write_files(
    trial: TrialState, live: LiveContainer, files: Mapping[str, str | None]
) -> None:
    """None deletes a file."""
    root = Path(tempfile.mkdtemp(dir=trial.folder.scratch("golden")))
    for name, text in files.items():
        if text is not None:
            place = posixpath.normpath(posixpath.join(live.workdir, name))
            file = root / place.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
            await live.put(file, place, owned=True)
    await _delete(live, (name for name, text in files.items() if text is None))


async def apply_patch(
    trial: TrialState, live: LiveContainer, patch: str, apply: Callable[[Path], Awaitable[None]]
) -> None:
    """To a copy, since the image may have no git."""
    copy = await copy_of(live, trial.folder)
    await apply(copy)
    names = [name for one in parse_patch(patch) for name in (one.path, one.renamed_from) if name]
    kept = [name for name in names if (copy / name).is_symlink() or (copy / name).exists()]
    await live.put(copy, live.workdir, only=kept, owned=True)
    await _delete(live, (name for name in names if name not in kept))


async def _delete(live: LiveContainer, paths: Iterable[str]) -> None:
    if names := list(paths):
        done = await live.run(["rm", "-f", "--", *names], user="0")
        if done.exit_code:
            raise SetupError(f"cannot delete {', '.join(names[:5])}: {done.stderr.strip()}")
