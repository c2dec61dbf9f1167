"""A task as a stimulus."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trialrun_grader_harbor.settings import HealthCheck, NetworkMode, Server
from trialrun_grader_harbor.task import (
    AGENT_LOGS,
    ARTIFACTS,
    COMPOSE,
    DOCKERFILE,
    SETTINGS,
    VERIFIER_LOGS,
    Image,
    InvalidTask,
    Round,
    Task,
)

Data = dict[str, Any]
_LONGEST_SECONDS = 24 * 86400
UNLIMITED = f"{_LONGEST_SECONDS}s"
_CANARY = re.compile(r"(?i)\A(?:[^\S\n]*(?:#.*canary.*|<!--.*canary.*-->[^\S\n]*)(?:\n|\Z))*")
_LOGS = {"AGENT_LOGS": AGENT_LOGS, "VERIFIER_LOGS": VERIFIER_LOGS, "ARTIFACTS": ARTIFACTS}
# To a file, since a server that it leaves running would hold a pipe open.
_SOLVE = (
    f"log={AGENT_LOGS}/oracle.txt; bash -c '(/solution/solve.sh)' > $log 2>&1; code=$?; "
    "tail -n 20 $log; exit $code"
)


def stimulus_of(task: Task, relative: Callable[[Path], str], reward_key: str | None) -> Data:
    """Raises `InvalidTask`."""
    return _Maker(task, relative).stimulus(reward_key)


class _Maker:
    def __init__(self, task: Task, relative: Callable[[Path], str]) -> None:
        self._task, self._relative = task, relative

    def stimulus(self, reward_key: str | None) -> Data:
        task, settings, own = self._task, self._task.settings, self._task.settings.environment
        container = self._container(task.image, own.network)
        container |= _given(
            user=settings.agent.user,
            skills_dir=own.skills_dir,
            healthcheck=_health(own.healthcheck),
        )
        environment = _given(
            container=container,
            files=self._files(task.image.folder) if task.image.loose_files else None,
            mcpServers={one.name: _server(one) for one in own.mcp_servers},
            commandTimeout=UNLIMITED if settings.steps else None,
        )
        values = (value for one in task.rounds for value in one.step.verifier.env.values())
        config = _given(
            task=self._relative(task.folder),
            reward_key=reward_key,
            variables=sorted({value for value in values if value.startswith("${")}),
        )
        return {
            "name": task.folder.name,
            "agent_environment": environment,
            "constraints": {"max_duration": _duration(settings.agent.timeout_sec)},
            "graders": [{"type": "harbor", "config": config}],
            **({"steps": self._steps()} if settings.steps else self._round(task.rounds[0])),
        }

    def _steps(self) -> list[Data]:
        steps = []
        for part in self._task.rounds:
            step, files = part.step, part.folder / "workdir"
            own = _given(
                name=step.name,
                files=self._files(files) if files.is_dir() else None,
                commands=['bash "$PWD/setup.sh"'] if (files / "setup.sh").exists() else None,
                healthcheck=_health(step.healthcheck),
                user=step.agent.user,
                max_duration=_duration(step.agent.timeout_sec),
            )
            steps.append(own | self._round(part))
        return steps

    def _round(self, part: Round) -> Data:
        task, file = self._task, part.folder / "instruction.md"
        prompt = re.sub(r"\A\s*\n", "", _CANARY.sub("", task.text(file)))
        if not prompt.strip():
            raise InvalidTask(file, "it holds no instruction")
        kept = [(folder, task.copied(folder)) for folder in part.tests]
        if not (part.separate and part.separate.has_tests) and not any(
            _has(folder, only, "test.sh") for folder, only in kept
        ):
            file = part.folder / "tests/test.sh"
            why = ".harborignore leaves it out" if file.exists() else "it is missing"
            raise InvalidTask(file, f"the task needs this file, and {why}")
        grading = None
        if image := part.separate:
            network = part.step.verifier.network_mode or image.settings.network
            grading = self._container(image, network)
        own = _given(prompt=prompt, golden_script=self._solve(part))
        if grading and task.settings.steps:
            return own | {"grading_container": grading}
        return own | _given(grading_environment=grading and {"container": grading})

    def _solve(self, part: Round) -> Data | None:
        own = part.folder / "solution"
        folder = own if own.exists() else self._task.folder / "solution"
        only = self._task.copied(folder)
        if not _has(folder, only, "solve.sh"):
            return None
        return _given(
            src=self._relative(folder),
            dest="/solution",
            only=only,
            command=_SOLVE,
            env={"DEBIAN_FRONTEND": "noninteractive", **self._task.settings.solution.env},
        )

    def _files(self, folder: Path) -> list[Data]:
        self._task.copied(folder, with_rules=False)
        return [{"src": self._relative(folder), "dest": "."}]

    def _container(self, image: Image, network: NetworkMode) -> Data:
        own, folder = image.settings, image.folder
        builds, composes = (folder / DOCKERFILE).is_file(), (folder / COMPOSE).is_file()
        if builds or composes:
            self._task.copied(folder, with_rules=False)
        elif not image.name:
            message = f"is required, since environment/ has no {DOCKERFILE} or {COMPOSE}"
            raise InvalidTask(self._task.folder / SETTINGS, message, "environment.docker_image")
        memory = own.memory_mb or own.memory
        for_compose = _given(
            CONTEXT_DIR=".",
            MAIN_IMAGE_NAME="main-image",
            PREBUILT_IMAGE_NAME=image.name,
            CPUS=own.cpus and f"{own.cpus:g}",
            MEMORY=memory and f"{memory}M",
            **{f"{side}_{name}_PATH": at for name, at in _LOGS.items() for side in ("ENV", "HOST")},
        )
        return _given(
            root=self._relative(self._task.folder),
            image=image.name,
            build=builds and self._relative(folder),
            compose=composes and self._relative(folder / COMPOSE),
            compose_env=composes and for_compose,
            workdir=own.workdir,
            env=own.env,
            folders=list(_LOGS.values()),
            start_timeout=_duration(own.build_timeout_sec),
            network="none" if network == "no-network" else None,
            cpus=own.cpus,
            memory_mb=memory,
            storage_mb=own.storage_mb or own.storage,
            gpus=own.gpus,
            gpu_types=own.gpus and own.gpu_types,
        )


def _given(**values: Any) -> Data:
    return {key: value for key, value in values.items() if value}


def _has(folder: Path, only: list[str] | None, name: str) -> bool:
    return (folder / name).is_file() and (only is None or name in only)


def _duration(seconds: float | None) -> str:
    return UNLIMITED if seconds is None else f"{min(seconds, _LONGEST_SECONDS):.10g}s"


def _health(check: HealthCheck | None) -> Data | None:
    keys = set(HealthCheck.model_fields)
    return check.model_dump(include=keys, exclude_none=True) if check else None


def _server(server: Server) -> Data:
    if server.transport == "stdio":
        return _given(type="stdio", command=server.command, args=server.args)
    kind = "sse" if server.transport == "sse" else "http"
    return _given(type=kind, url=server.url, headers=server.headers)
