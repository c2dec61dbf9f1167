"""The client's end of a channel: it hands out trials, and stores what comes back."""

import asyncio
import itertools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from trialrun.base.calling import to_the_end
from trialrun.base.redaction import Redactor
from trialrun.inputs.plugins import Configurer
from trialrun.model.work import Outcome, Watcher, WorkItem
from trialrun.run.remote.link import NO_TRIAL, Link, Message
from trialrun.run.remote.packing import Packer
from trialrun.run.remote.places import Places, own_folder
from trialrun.run.remote.returned import Returned
from trialrun.run.remote.transfer import Entry, Inbox, send, walk
from trialrun.trial.backend import Channel
from trialrun_core import PhaseDetail, TrialrunError

_CANCEL_SECONDS = 20.0

Arrivals = asyncio.Queue[Message | Entry | None]
"""None means that nothing more will come."""


class Remote:
    """A `RemoteSession`. A trial is sent once, and only its own answer can end it."""

    def __init__(
        self, channel: Channel, name: str, configurer: Configurer, redactor: Redactor
    ) -> None:
        self._channel, self._name = channel, name
        self._configurer, self._redactor = configurer, redactor
        self._link, self._places = Link(channel), Places("")
        self._numbers = itertools.count(NO_TRIAL + 1)
        self._arrivals = {NO_TRIAL: Arrivals()}
        self._why_lost: str | None = None
        self._pumps = [
            asyncio.create_task(self._link.keep_sending()),
            asyncio.create_task(self._keep_receiving()),
        ]
        for pump in self._pumps:
            pump.add_done_callback(self._lose)

    @property
    def lost(self) -> bool:
        return self._why_lost is not None

    async def start(self, packer: Packer, upload: Sequence[Path], env: Mapping[str, str]) -> None:
        versions, root = (await self._answer()).values[:2]
        self._places = Places(root)
        packer.check(versions)
        try:
            await packer.send(self._link, self._places, upload)
        except ConnectionError:
            pass  # The answer says why.
        except OSError as error:
            raise TrialrunError(f"cannot send it {error.filename}: {error.strerror}") from None
        self._link.post("kit", body=packer.kit(self._places, env).to_json())
        await self._answer()

    async def run(self, work: WorkItem, folder: Path | None, watcher: Watcher) -> Outcome:
        trial, returned = next(self._numbers), Returned(work, folder, self._redactor)
        self._arrivals[trial] = Arrivals()
        try:
            await self._hand_over(trial, work, folder)
        except OSError as error:
            del self._arrivals[trial]
            if self.lost or isinstance(error, ConnectionError):
                return self._loss(returned)
            return returned.failure(f"cannot send {error.filename}: {error}", retryable=False)
        following = asyncio.create_task(self._follow(trial, returned, watcher))
        try:
            return await asyncio.shield(following)
        except asyncio.CancelledError:
            # Its log so far, and its checkpoint, are still to come.
            self._link.post("cancel", trial)
            await to_the_end(asyncio.wait([following], timeout=_CANCEL_SECONDS))
            raise
        finally:
            following.cancel()
            del self._arrivals[trial]

    async def close(self) -> None:
        self._pumps[0].cancel()
        await asyncio.wait(self._pumps)
        with suppress(Exception):
            await self._channel.close()

    async def _answer(self) -> Message:
        answer = await self._arrivals[NO_TRIAL].get()
        if not isinstance(answer, Message):
            raise ConnectionError(self._why_lost)
        if answer.kind == "refusal":
            raise TrialrunError(self._text(answer.values[0]))
        return answer

    async def _hand_over(self, trial: int, work: WorkItem, folder: Path | None) -> None:
        await self._link.make_room()
        for top in self._evidence_folders(work, folder):
            real, name = os.path.realpath(top), own_folder(trial) + os.path.abspath(top)
            for path in walk(real, work.never_staged):
                await send(self._link, trial, path, name + path.removeprefix(real))
        data, redactor = self._places.work(work, trial).to_json(), self._redactor
        # These are in the spec, so they go anyway. It needs to know that they are secrets.
        held = redactor.checks(redactor.data(data)) if redactor.holds_secret(data) else {}
        self._link.post("run", trial, folder is not None, redactor.restorable(held), body=data)

    def _evidence_folders(self, work: WorkItem, folder: Path | None) -> list[str]:
        """Those of a replay that will be read. Its workspace may be the user's whole project."""
        if work.replay is None:
            return []
        stimulus, trajectory = work.item.stimulus, work.replay.trajectory
        entries = () if work.item.run.skip_grade else stimulus.graders
        graded = any(one.may_read_workspace for one in self._configurer.graders(entries))
        wanted = [
            (work.replay.workspace, graded or (folder and stimulus.artifacts)),
            (trajectory.artifact_dir, graded or folder),
            (trajectory.assets_dir, graded),
        ]
        return [str(path) for path, needed in wanted if path and needed and os.path.isdir(path)]

    async def _follow(self, trial: int, returned: Returned, watcher: Watcher) -> Outcome:
        arrivals = self._arrivals[trial]
        while not (self.lost and arrivals.empty()):
            match await arrivals.get():
                case Entry() as entry:
                    await returned.take(entry)
                case Message("phase", _, [phase, detail]):
                    watcher.phase(phase, detail and PhaseDetail.model_validate(detail))
                case Message("spent", _, [tokens, dollars]):
                    watcher.spent(tokens, dollars)
                case Message("rate-limited", _, [seconds]):
                    watcher.rate_limited(seconds)
                case Message("warning", _, [text]):
                    watcher.warn(self._text(text, trial))
                case Message("failure", _, [text, retryable]):
                    message = f"worker {self._name}: {self._text(text, trial)}"
                    return returned.failure(message, retryable=retryable)
                case Message("outcome", _, _, body):
                    try:
                        return returned.outcome(self._places.restored(body, trial))
                    except ValueError as error:
                        message = f"worker {self._name} sent a result that cannot be read: {error}"
                        return returned.failure(message, retryable=False)
                case Message("cancelled"):
                    raise asyncio.CancelledError
        return self._loss(returned)

    async def _keep_receiving(self) -> None:
        inbox = Inbox()
        while True:
            message = await self._link.next()
            arrived = inbox.take(message) if message.kind in Inbox.KINDS else message
            if arrived and message.trial in self._arrivals:
                self._arrivals[message.trial].put_nowait(arrived)

    def _lose(self, pump: "asyncio.Task[None]") -> None:
        error = None if pump.cancelled() else pump.exception()
        if not self.lost:
            self._why_lost = str(error or "") or "the connection ended"
            for one in self._pumps:
                one.cancel()
            for arrivals in self._arrivals.values():
                arrivals.put_nowait(None)

    def _loss(self, returned: Returned) -> Outcome:
        why = self._why_lost or "the connection ended"
        return returned.failure(f"worker {self._name} was lost: {why}", retryable=True)

    def _text(self, text: str, trial: int | None = None) -> str:
        return self._redactor.text(self._places.restored(text.encode(), trial).decode())
