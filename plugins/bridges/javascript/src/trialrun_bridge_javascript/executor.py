"""Stands in for a JavaScript executor."""

import asyncio
import json
import os
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from trialrun_bridge_javascript.host import (
    SECONDS_TO_CLEAN_UP,
    SECONDS_TO_LOAD,
    Remote,
    result_of,
)
from trialrun_bridge_javascript.node import Call, Interrupted, Node, NodeError
from trialrun_bridge_javascript.trajectory import read_trajectory
from trialrun_core import AgentError, ExecutorContext, Skill, TransientError

_ALWAYS = {"env", "skills", "reasoning-effort", "mcp-stdio", "mcp-http"}
_IF_DECLARED = {
    "supportsMultiTurn": "turns",
    "supportsAttachments": "attachments",
    "supportsSimulation": "simulation",
    "supportsMcpSimulation": "mcp-simulation",
}
_LINK = re.compile(r"\]\((?![a-z]+:|#)([^)#\s]+)")


class Executor:
    """It never supports `sandbox`: Node, and all that it starts, is outside any."""

    keeps_soft_limit = True  # Stopped from here, it would leave no trajectory to grade.
    fixed_turns = True

    def __init__(self, remote: Remote) -> None:
        self._remote, self.name = remote, remote.about["name"]
        self._flags = remote.about["flags"]
        self.supports = _ALWAYS | {ours for its, ours in _IF_DECLARED.items() if its in self._flags}
        self.Config = _config_model(remote)

    async def execute(self, ctx: ExecutorContext) -> None:
        environment = ctx.stimulus.environment
        if environment and environment.env and "supportsEnvVars" not in self._flags:
            ctx.warn(f'executor "{self.name}" lacks supportsEnvVars, so it may ignore "env"')
        logs = ctx.scratch / "session"
        logs.mkdir()
        try:
            returned = await self._run(ctx, logs)
        except BaseException:
            ctx.describe(usage_partial=True)  # What it has spent is unknown.
            raise
        finally:
            _keep_log(ctx, logs)

        trajectory = read_trajectory(returned, ctx)
        ctx.adopt(trajectory)
        own = returned.get("artifactDir")
        if isinstance(own, str) and os.path.isdir(own) and not ctx.artifact_dir.is_relative_to(own):
            copy = partial(shutil.copytree, symlinks=True, dirs_exist_ok=True)
            await asyncio.to_thread(copy, own, ctx.artifact_dir)
        with suppress(OSError):
            ctx.artifact_dir.rmdir()  # If it is empty.

    async def _run(self, ctx: ExecutorContext, logs: Path) -> Any:
        prompts, loop = ctx.prompts(record=False), asyncio.get_running_loop()
        await anext(prompts)
        ended: asyncio.Queue[None] = asyncio.Queue()

        def on_turn() -> None:
            loop.call_soon_threadsafe(ended.put_nowait, None)

        try:
            node = await self._remote.host.running_soon()
            given = ctx.stimulus.to_json(), _options(ctx, logs), ctx.spec_dir, _raw(logs)
            call = self._remote.ask(node, "execute", *given, on_turn=on_turn)
            ctx.defer(partial(_clean_up, node, call, ctx))
            marking = asyncio.create_task(_mark_turns(node, call, ended, prompts))
            try:
                return await result_of(node, call)
            finally:
                marking.cancel()
        except NodeError as error:
            again = error.retryable or isinstance(error, Interrupted)
            raise (TransientError if again else AgentError)(str(error)) from None


def _config_model(remote: Remote) -> type[BaseModel]:
    class Config(BaseModel):
        model_config = ConfigDict(extra="allow", frozen=True)

        @model_validator(mode="before")
        @classmethod
        def _check(cls, config: Any) -> Any:
            if config and not remote.has("validateConfig"):
                raise ValueError("this executor has no validateConfig, so it takes no config")
            if config:
                try:
                    remote.call("validate", config, seconds=SECONDS_TO_LOAD)
                except NodeError as error:
                    raise ValueError(str(error)) from None
            return config

    return Config


def _options(ctx: ExecutorContext, logs: Path) -> dict[str, Any]:
    servers = ctx.mcp_servers.items()
    options = {
        "workDir": ctx.workspace,
        "timeout": ctx.settings.timeout_ms,
        "maxAgentDurationMs": ctx.settings.max_agent_duration_ms,
        "model": ctx.model,
        "reasoningEffort": ctx.reasoning_effort,
        "executorConfig": ctx.config.model_extra,
        "env": ctx.env,
        "mcpServers": {
            name: server.model_dump(mode="json", exclude_defaults=True) for name, server in servers
        },
        "sessionLog": {
            "rootDir": logs,
            "sessionID": ctx.session_id,
            "executorArtifactsDir": ctx.artifact_dir,
        },
    }
    present = {key: value for key, value in options.items() if value}
    return {**present, "skills": [*map(_skill, ctx.skills)]}


def _skill(skill: Skill) -> dict[str, Any]:
    import yaml

    path = skill.path / "SKILL.md"
    text, matter = path.read_bytes().decode("utf-8-sig", errors="replace"), None
    if found := re.match(r"---\s*\n(.*?)^---", text, re.DOTALL | re.MULTILINE):
        with suppress(yaml.YAMLError, ValueError):  # Planning has warned of it.
            matter = yaml.safe_load(found[1])
    links = [
        (number, raw, os.path.normpath(raw))
        for number, line in enumerate(text.splitlines(), 1)
        for raw in _LINK.findall(line)
    ]
    return {
        "name": skill.name,
        "description": skill.description,
        "path": path,
        "rawContent": text,
        "frontmatter": matter if isinstance(matter, dict) else {},
        "fileReferences": [
            {"raw": raw, "normalized": name, "segments": name.split("/"), "line": number}
            for number, raw, name in links
        ],
    }


async def _mark_turns(
    node: Node, call: Call, ended: "asyncio.Queue[None]", prompts: AsyncIterator[str]
) -> None:
    """Asking for the next prompt takes the turn's diff, for which the executor waits."""
    while True:
        await ended.get()
        await anext(prompts, None)
        node.ask("resume", call.number)


async def _clean_up(node: Node, call: Call, ctx: ExecutorContext) -> None:
    try:
        async with asyncio.timeout(SECONDS_TO_CLEAN_UP):
            done = await result_of(node, node.ask("cleanUp", call.number))
    except Interrupted:
        return  # Its callbacks and its processes went with that Node.
    except TimeoutError:
        raise NodeError(f"registerCleanup's callbacks took over {SECONDS_TO_CLEAN_UP}s") from None
    for failure in done["failures"]:
        ctx.warn(f"the executor could not clean up: {failure}")
    if done["children"]:
        await asyncio.to_thread(node.end_children, done["children"])


def _raw(logs: Path) -> Path:
    return logs.with_name("raw-events.jsonl")


def _keep_log(ctx: ExecutorContext, logs: Path) -> None:
    """The agent's own newest log, or else what `onRawEvent` was given."""
    with suppress(OSError):
        newest = max(logs.rglob("events.jsonl"), key=os.path.getmtime, default=_raw(logs))
        with newest.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):
                    ctx.log(json.loads(line))
