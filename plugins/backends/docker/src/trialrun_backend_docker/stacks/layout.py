"""A `Container`, its Compose file and the backend's arguments, merged into one `Layout`."""

import graphlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.stacks import values
from trialrun_backend_docker.stacks.compose import ComposeFile, Entry
from trialrun_backend_docker.stacks.files import TaskFiles
from trialrun_backend_docker.stacks.keys import ServiceReader
from trialrun_backend_docker.stacks.model import (
    MAIN,
    Checker,
    Layout,
    Network,
    Refusal,
    Service,
    Volume,
    Wanted,
)
from trialrun_backend_docker.stacks.variables import HostVariables, fits_a_line

# The shell collects orphans, and outlasts an agent that kills every `sleep`.
_IDLE = ["sh", "-c", "while sleep 86400 || [ $? -gt 128 ]; do :; done"]
_PROXIES = {"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"}
_USERS = "the user's"
"""The network that `task-network` names. No Compose file can give one this name."""
_NETWORK_KEYS = "name", "labels", "attachable", "internal", "external", "driver", "driver_opts"
_MAX_SERVICES = 100


class LayoutReader:
    def __init__(self, wanted: Wanted, config: DockerConfig) -> None:
        self._wanted, self._container, self._config = wanted, wanted.container, config
        self.checker, self._host = Checker(config.allow), HostVariables(config, wanted.side)
        self._folder = wanted.folder.resolve()
        answers = wanted.answers if wanted.side == "task" else ()
        self._files = TaskFiles(self._folder / self._container.root, answers, self.checker)
        self._network = config.task_network if wanted.side == "task" else config.grade_network
        self._offline = "none" in (self._network, self._container.network)

    def read(self) -> Layout:
        """It is fit to start only if `checker` has found no problem."""
        with self.checker.at("container.root"):
            if not Path(os.path.normpath(self._folder / self._container.root)).is_relative_to(
                self._folder
            ):
                self.checker.need("outside-paths", "it is outside the spec's folder")
        env = self._resolve("env")
        known = {**self._host.passed, **env, **self._resolve("compose_env")}
        file = ComposeFile(self._files, self._host, self.checker, known, self._container.folders)
        if self._container.compose:
            path = self._folder / self._container.compose
            with self.checker.at(self._files.name(path)):
                file.read(path)
        entries = {MAIN: Entry("container", self._folder, {})} | file.sections["services"]
        entries = {key: one for key, one in entries.items() if not one.keys.get("profiles")}
        services = {name: self._service(name, one, file) for name, one in entries.items()}
        main = services.setdefault(MAIN, Service(MAIN))
        self._fill_main(main, env)
        built = {one.image: one.build for one in services.values() if one.image and one.build}
        volumes: dict[str, tuple[str, ...]] = {}
        for name, service in services.items():
            # The name beside `build` is no tag, which could replace an image of the user's.
            service.build = service.build or built.get(service.image or "")
            self._finish(service, len(services))
            service.volumes = [self._volume(one, file, volumes) for one in service.volumes]
            with self.checker.at(entries[name].place if name in entries else "container"):
                self._check(service, services)
        shared = {
            one.source for s in services.values() for one in s.volumes if one.kind == "folder"
        }
        taken = {one.target for one in main.volumes}
        main.volumes += [Volume("folder", path, path) for path in sorted(shared - taken)]
        return Layout(
            container=self._container,
            services=self._in_order(services),
            networks=self._networks(services, file),
            volumes=volumes,
            offline=self._offline,
        )

    def _resolve(self, key: str) -> dict[str, str]:
        env: dict[str, str] = {}
        for name, value in getattr(self._container, key).items():
            env[name] = ""  # So that a refusal is not repeated wherever it is used.
            with self.checker.at(f"container.{key}.{name}"):
                env |= self._host.resolve({values.variable(name): value})
        return env

    def _service(self, name: str, entry: Entry, file: ComposeFile) -> Service:
        reader = ServiceReader(name, file, entry.folder)
        keys, container = dict(entry.keys), self._container
        if name == MAIN and container.image:
            keys.pop("build", None)
            keys.setdefault("image", container.image)
        elif name == MAIN and container.build:
            keys["build"] = {"context": self._folder / container.build, **keys.get("build", {})}
        for key, value in keys.items():
            with self.checker.at(f"{entry.place}.{key}"):
                reader.read(key, value)
        return reader.service

    def _fill_main(self, main: Service, env: dict[str, str]) -> None:
        container = self._container
        main.env |= env
        main.command = main.command or _IDLE
        main.gpus = main.gpus or container.gpus
        if container.cpus:
            main.limits.setdefault("cpus", container.cpus)
        if container.memory_mb:
            main.limits.setdefault("memory", container.memory_mb << 20)

    def _finish(self, service: Service, count: int) -> None:
        """Apply the backend's own arguments."""
        config = self._config
        memory = config.memory and values.size(config.memory)
        ceilings = {"cpus": config.cpus, "memory": memory, "pids-limit": config.pids_limit}
        for option, most in ceilings.items():
            if most:
                service.limits[option] = min(most, service.limits.get(option, most))
        if build := service.build:
            network = config.build_network or ("host" if self._network == "host" else "default")
            # The last one counts, and the user's `none` is final.
            own = [f"--network={network}"] * (network != "default")
            options = (*build.options, *own) if network == "none" else (*own, *build.options)
            passed = self._host.passed
            proxies = {name: passed[name] for name in passed if name.lower() in _PROXIES}
            args = tuple((proxies | dict(build.args)).items())
            service.build = replace(build, args=args, options=options)
        if service.network_mode or "network" in service.shares:
            return
        users = None if self._offline or self._network == "default" else self._network
        if count == 1 and not service.networks:
            service.network_mode = "none" if self._offline else users
        elif service.name == MAIN and users == "host":
            service.network_mode, service.networks = users, {}
        else:
            service.networks = service.networks or {"default": []}
            if service.name == MAIN and users:
                service.networks[_USERS] = []

    def _check(self, service: Service, services: dict[str, Service]) -> None:
        if not (service.image or service.build or self.checker.problems):
            raise Refusal(f'the service "{service.name}" needs an `image` or a `build`')
        if absent := service.needs.keys() - services.keys():
            raise Refusal(f'it depends on "{min(absent)}", which is no service, or has `profiles`')
        if self._offline and service.network_mode not in (None, "none"):
            raise Refusal("`network_mode` would give it a network, where it is to have none")
        if service.networks and (service.network_mode or "network" in service.shares):
            raise Refusal("it cannot have both `network_mode` and `networks`")
        if other := service.shares.get("ipc"):
            services[other].options.insert(0, "--ipc=shareable")
        long = {key: value for key, value in service.env.items() if not fits_a_line(value)}
        self._host.hand_over("--env", long)

    def _in_order(self, services: dict[str, Service]) -> dict[str, Service]:
        graph = {name: sorted(one.needs.keys() & services) for name, one in services.items()}
        with self.checker.at(self._container.compose or "container"):
            if len(services) > _MAX_SERVICES:
                raise Refusal(f"it has over the limit of {_MAX_SERVICES} services")
            try:
                return {
                    one: services[one] for one in graphlib.TopologicalSorter(graph).static_order()
                }
            except graphlib.CycleError as error:
                raise Refusal(
                    f"these depend on each other: {', '.join(error.args[1][1:])}"
                ) from None
        return services

    def _volume(
        self, volume: Volume, file: ComposeFile, made: dict[str, tuple[str, ...]]
    ) -> Volume:
        if volume.kind != "named":
            return volume
        entry = file.sections["volumes"].get(volume.source) or Entry("", Path(), {})
        with self.checker.at(entry.place):
            keys = values.table(entry.keys, ("name", "labels", "external", "driver", "driver_opts"))
            if external := self._external(volume.source, keys):
                return replace(volume, kind="external", source=external)
            made[volume.source] = self._driver(keys, "local")
        return volume

    def _networks(self, services: dict[str, Service], file: ComposeFile) -> dict[str, Network]:
        networks = {}
        for name in dict.fromkeys(name for one in services.values() for name in one.networks):
            entry = file.sections["networks"].get(name) or Entry("", Path(), {})
            with self.checker.at(entry.place):
                is_users = name == _USERS
                networks[name] = Network(self._network) if is_users else self._define(name, entry)
        return networks

    def _define(self, name: str, entry: Entry) -> Network:
        keys = values.table(entry.keys, (*_NETWORK_KEYS, "ipam"))
        external, options = self._external(name, keys), self._driver(keys, "bridge")
        if self._offline and (external or options):
            raise Refusal("it would give the services a network, where they are to have none")
        for one in values.items(values.table(keys.get("ipam"), ("config", "driver")).get("config")):
            self.checker.need("ipam", "`ipam` takes addresses that other trials may need")
            pool = values.table(one, ("subnet", "gateway", "ip_range"))
            options += tuple(f"--{k.replace('_', '-')}={values.text(v)}" for k, v in pool.items())
        if self._offline or values.flag(keys.get("internal", False)):
            options += ("--internal",)
        if self._offline:  # Or else this machine would have an address on it.
            options += ("--opt=com.docker.network.bridge.inhibit_ipv4=true",)
        return Network(external, options)

    def _external(self, name: str, keys: dict[str, Any]) -> str | None:
        """Otherwise `name` is ignored, since each trial has its own."""
        if not values.flag(keys.get("external", False)):
            return None
        self.checker.need("external", "`external` shares it with this machine's other containers")
        return values.name(keys.get("name", name))

    def _driver(self, keys: dict[str, Any], usual: str) -> tuple[str, ...]:
        driver, given = (
            values.text(keys.get("driver", usual)),
            values.table(keys.get("driver_opts")),
        )
        if driver == usual and not given:
            return ()
        self.checker.need("driver", "`driver` or `driver_opts` can reach into this machine")
        return (f"--driver={driver}", *(f"--opt={k}={values.text(v)}" for k, v in given.items()))
