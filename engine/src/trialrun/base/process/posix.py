"""Finding and ending every process of a trial. This is all that is POSIX-only about processes.

A process group is not enough, since a child can start a session of its own. So a process is
ours if its parent is, if it carries our mark in its environment, if it is an orphan in one of
our sessions, or if it is an orphan that we adopted and its cwd is in a trial's folder.
"""

import asyncio
import contextlib
import os
import signal
import sys
import time
from dataclasses import dataclass

import psutil

MARK = "TRIALRUN_SCOPE"
_TERM_GRACE_SECONDS = 1.0
_KILL_PATIENCE_SECONDS = 5.0
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Make orphans our children, not init's, so that none can slip away. Linux only."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


@dataclass(slots=True)
class _Tracked:
    owner: str | None
    """None for a child of ours that no trial is known to own."""
    process: psutil.Process
    dead_since: float | None = None


class Reaper:
    """Owners are paths such as `RUN/3/1/`, so that a prefix names all below it."""

    def __init__(self, root: str, *, adopt: bool = False, look_back: bool = False) -> None:
        self.root = root
        self.folders: dict[str, str] = {}
        """The owner of each trial's folder."""
        self._adopt, self._pid, self._session = adopt, os.getpid(), os.getsid(0)
        # By (pid, session), so that a reused pid or a new session gets a new look.
        self._tracked: dict[tuple[int, int], _Tracked] = {}
        self._look_back = look_back
        self._foreign = {(self._pid, self._session)} if look_back else _running()
        self._sessions: dict[int, str] = {}
        self._sweeps = 0
        if adopt:
            adopt_orphans()

    def mark(self, owner: str) -> str:
        # Marks add up, so that an outer Trialrun still finds what an inner one starts.
        return f"{os.environ.get(MARK, '')} {owner}".strip()

    def started(self, pid: int, owner: str) -> None:
        self._sessions[pid] = owner
        with contextlib.suppress(psutil.Error):
            self._tracked[pid, pid] = _Tracked(owner, psutil.Process(pid))

    def find(self, prefix: str) -> list[psutil.Process]:
        self._sweep()
        strays_too = self._adopt and prefix == self.root
        return [
            one.process
            for one in self._tracked.values()
            if (one.owner.startswith(prefix) if one.owner else strays_too) and self._alive(one)
        ]

    async def end(self, prefix: str) -> list[int]:
        """SIGTERM, then SIGKILL. Returns the pids of any that would not go."""
        # Trials that end together share one look: any from now on that shows nothing will do.
        seen = self._sweeps
        await asyncio.sleep(0)
        owners = (one.owner or self.root for one in self._tracked.values())
        if self._sweeps > seen and not any(owner.startswith(prefix) for owner in owners):
            return []
        began, warned = time.monotonic(), set()
        while found := self.find(prefix):
            waited = time.monotonic() - began
            if waited > _KILL_PATIENCE_SECONDS:
                return [process.pid for process in found]
            for process in found:
                if waited > _TERM_GRACE_SECONDS:
                    _send(process, signal.SIGKILL)
                elif process.pid not in warned:
                    warned.add(process.pid)
                    _send(process, signal.SIGTERM)
            await asyncio.sleep(min(0.05, 0.002 + waited / 2))
        return []

    def kill_all(self) -> None:
        deadline = time.monotonic() + _KILL_PATIENCE_SECONDS
        while (found := self.find(self.root)) and time.monotonic() < deadline:
            for process in found:
                _send(process, signal.SIGKILL)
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
        new = {}
        for key in (running - self._foreign - self._tracked.keys()) | (unsure & running):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(key[0])
                new[key] = process, process.ppid()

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
                elif parent in mine:
                    mine.add(key[0])
                else:
                    self._foreign.add(key)
                    continue
                self._tracked.setdefault(key, _Tracked(owner, process)).owner = owner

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
        if parent in (1, self._pid) and session in self._sessions:
            return self._sessions[session]
        with contextlib.suppress(psutil.Error, OSError):
            adopted = self._adopt and parent == self._pid and session != self._session
            # After a kill its parent could be anyone. A person's shell has a terminal.
            if adopted or (self._look_back and process.terminal() is None):
                cwd = f"{process.cwd()}/"
                return next((o for f, o in self.folders.items() if cwd.startswith(f"{f}/")), None)
        return None

    def _alive(self, one: _Tracked) -> bool:
        """Also collects an adopted zombie, once whoever started it has had time to."""
        try:
            if one.dead_since is None and one.process.status() != psutil.STATUS_ZOMBIE:
                return one.process.is_running()
        except psutil.Error:
            return False
        one.dead_since = one.dead_since or time.monotonic()
        if self._adopt and time.monotonic() - one.dead_since > _KILL_PATIENCE_SECONDS:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(one.process.pid, os.WNOHANG)
        return False


def _running() -> set[tuple[int, int]]:
    found = set()
    for pid in psutil.pids():
        try:  # noqa: SIM105 - this loop is hot, and suppress() is slow.
            found.add((pid, os.getsid(pid)))
        except OSError:
            pass
    return found


def _send(process: psutil.Process, number: signal.Signals) -> None:
    with contextlib.suppress(psutil.Error):  # psutil checks that the pid was not reused.
        process.send_signal(number)
