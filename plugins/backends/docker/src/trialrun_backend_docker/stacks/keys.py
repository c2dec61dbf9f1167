"""The allow-list: what each key of a Compose service comes to. Any other key is refused."""

import os
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trialrun_backend_docker.stacks import values
from trialrun_backend_docker.stacks.compose import ComposeFile, join
from trialrun_backend_docker.stacks.model import Build, Refusal, Service, Volume

# They only matter to Compose, to a slow stop, or to this machine's other programs.
_WITHOUT_EFFECT = (
    *("annotations", "attach", "develop", "labels", "logging", "profiles", "pull_policy"),
    *("stop_grace_period", "stop_signal"),
)
_SWITCHES = {"init": "init", "read_only": "read-only", "stdin_open": "interactive", "tty": "tty"}
_OPTIONS = {
    "cap_drop": "cap-drop",
    "cpu_shares": "cpu-shares",
    "cpuset": "cpuset-cpus",
    "dns": "dns",
    "dns_opt": "dns-option",
    "dns_search": "dns-search",
    "expose": "expose",
    "group_add": "group-add",
    "hostname": "hostname",
    "mac_address": "mac-address",
    "mem_reservation": "memory-reservation",
    "shm_size": "shm-size",
    "tmpfs": "tmpfs",
}
_GUARDED = {
    "cap_add": ("cap-add", "it adds capabilities"),
    "cgroup": ("cgroupns", "it chooses a namespace, which may be this machine's"),
    "devices": ("device", "it uses this machine's devices"),
    "runtime": ("runtime", "it chooses the program that confines it"),
    "userns_mode": ("userns", "it chooses a namespace, which may be this machine's"),
    "uts": ("uts", "it chooses a namespace, which may be this machine's"),
}
_NAMESPACES = {"network_mode": "network", "pid": "pid", "ipc": "ipc"}
_LIMITS: dict[str, tuple[str, Callable[[Any], float]]] = {
    "cpus": ("cpus", values.number),
    "mem_limit": ("memory", values.size),
    "memory": ("memory", values.size),
    "pids_limit": ("pids-limit", values.number),
    "pids": ("pids-limit", values.number),
}
_BUILD_KEYS = "context", "dockerfile", "dockerfile_inline", "args", "target", "network", "labels"
_CONDITIONS = "service_started|service_healthy|service_completed_successfully"
_TIMES = {
    "interval": "Interval",
    "timeout": "Timeout",
    "start_period": "StartPeriod",
    "start_interval": "StartInterval",
}


class ServiceReader:
    """Each `_key_NAME` method reads that key."""

    def __init__(self, name: str, file: ComposeFile, folder: Path) -> None:
        self.service = Service(name)
        self._file, self._folder, self._need = file, folder, file.checker.need

    def read(self, key: str, value: Any) -> None:
        if key in _SWITCHES:
            self.service.options += [f"--{_SWITCHES[key]}"] * values.flag(value)
        elif key in _OPTIONS:
            self._add(_OPTIONS[key], *values.items(value))
        elif key in _GUARDED:
            if listed := values.items(value):
                self._need(key, _GUARDED[key][1])
                self._add(_GUARDED[key][0], *listed)
        elif key in _NAMESPACES:
            self._namespace(key, values.text(value))
        elif key in ("cpus", "mem_limit", "pids_limit"):
            self._limit(key, value)
        elif key in ("secrets", "configs"):
            for one in values.items(value):
                self._secret(key, one)
        elif method := getattr(self, f"_key_{key}", None):
            method(value)
        elif key not in _WITHOUT_EFFECT:
            raise Refusal("this key is not supported; remove it")

    def _add(self, option: str, *given: Any) -> None:
        self.service.options += [f"--{option}={values.text(one)}" for one in given]

    def _limit(self, key: str, value: Any) -> None:
        option, parse = _LIMITS[key]
        if (limit := parse(value)) > 0:
            self.service.limits[option] = limit

    def _namespace(self, key: str, mode: str) -> None:
        if mode.startswith("service:"):
            self.service.shares[_NAMESPACES[key]] = other = mode.removeprefix("service:")
            self.service.needs.setdefault(other, "service_started")
            return
        if mode not in ("none", "private", "shareable"):
            self._need(key, f'"{mode}" is shared with this machine or its other containers')
        if key == "network_mode":
            self.service.network_mode = mode
        else:
            self._add(key, mode)

    def _key_image(self, value: Any) -> None:
        self.service.image = values.image(value)

    def _key_platform(self, value: Any) -> None:
        self.service.platform = values.matching(value, r"linux(/\w+){0,2}", "a Linux platform")

    def _key_build(self, value: Any) -> None:
        keys, files = values.table(value, _BUILD_KEYS), self._file.files
        context = files.context(keys.get("context", self._folder))
        dockerfile: Path | str
        if "dockerfile_inline" in keys:
            dockerfile = values.text(keys["dockerfile_inline"])
        else:
            dockerfile = files.file(join(context, keys.get("dockerfile", "Dockerfile")))
        options = [
            f"--{key}={values.name(keys[key])}" for key in ("target", "network") if key in keys
        ]
        if keys.get("network", "none") not in ("none", "default"):
            self._need("network_mode", "it builds on a network of this machine")
        args = self._variables(keys.get("args", {}))
        self._file.host.hand_over("--build-arg", args)
        self.service.build = Build(context, dockerfile, tuple(args.items()), tuple(options))

    def _variables(self, given: dict[str, Any]) -> dict[str, str]:
        file = self._file
        if unknown := [key for key in given if given[key] is None and key not in file.known]:
            raise file.host.refusal(*unknown)
        return {
            values.variable(key): values.text(file.known[key] if one is None else one)
            for key, one in given.items()
        }

    def _key_environment(self, value: Any) -> None:
        self.service.env |= self._variables(value)

    def _key_env_file(self, value: Any) -> None:
        file, env = self._file, dict[str, str]()
        for one in value:
            keys = values.table(one, ("path", "required"))
            if values.flag(keys.get("required", True)) or file.files.find(keys["path"]).exists():
                text = file.files.text(keys["path"])
                env |= self._variables(file.host.read_dotenv(text, file.known))
        self.service.env = env | self.service.env

    def _key_command(self, value: Any) -> None:
        self.service.command = values.words(value)

    def _key_entrypoint(self, value: Any) -> None:
        self.service.entrypoint = values.words(value)

    def _key_user(self, value: Any) -> None:
        self.service.user = values.text(value)

    def _key_working_dir(self, value: Any) -> None:
        self.service.workdir = values.target(value)

    def _key_container_name(self, value: Any) -> None:
        self.service.aliases.append(values.name(value))  # As a name, it would clash.

    def _key_restart(self, value: Any) -> None:
        policy = "no" if value is False else values.text(value)
        # With these, it would come back after a power cut, with nobody left to remove it.
        self._add("restart", "on-failure" if policy in ("always", "unless-stopped") else policy)

    def _key_privileged(self, value: Any) -> None:
        if values.flag(value):
            self._need("privileged", "privileged mode gives it this whole machine")
            self.service.options.append("--privileged")

    def _key_security_opt(self, value: Any) -> None:
        for one in map(values.text, values.items(value)):
            if not re.fullmatch("no-new-privileges([:=]true)?", one):
                self._need("security_opt", "it changes how it is confined")
            kind, _, profile = one.replace(":", "=", 1).partition("=")
            if kind == "seccomp" and profile not in ("unconfined", "builtin"):
                one = f"seccomp={self._file.files.file(join(self._folder, profile))}"
            self._add("security-opt", one)

    def _key_ports(self, value: Any) -> None:
        for one in values.items(value):
            self._need("ports", "it opens a port of this machine, which services do not need")
            if isinstance(one, dict):
                keys = values.table(one, ("host_ip", "published", "target", "protocol", "mode"))
                parts = (
                    values.text(keys.get(key, "")) for key in ("host_ip", "published", "target")
                )
                one = f"{':'.join(parts).lstrip(':')}/{values.text(keys.get('protocol', 'tcp'))}"
            self._add("publish", one)

    def _key_sysctls(self, value: Any) -> None:
        # The engine takes only those of the container's own namespaces.
        self._add("sysctl", *(f"{key}={values.text(one)}" for key, one in value.items()))

    def _key_ulimits(self, value: Any) -> None:
        for key, one in values.table(value).items():
            both = (one.get("soft"), one.get("hard")) if isinstance(one, dict) else (one,)
            self._add("ulimit", f"{key}={':'.join(map(values.text, both))}")

    def _key_extra_hosts(self, value: Any) -> None:
        listed = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
        for one in values.items(listed):
            entry = values.matching(one, r"[\w.-]+[=:][\w.:\[\]-]+", "name=address")
            name, address = re.split("[=:]", entry, maxsplit=1)
            self.service.hosts.append((name, address.strip("[]")))

    def _key_gpus(self, value: Any) -> None:
        self._need("devices", "it uses this machine's GPUs")
        for one in values.items(value):
            keys = {} if one == "all" else values.table(one, ("driver", "count", "capabilities"))
            count = keys.get("count", "all")
            self.service.gpus = -1 if count == "all" else int(values.number(count))

    def _key_deploy(self, value: Any) -> None:
        resources = values.table(value, ["resources"]).get("resources")
        keys = values.table(resources, ("limits", "reservations"))
        for key, limit in values.table(keys.get("limits"), ("cpus", "memory", "pids")).items():
            self._limit(key, limit)
        reserved = values.table(keys.get("reservations"), ("cpus", "memory", "devices"))
        self._add("memory-reservation", *values.items(reserved.get("memory")))
        if reserved.get("devices"):
            self._key_gpus(reserved["devices"])

    def _key_depends_on(self, value: Any) -> None:
        for name, one in values.table(value).items():
            keys = values.table(one, ("condition", "restart", "required"))
            condition = keys.get("condition", "service_started")
            other = self._file.sections["services"].get(name)
            if values.flag(keys.get("required", True)) or (
                other and not other.keys.get("profiles")
            ):
                what = f"one of {_CONDITIONS.replace('|', ', ')}"
                self.service.needs[name] = values.matching(condition, _CONDITIONS, what)

    def _key_links(self, value: Any) -> None:
        for one in values.items(value):
            name, _, alias = values.text(one).partition(":")
            if alias not in ("", name):
                raise Refusal(f'give "{name}" the alias under its own `networks` instead')
            self.service.needs.setdefault(name, "service_started")

    def _key_healthcheck(self, value: Any) -> None:
        keys, health = (
            values.table(value, ("test", "retries", "disable", *_TIMES)),
            self.service.health,
        )
        health |= {_TIMES[key]: values.nanoseconds(keys[key]) for key in keys.keys() & _TIMES}
        if "retries" in keys:
            health["Retries"] = values.number(keys["retries"])
        if values.flag(keys.get("disable", False)):
            health["Test"] = ["NONE"]
        elif test := keys.get("test"):
            words = values.words(test if isinstance(test, list) else ["CMD-SHELL", test])
            if words != ["NONE"] and (words[0] not in ("CMD", "CMD-SHELL") or len(words) < 2):
                raise Refusal("`test` must be CMD or CMD-SHELL, and then a command")
            health["Test"] = words

    def _key_networks(self, value: Any) -> None:
        for name, one in values.table(value).items():
            keys = values.table(one, ("aliases", "ipv4_address"))
            options = [f"--alias={values.name(one)}" for one in values.items(keys.get("aliases"))]
            options += [
                f"--ip={values.text(one)}" for one in values.items(keys.get("ipv4_address"))
            ]
            self.service.networks[name] = options

    def _key_volumes(self, value: Any) -> None:
        known = "type", "source", "target", "read_only", "bind", "volume", "tmpfs", "consistency"
        for one in value:
            keys = values.table(one, known)
            values.table(keys.get("bind"), ("create_host_path", "selinux"))
            kind = values.matching(keys.get("type"), "bind|volume|tmpfs", "bind, volume or tmpfs")
            source, target = keys.get("source", ""), values.target(keys.get("target"))
            read_only = values.flag(keys.get("read_only", False))
            if kind == "tmpfs":
                size = values.table(keys.get("tmpfs"), ["size"]).get("size", 0)
                self._add("tmpfs", f"{target}:size={values.size(size):.0f}" if size else target)
            elif kind == "bind" and self._is_folder_of_main(source):
                self._mount(Volume("folder", os.path.normpath(source), target, read_only))
            elif kind == "bind":
                self._bind(source, target, read_only)
            elif source:
                empty = values.flag(
                    values.table(keys.get("volume"), ["nocopy"]).get("nocopy", False)
                )
                self._mount(Volume("named", values.name(source), target, read_only, empty))
            else:
                self._mount(Volume("anonymous", "", target))

    def _is_folder_of_main(self, source: Path) -> bool:
        path = Path(os.path.normpath(source))
        is_own = path.is_relative_to(self._file.files.root)
        return not is_own and any(map(path.is_relative_to, self._file.folders))

    def _mount(self, volume: Volume) -> None:
        others = (one for one in self.service.volumes if Path(one.target) != Path(volume.target))
        self.service.volumes = [*others, volume]

    def _bind(self, source: Path, target: str, read_only: bool) -> None:
        files = self._file.files
        real = files.mounted(source)
        is_own = real.is_relative_to(files.root)
        if not is_own and not os.path.exists(real):
            raise Refusal(f"there is no {real} to mount")
        self._mount(Volume("own" if is_own else "host", str(real), target, read_only))

    def _secret(self, section: str, value: Any) -> None:
        file = self._file
        # Compose, too, ignores the owner and mode of a file.
        given = value if isinstance(value, dict) else {"source": value}
        use = values.table(given, ("source", "target", "uid", "gid", "mode"))
        name = values.text(use.get("source"))
        if not (entry := file.sections[section].get(name)):
            raise Refusal(f'"{name}" is not under the top-level `{section}`')
        folder = "/run/secrets" if section == "secrets" else "/"
        target = values.target(posixpath.join(folder, values.text(use.get("target", name))))
        with file.checker.at(entry.place):
            keys = values.table(entry.keys, ("file", "environment", "content", "name"))
            if "file" in keys:
                file.files.file(path := join(entry.folder, keys["file"]))
                self._bind(path, target, read_only=True)
            elif "environment" in keys:
                content = file.host.get(values.text(keys["environment"]), file.known)
                self._mount(Volume("text", content, target, read_only=True))
            else:
                self._mount(Volume("text", values.text(keys.get("content")), target, True))
