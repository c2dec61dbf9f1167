"""One trial on a worker: running it, and sending back its progress, files and outcome."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from trialrun.base.calling import blocking
from trialrun.base.redaction import Redactor
from trialrun.model.work import Outcome, WorkItem
from trialrun.record.errors import RecordError
from trialrun.record.manifest import CHECKPOINT
from trialrun.run.remote.link import Link
from trialrun.run.remote.places import Places, own_folder
from trialrun.run.remote.returned import RECORD, WORKSPACE
from trialrun.run.remote.transfer import send, walk
from trialrun.stages.workspace import files
from trialrun.trial.backend import Session
from trialrun.trial.blame import message_for
from trialrun_core import Phase, PhaseDetail

RECORDS = "records"


class ServedTrial:
    """It is also the `Watcher` of its attempt."""

    def __init__(self, link: Link, places: Places, number: int, *, has_folder: bool) -> None:
        self._link, self._places, self._number = link, places, number
        self._folder = Path(places.root, RECORDS, str(number)) if has_folder else None
        self._sent: dict[str, tuple[int, int]] = {}
        self._early: asyncio.Task[None] | None = None
        self._attempt: asyncio.Future[Outcome] | None = None
        self._cancelled = False

    def phase(self, phase: Phase, detail: PhaseDetail | None = None) -> None:
        self._link.post("phase", self._number, phase, detail and detail.to_dict())
        if self._folder and not self._early and (self._folder / CHECKPOINT).exists():
            # A kill during slow grading must not cost the agent's run.
            self._early = asyncio.create_task(self._send_record())

    def spent(self, tokens: int, dollars: float | None) -> None:
        self._link.post("spent", self._number, tokens, dollars)

    def rate_limited(self, seconds: float | None) -> None:
        self._link.post("rate-limited", self._number, seconds)

    def warn(self, message: str) -> None:
        self._link.post("warning", self._number, message)

    def cancel(self) -> None:
        if self._attempt and not self._cancelled:
            self._attempt.cancel()
        self._cancelled = True

    async def serve(self, session: Session, redactor: Redactor, data: bytes) -> None:
        try:
            work = WorkItem.model_validate_json(data)
            stimulus = work.item.stimulus
            # The keys that a spec names have this machine's values.
            named = [stimulus.environment, work.judge_provider, work.executor, *stimulus.graders]
            redactor.learn([one.to_dict() for one in named if one])
            if outcome := await self._run(session, work):
                self._link.post("outcome", self._number, body=outcome.to_json())
            else:
                self._link.post("cancelled", self._number)
        except Exception as error:
            # Another worker's disk may have room.
            retryable = isinstance(error, RecordError | OSError)
            self._link.post("failure", self._number, redactor.text(message_for(error)), retryable)
        finally:
            for folder in (self._folder, Path(self._places.root, own_folder(self._number))):
                if folder and folder.exists():
                    with suppress(OSError):
                        await blocking(files.remove, folder)

    async def _run(self, session: Session, work: WorkItem) -> Outcome | None:
        if self._cancelled:
            return None
        for folder in (self._folder, work.replay and work.replay.workspace):
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
        self._attempt = asyncio.ensure_future(session.run(work, self._folder, self))
        await asyncio.wait([self._attempt])
        if self._early:
            await self._early
        await self._send_record()
        if self._attempt.cancelled():
            return None
        if work.workspace and files.is_folder(work.workspace):
            await self._send_workspace(str(work.workspace))
        return self._attempt.result()

    async def _send_record(self) -> None:
        """What has changed since the last time. A checkpoint follows the files that it needs."""
        if self._folder is None:
            return
        top = str(self._folder)
        for path in sorted(walk(top), key=lambda path: path == f"{top}/{CHECKPOINT}"):
            status, name = os.lstat(path), path.removeprefix(top)
            if files.is_folder(path) or self._sent.get(path) == (
                status.st_size,
                status.st_ctime_ns,
            ):
                continue
            self._sent[path] = status.st_size, status.st_ctime_ns
            if name.count("/") == 1 and name.endswith((".json", ".jsonl")):
                with open(path, "rb") as file:
                    data = self._places.restored(file.read(), self._number)
                await send(self._link, self._number, path, RECORD + name, content=data)
            else:
                await send(self._link, self._number, path, RECORD + name)

    async def _send_workspace(self, top: str) -> None:
        try:
            for path in walk(top):
                await send(self._link, self._number, path, WORKSPACE + path.removeprefix(top))
        except OSError as error:
            self.warn(f"could not bring back all of the workspace: {error}")
