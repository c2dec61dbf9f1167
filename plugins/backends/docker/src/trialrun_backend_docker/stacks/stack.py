"""One trial's container, with the services that run beside it."""

import asyncio
import contextlib
import errno
import os
import time
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from trialrun_backend_docker.engine import Engine, call
from trialrun_backend_docker.proxies import without_proxies
from trialrun_backend_docker.stacks.guard import Guard
from trialrun_backend_docker.stacks.health import Watched
from trialrun_backend_docker.stacks.images import Image, Images
from trialrun_backend_docker.stacks.model import MAIN, Layout, Service
from trialrun_backend_docker.stacks.mounts import Mounts, bind_option
from trialrun_backend_docker.stacks.resources import Quotas, gpu_options, limit_options
from trialrun_backend_docker.stacks.variables import HostVariables, fits_a_line
from trialrun_core import SetupError

_START_SECONDS = 3600
_T = TypeVar("_T")


@dataclass(frozen=True)
class Main:
    name: str
    user: str
    workdir: str


class Stack:
    def __init__(
        self, layout: Layout, engine: Engine, images: Images, quotas: Quotas, host: HostVariables
    ) -> None:
        self._quotas = quotas
        self.offline = layout.offline
        self._layout, self._services, self._images = layout, layout.services, images
        self._engine, self._program, self._host = engine, engine.program, host
        self._guard = Guard(engine.program)
        self._mounts = Mounts(layout, self._guard, engine.program)
        self._waiting = set(layout.services)
        # On this machine's network, main cannot ask the engine where the others are.
        is_apart = self._services[MAIN].network_mode == "host" and len(self._services) > 1
        self._hosts = self._guard.folder / "hosts" if is_apart else None

    def name_of(self, service: str) -> str:
        if service not in self._services:
            known = ", ".join(sorted(self._services))
            raise OSError(errno.ENOENT, f'there is no service "{service}", only {known}')
        return f"{self._guard.name}-{service}"

    async def start(self, options: Sequence[str] = ()) -> Main:
        """`options` add to those that main is created with."""
        container, began = self._layout.container, time.monotonic()
        seconds = container.start_timeout.seconds if container.start_timeout else _START_SECONDS
        sources = (one.source for one in self._services.values())
        found = await _together(self._images.get(one, self._host, seconds) for one in sources)
        images = dict(zip(self._services, found, strict=True))
        try:
            async with asyncio.timeout(seconds - (time.monotonic() - began)):
                await self._create_all(images, options)
                await self._start_all(images)
        except TimeoutError:
            late = ", ".join(f'"{one}"' for one in sorted(self._waiting or self._services))
            raise SetupError(f"after the {seconds:g}s to start, {late} was not ready") from None
        main, config = self._services[MAIN], images[MAIN].config
        user = container.user or main.user or config.get("User") or "root"
        workdir = container.workdir or main.workdir or config.get("WorkingDir") or "/"
        return Main(self.name_of(MAIN), user, workdir)

    async def stop_main(self) -> None:
        await call(self._program, "stop", self.name_of(MAIN))

    async def start_main(self) -> None:
        await call(self._program, "start", self.name_of(MAIN))

    async def why_stopped(self) -> str | None:
        """None if main still runs."""
        main = self._watch(MAIN)
        try:
            code = await main.exit_code()
        except SetupError as error:
            return str(error)
        return None if code is None else str(await main.exited(code))

    async def remove(self) -> None:
        await self._guard.remove()

    def _watch(self, service: str) -> Watched:
        return Watched(self._program, self.name_of(service), service)

    def _network(self, name: str) -> str:
        return self._layout.networks[name].external or f"{self._guard.name}-{name}"

    async def _create_all(self, images: dict[str, Image], options: Sequence[str]) -> None:
        layout = self._layout
        has_more = len(self._services) > 1 or layout.networks or self._mounts.has_volumes
        await self._guard.start(only="" if has_more else self.name_of(MAIN))
        for name, network in layout.networks.items():
            if not network.external:
                await self._guard.create("network", *network.options, self._network(name))
        await self._mounts.create(images[MAIN].id)
        if self._hosts:
            self._hosts.write_bytes(Path("/etc/hosts").read_bytes())
            self._hosts.chmod(0o644)
            for name, address in self._services[MAIN].hosts:
                self._add_host(address.replace("host-gateway", "127.0.0.1"), [name])
            self._add_host("127.0.0.1", [MAIN])
            options = [*options, bind_option(self._hosts, "/etc/hosts", read_only=True)]
        for name, service in self._services.items():
            await self._create(service, images[name], options if name == MAIN else ())

    async def _create(self, service: Service, image: Image, extra: Sequence[str]) -> None:
        name, (first, *others) = self.name_of(service.name), service.networks or [""]
        long = {key: value for key, value in service.env.items() if not fits_a_line(value)}
        variables, own = self._host.hand_over("--env", long)
        # In a file, since every user of the machine can read a command line.
        lines = (f"{key}={value}\n" for key, value in service.env.items() if key not in long)
        (file := self._guard.folder / f"{service.name}.env").write_bytes(
            os.fsencode("".join(lines))
        )
        command = service.command or []
        options = [
            f"--name={name}",
            f"--env-file={file}",
            *variables,
            *self._options(service),
            *extra,
        ]
        if any(one.startswith("--mount") for one in options):
            # SELinux would refuse the mounts, and relabelling would change the user's files.
            options.append("--security-opt=label=disable")
        if service.entrypoint is not None:
            options.append(f"--entrypoint={''.join(service.entrypoint[:1])}")
            command = [*service.entrypoint[1:], *command]
        if first:
            options.append(f"--network={self._network(first)}")
            options += (
                one.replace("--alias", "--network-alias") for one in self._on(first, service)
            )
        storage = self._layout.container.storage_mb if service.name == MAIN else None
        with without_proxies() as base:
            env = {**(base or os.environ), **own}
            await self._create_within(storage, [*options, image.id, *command], env)
        for network in others:
            joined = *self._on(network, service), self._network(network), name
            await call(self._program, "network", "connect", *joined)

    async def _create_within(
        self, storage: int | None, argv: list[str], env: dict[str, str]
    ) -> None:
        tries = storage is not None and self._quotas.may_work
        if tries:
            with contextlib.suppress(SetupError):
                limit = f"--storage-opt=size={storage}m"
                await self._guard.create("container", limit, *argv, env=env)
                return
        await self._guard.create("container", *argv, env=env)
        if tries:
            self._quotas.may_work = False

    def _on(self, network: str, service: Service) -> list[str]:
        # On a network that trials share, a name would lead to any of them.
        names = () if self._layout.networks[network].external else (service.name, *service.aliases)
        return [*(f"--alias={one}" for one in names), *service.networks[network]]

    def _options(self, service: Service) -> list[str]:
        engine, types = self._engine, self._layout.container.gpu_types
        given = {
            "user": service.user,
            "workdir": service.workdir,
            "network": service.network_mode,
            "platform": service.platform,
            **{key: f"container:{self.name_of(other)}" for key, other in service.shares.items()},
        }
        hosts = list(service.hosts)
        if self._hosts and service.networks:
            hosts.append((MAIN, "host-gateway"))
        return [
            *("--pull=never", "--stop-timeout=0", "--no-healthcheck"),
            # The engine's resolver would otherwise ask this machine's for names outside.
            *["--dns=127.0.0.1"] * bool(self.offline and service.networks),
            *(f"--{key}={value}" for key, value in given.items() if value),
            *(f"--add-host={name}:{address}" for name, address in hosts),
            *limit_options(service, engine),
            *gpu_options(service.gpus, types, engine),
            *map(self._mounts.option, service.volumes),
            *service.options,
        ]

    async def _start_all(self, images: dict[str, Image]) -> None:
        checks = {
            name: {**(images[name].config.get("Healthcheck") or {}), **service.health}
            for name, service in self._services.items()
        }
        started = {name: asyncio.Event() for name in self._services}
        ready = {name: asyncio.Event() for name in self._services}
        needs = [need for one in self._services.values() for need in one.needs.items()]

        async def start(name: str, service: Service) -> None:
            for other, condition in service.needs.items():
                await (started if condition == "service_started" else ready)[other].wait()
            await self._start(service)
            started[name].set()
            if (name, "service_completed_successfully") in needs:
                await self._watch(name).until_done()
            elif (checks[name].get("Test") or ["NONE"])[0] != "NONE":
                await self._watch(name).until_healthy(checks[name])
            elif (name, "service_healthy") in needs:
                raise SetupError(
                    f'a service waits for "{name}" to be healthy; give it a healthcheck'
                )
            ready[name].set()
            self._waiting.remove(name)

        await _together(start(*one) for one in self._services.items())
        if self._layout.container.compose or images[MAIN].config.get("Entrypoint"):
            await _together(map(self._check, self._services))

    async def _start(self, service: Service) -> None:
        try:
            await call(self._program, "start", self.name_of(service.name))
        except SetupError as error:
            raise SetupError(f'cannot start the container "{service.name}": {error}') from None
        if self._hosts and service.networks:
            found = (await self._watch(service.name).inspect())["NetworkSettings"].get("Networks")
            for network, options in service.networks.items():
                aliases = (one.partition("=")[2] for one in options if one.startswith("--alias"))
                if address := (found or {}).get(self._network(network), {}).get("IPAddress"):
                    self._add_host(address, [service.name, *service.aliases, *aliases])

    def _add_host(self, address: str, names: Sequence[str]) -> None:
        assert self._hosts
        with self._hosts.open("a") as file:
            file.write(f"\n{address} {' '.join(names)}\n")

    async def _check(self, name: str) -> None:
        """A service may have finished its job, but main must run."""
        code = await self._watch(name).exit_code()
        if code or (code == 0 and name == MAIN):
            raise await self._watch(name).exited(code)


async def _together(work: Iterable[Coroutine[Any, Any, _T]]) -> list[_T]:
    """The first failure cancels the others."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one) for one in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
