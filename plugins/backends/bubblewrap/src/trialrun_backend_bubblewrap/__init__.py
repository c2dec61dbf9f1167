"""Run each trial's processes in a bubblewrap sandbox."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

from pydantic import Field

from trialrun.backend import Backend, BackendContext, BackendInfo, Session
from trialrun_backend_bubblewrap.machine import Machine, system_folders, toolchains
from trialrun_backend_bubblewrap.sandbox import ISOLATION, Bubble
from trialrun_core import PluginConfig, Registry, TrialrunError

__all__ = ["register_backends"]

Network = Literal["default", "host", "none"]


class BubblewrapConfig(PluginConfig):
    task_network: Network = Field(default="default", description="For setup and the agent.")
    grade_network: Network = Field(default="default", description="For graders' commands.")
    task_env: list[str] = Field(default=[], description="Variables to pass to the task.")
    grade_env: list[str] = Field(default=[], description="Variables to pass to graders.")
    read_only: list[str] = Field(default=[], description="More files and folders to show.")


class Bubblewrap:
    name = "bubblewrap"
    Config = BubblewrapConfig

    def describe(self, config: BubblewrapConfig) -> BackendInfo:
        offline = config.task_network == "none"
        return BackendInfo(needs=frozenset({"sandbox", "offline"} if offline else {"sandbox"}))

    def reuse_inputs(self, config: BubblewrapConfig, base: Path) -> list[str]:
        values = (os.environ.get(name, "") for name in (*config.task_env, *config.grade_env))
        return [config.model_dump_json(), *values]

    def open(self, ctx: BackendContext) -> Session:
        config: BubblewrapConfig = ctx.config
        if sys.platform != "linux":
            raise TrialrunError("it needs Linux; use --backend docker")
        extra = [ctx.base / os.path.expanduser(path) for path in config.read_only]
        for path in extra:
            if not path.exists():
                raise TrialrunError(f"read-only names {path}, which does not exist")
        networks = config.task_network, config.grade_network
        grading = _variables("grade-env", config.grade_env)
        machine = Machine(
            bwrap=_program("bwrap", "bubblewrap"),
            nsenter=_program("nsenter", "util-linux") if "none" in networks else "",
            shown=[*system_folders(), *toolchains(), *extra],
            variables={
                "task": _variables("task-env", config.task_env),
                "grading": grading,
                "judge": grading,
            },
            # A judge only calls its model, and never sees the workspace.
            online={"task": networks[0] != "none", "grading": networks[1] != "none", "judge": True},
        )
        _try_out(machine)
        return ctx.worker(lambda: Bubble(machine))


def _program(name: str, package: str) -> str:
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise TrialrunError(f"there is no {name} on PATH; install the package {package}")


def _variables(key: str, names: list[str]) -> dict[str, str]:
    for name in names:
        if name not in os.environ:
            shown = name.partition("=")[0]
            raise TrialrunError(f"{key} takes the name of a variable that is set; export {shown}")
    plain = [name for name in ("PATH", "LANG", "LC_ALL", "TZ") if name in os.environ]
    return {name: os.environ[name] for name in (*plain, *names)}


def _try_out(machine: Machine) -> None:
    offline = ["--unshare-net"] if machine.nsenter else []
    argv = [machine.bwrap, "--ro-bind", "/", "/", *ISOLATION, *offline, "/bin/sh", "-c", ":"]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise TrialrunError(
            f"it cannot start a sandbox here ({done.stderr.decode(errors='replace').strip()}); "
            "allow unprivileged user namespaces (see docs/backends.md), or use --backend docker"
        )


def register_backends(registry: Registry[Backend]) -> None:
    registry.register(Bubblewrap())
