"""Finding and ending every process of a trial.

A process group is not enough, since a child can start a session of its own. So a process is
ours if its parent is, if it has our mark in its environment, if it has our tag (see
`posix.tagging`), or if it is an orphan in one of our sessions. Failing those, an orphan is known
by the folder that it works in and the files that it has open.
"""

import asyncio
import contextlib
import os
import signal
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import psutil

from trialrun.base import posix
from trialrun_core.bridge import PROCESS_MARK

MARK = "TRIALRUN_SCOPE"
_TERM_GRACE_SECONDS = 1.0
_KILL_PATIENCE_SECONDS = 5.0
_MOST_EXTRA_LOOKS = 3


@dataclass(slots=True)
class _Tracked:
    owner: str | None
    """None for a stray: it came from this run, and no trial is known to own it."""
    process: psutil.Process
    dead_since: float | None = None


class Reaper:
    """Owners are paths such as `RUN/3/1/`, so that a prefix names all below it."""

    def __init__(self, temp_dir: Path, *, adopt: bool = False, look_back: bool = False) -> None:
        self.root, self._temp_dir = f"{temp_dir.name}/", str(temp_dir)
        self.folders: dict[str, str] = {}
        """The owner of each trial's folder."""
        self.can_tag = posix.can_tag()
        self._run_tag = zlib.crc32(os.fsencode(self.root)) >> 2 | 1 << 29
        self._adopt, self._pid, self._session = adopt, os.getpid(), posix.session_of(0)
        # By (pid, session), so that a reused pid or a new session gets a new look.
        self._tracked: dict[tuple[int, int], _Tracked] = {}
        self._look_back = look_back
        self._foreign = {(self._pid, self._session)} if look_back else _running()
        self._sessions: dict[int, str] = {}
        self._sweeps = 0
        self._unsettled = False
        self.last_stray = float("-inf")
        """When a stray was last seen alive that may be any trial's, by the monotonic clock."""
        if adopt:
            posix.adopt_orphans()

    def mark(self, owner: str) -> str:
        # Marks add up, so that an outer Trialrun still finds what an inner one starts.
        return f"{os.environ.get(MARK, '')} {owner}".strip()

    def tag(self, owner: str, *, by_launcher: bool = False) -> int | None:
        """It names the run and the scope."""
        scope = int(owner.split("/")[1])
        return self._run_tag << 32 | scope << 1 | by_launcher if self.can_tag else None

    def started(self, pid: int, owner: str) -> None:
        self._sessions[pid] = owner
        with contextlib.suppress(psutil.Error):
            self._tracked[pid, pid] = _Tracked(owner, psutil.Process(pid))

    def find(self, prefix: str) -> list[psutil.Process]:
        strays_too = (self._adopt or self._look_back) and prefix == self.root
        for _ in range(1 + _MOST_EXTRA_LOOKS):
            self._sweep()
            found = [
                one.process
                for one in self._tracked.values()
                if (one.owner.startswith(prefix) if one.owner else strays_too) and self._alive(one)
            ]
            if found or not self._unsettled:
                break
        return found

    async def end(self, prefix: str) -> list[int]:
        """SIGTERM, then SIGKILL. Returns the pids of any that would not go."""
        # Trials that end together share one look: any from now on that shows nothing will do.
        seen = self._sweeps
        await asyncio.sleep(0)
        owners = (one.owner or prefix for one in self._tracked.values() if not one.dead_since)
        is_clear = not (self._unsettled or any(owner.startswith(prefix) for owner in owners))
        if self._sweeps > seen and is_clear:
            return []
        began, warned = time.monotonic(), set()
        while found := self.find(prefix):
            waited = time.monotonic() - began
            if waited > _KILL_PATIENCE_SECONDS:
                return [process.pid for process in found]
            for process in found:
                if waited > _TERM_GRACE_SECONDS:
                    _send(process, posix.KILL)
                elif process.pid not in warned:
                    warned.add(process.pid)
                    _send(process, signal.SIGTERM)
            await asyncio.sleep(min(0.05, 0.002 + waited / 2))
        return []

    def kill_all(self) -> None:
        deadline = time.monotonic() + _KILL_PATIENCE_SECONDS
        while (found := self.find(self.root)) and time.monotonic() < deadline:
            for process in found:
                _send(process, posix.KILL)
            time.sleep(0.005)

    def ignore(self, pid: int) -> None:
        """Never end this helper process of ours, which leads its own session."""
        self._foreign.add((pid, pid))

    def _sweep(self) -> None:
        running = _running()
        self._sweeps += 1
        self._foreign &= running
        owners = {pid: one.owner for (pid, _), one in self._tracked.items() if one.owner}
        # A zombie has no more to tell, and each sandbox leaves one.
        unsure = {key for key, one in self._tracked.items() if not (one.owner or one.dead_since)}
        new, unseen = {}, (running - self._foreign - self._tracked.keys()) | (unsure & running)
        for key in unseen:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(key[0])
                new[key] = process, process.ppid()
        # One that ended since the listing may have left a child that is not in it, as daemons do.
        self._unsettled = len(new) < len(unseen)

        mine = {self._pid}
        while new:  # Parents before their children.
            pending = {pid for pid, _ in new}
            for key in [key for key, (_, parent) in new.items() if parent not in pending] or list(
                new
            ):
                process, parent = new.pop(key)
                owner = (
                    owners.get(key[0]) or owners.get(parent) or self._owner(process, parent, key[1])
                )
                if owner:
                    owners[key[0]] = owner
                elif parent in mine and not _is_a_bridges(process):
                    mine.add(key[0])
                elif not self._may_be_stray(process):
                    self._foreign.add(key)
                    continue
                one = self._tracked.setdefault(key, _Tracked(owner, process))
                one.owner = owner
                if not self._alive(one):
                    self._unsettled = True
                elif (
                    not owner
                    and self._is_adopted(parent, key[1])
                    and posix.tag_of(process.pid) != posix.HELPER
                ):
                    self.last_stray = time.monotonic()

        self._tracked = {key: one for key, one in self._tracked.items() if key in running}
        self._sessions = {sid: one.owner for (_, sid), one in self._tracked.items() if one.owner}
        self._sessions.pop(self._session, None)
        for one in self._tracked.values():
            if one.dead_since or (self._adopt and not one.owner):
                self._alive(one)

    def _owner(self, process: psutil.Process, parent: int, session: int) -> str | None:
        with contextlib.suppress(psutil.Error, OSError):
            for mark in process.environ().get(MARK, "").split():
                if mark.startswith(self.root):
                    return mark
        run, rest = divmod(posix.tag_of(process.pid) if self.can_tag else 0, 1 << 32)
        # A plugin's thread can start a child just as we are tagging one. Only a launcher starts
        # a trial's process in our own session.
        if run == self._run_tag and (session != self._session or rest & 1):
            return f"{self.root}{rest >> 1}/"
        if parent in (1, self._pid) and session in self._sessions:
            return self._sessions[session]
        # Not our own children's open files: until one has started, it holds copies of ours.
        is_orphan = parent != self._pid and self._may_be_stray(process)
        # Orphans come to us unasked if we are a container's first process, or once asked for them.
        if is_orphan or (parent == self._pid and session != self._session):
            places = _places(process, with_files=is_orphan)
            return next((owner for f, owner in self.folders.items() if _any_in(places, f)), None)
        return None

    def _is_adopted(self, parent: int, session: int) -> bool:
        return self._adopt and parent == self._pid and session != self._session

    def _may_be_stray(self, process: psutil.Process) -> bool:
        """Without tags, or after a kill, an orphan's parent could be anyone."""
        if self.can_tag and not self._look_back:
            return False
        with contextlib.suppress(psutil.Error):
            is_here = _any_in(_places(process, with_files=True), self._temp_dir)
            return is_here and process.terminal() is None  # A person's shell has one.
        return False

    def _alive(self, one: _Tracked) -> bool:
        """Also collects an adopted zombie, once whoever started it has had time to."""
        try:
            if one.dead_since is None and one.process.status() != psutil.STATUS_ZOMBIE:
                return one.process.is_running()
        except psutil.Error:
            return False
        one.dead_since = one.dead_since or time.monotonic()
        if self._adopt and time.monotonic() - one.dead_since > _KILL_PATIENCE_SECONDS:
            posix.collect(one.process.pid)
        return False


def _is_a_bridges(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error, OSError):
        return process.environ().get(PROCESS_MARK) not in (None, os.environ.get(PROCESS_MARK))
    return False


def _places(process: psutil.Process, *, with_files: bool) -> list[str]:
    places = []
    with contextlib.suppress(psutil.Error, OSError):
        places.append(process.cwd())
        places += [file.path for file in process.open_files()] if with_files else []
    return places


def _any_in(places: list[str], folder: str) -> bool:
    return any(f"{place}/".startswith(f"{folder}/") for place in places)


def _running() -> set[tuple[int, int]]:
    found = set()
    for pid in psutil.pids():
        try:  # noqa: SIM105 - this loop is hot, and suppress() is slow.
            found.add((pid, posix.session_of(pid)))
        except OSError:
            pass
    return found


def _send(process: psutil.Process, number: signal.Signals) -> None:
    with contextlib.suppress(psutil.Error):  # psutil checks that the pid was not reused.
        process.send_signal(number)
