"""A worker's end of a channel: one process, which serves one run on its stdin and stdout."""

import asyncio
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trialrun.base.calling import blocking
from trialrun.base.process.janitor import TEMP_PREFIX, Janitor, remove_temp_dir
from trialrun.base.redaction import Redactor
from trialrun.commands.remote.serving import RECORDS, ServedTrial
from trialrun.inputs.plugins import Configurer, new_plugins
from trialrun.plan.backends import find_backend
from trialrun.run.backends import Context, OpenBackend, real_paths
from trialrun.run.remote.kit import KIND_NAMED, Kit, installed_versions
from trialrun.run.remote.link import CHUNK_BYTES, NO_TRIAL, Link, Message
from trialrun.run.remote.places import Places
from trialrun.run.remote.transfer import Inbox
from trialrun.run.signals import Interrupt, run_interruptibly
from trialrun.stages import judging
from trialrun.trial.blame import message_for
from trialrun_core import TrialrunError


class Server:
    def __init__(self, link: Link, root: Path) -> None:
        self._link, self._root = link, root
        self._redactor = Redactor()
        self._plugins = new_plugins()
        self._session: OpenBackend | None = None
        self._trials: dict[int, tuple[ServedTrial, asyncio.Task[None]]] = {}

    async def serve(self) -> None:
        """Ends with a ConnectionError, when the client has gone."""
        self._link.post("hello", NO_TRIAL, installed_versions(), str(self._root))
        inbox = Inbox()
        while True:
            message = await self._link.next()
            try:
                if message.kind not in Inbox.KINDS:
                    await self._obey(message)
                elif entry := inbox.take(message):
                    await entry.save(self._root, entry.name)
            except Exception as error:
                if message.trial != NO_TRIAL:
                    raise  # The trial must not run on a part of its files.
                self._link.post("refusal", NO_TRIAL, self._redactor.text(message_for(error)))

    async def close(self) -> None:
        for trial, _ in self._trials.values():
            trial.cancel()
        await asyncio.gather(*(task for _, task in self._trials.values()), return_exceptions=True)
        if self._session:
            await self._session.close()
        self._plugins.close()

    async def _obey(self, message: Message) -> None:
        number = message.trial
        if message.kind == "kit":
            self._session = await self._open(Kit.model_validate_json(message.body))
            self._link.post("ready")
        elif message.kind == "run" and self._session:
            has_folder, secrets = message.values
            for label, value in secrets.items():
                self._redactor.add(label.partition("#")[0], value)
            trial = ServedTrial(self._link, Places(str(self._root)), number, has_folder=has_folder)
            task = asyncio.create_task(trial.serve(self._session, self._redactor, message.body))
            self._trials[number] = trial, task
            task.add_done_callback(lambda _: self._trials.pop(number))
        elif message.kind == "cancel" and number in self._trials:
            self._trials[number][0].cancel()

    async def _open(self, kit: Kit) -> OpenBackend:
        # A worker's own value of a forwarded variable is still a secret.
        self._redactor = Redactor(kit.secret_names, kit.not_secrets)
        self._redactor.learn_variables(kit.env)
        os.environ.update(kit.env)
        plugins = self._plugins
        for kind, specifier in kit.given:
            plugins.load(KIND_NAMED[kind], specifier, self._root)
        for kind, name in kit.used:
            plugins.get(KIND_NAMED[kind], name)
        for settings in kit.judges:
            if problem := judging.check(settings, plugins):
                raise TrialrunError(problem)
        chosen = find_backend(plugins, kit.backend, kit.backend_args, self._root, Path.cwd())
        view = replace(
            kit.view,
            private=kit.view.private | real_paths(["~", self._root]),
            records=kit.view.records | {self._root / RECORDS},
        )
        return await Context(
            chosen, Configurer(plugins), self._redactor, view, owns_process=True
        ).open()


class _Stdio:
    """A `Channel`. It takes the two streams for itself, so that a plugin may print."""

    async def open(self) -> "_Stdio":
        loop = asyncio.get_running_loop()
        incoming, outgoing = open(os.dup(0), "rb", 0), open(os.dup(1), "wb", 0)  # noqa: SIM115
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._reader = asyncio.StreamReader(CHUNK_BYTES)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(self._reader), incoming)
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), outgoing
        )
        self._writer = asyncio.StreamWriter(transport, protocol, None, loop)
        return self

    async def send(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    async def receive(self) -> bytes:
        return await self._reader.read(CHUNK_BYTES)

    async def close(self) -> None:
        """The streams end with the process, which is how the client knows that it has gone."""


async def _serve(interrupt: Interrupt) -> int:
    root = Path(tempfile.mkdtemp(prefix=TEMP_PREFIX)).resolve()
    (root / ".trialrun").touch()
    janitor, link = Janitor(root), Link(await _Stdio().open())
    server = Server(link, root)
    tasks = [asyncio.create_task(link.keep_sending()), asyncio.create_task(server.serve())]
    await asyncio.wait([*tasks, interrupt.heard], return_when=asyncio.FIRST_COMPLETED)
    # Sending stops first. A signal may have reached the agents too, which is not their failure.
    for task in tasks:
        task.cancel()
    ended = await asyncio.gather(*tasks, return_exceptions=True)
    with suppress(OSError, TrialrunError):
        await server.close()
    await blocking(remove_temp_dir, root)
    janitor.dismiss()
    for error in ended:
        if isinstance(error, Exception) and not isinstance(error, ConnectionError):
            print(f"error: {message_for(error)}", file=sys.stderr)
            return 1
    return 0


def main() -> None:
    sys.exit(run_interruptibly(_serve))
