"""One trial on Copilot."""

import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from copilot import CopilotClient, CopilotSession
from copilot.rpc import SessionUpdateOptionsParams
from copilot.session import PermissionHandler, UserInputRequest, UserInputResponse

from trialrun_core import ExecutorContext, SetupError
from trialrun_core.user import NO_ANSWER
from trialrun_executor_copilot_sdk import install
from trialrun_executor_copilot_sdk.client import (
    GITHUB_SERVERS,
    Conversation,
    blamed,
    open_client,
    provider_config,
)
from trialrun_executor_copilot_sdk.mcp import check_servers, server_configs, server_paths
from trialrun_executor_copilot_sdk.recorder import Recorder
from trialrun_executor_copilot_sdk.session_log import log_path
from trialrun_executor_copilot_sdk.simulation import Simulator

__all__ = ["run"]

# Copilot's own discovery also climbs the workspace's parents, where the user's skills may be,
# and lets those hide a staged skill of the same name.
_SKILL_FOLDERS = (".github/skills", ".agents/skills", ".claude/skills")
_AGENT_FOLDERS = (".github/agents", ".claude/agents")


async def run(ctx: ExecutorContext) -> None:
    endpoint = ctx.config.provider
    model = ctx.model or (endpoint and (endpoint.model_id or endpoint.wire_model))
    if endpoint and not model:
        raise SetupError("a provider block needs a model; set defaults.model or pass --model")
    unwanted = () if ctx.config.github_mcp else GITHUB_SERVERS
    options = {
        "model": model,
        "provider": provider_config(endpoint, model) if endpoint else None,
        "working_directory": str(ctx.workdir),
        "enable_session_telemetry": False,
        "disabled_mcp_servers": [name for name in unwanted if name not in ctx.mcp_servers],
    }
    env = _environment(ctx)
    home = Path(str(env["COPILOT_HOME"])).resolve()
    visible = [*ctx.attachments, *server_paths(ctx.mcp_servers)]
    conversation, simulator = Conversation(), Simulator(ctx)
    recorder = Recorder(ctx, simulator)
    async with open_client(
        ctx.launcher, cwd=ctx.workspace, env=env, endpoint=endpoint, model=model, visible=visible
    ) as client:
        finished = False
        try:
            async with blamed(SetupError, "Copilot could not start a session"):
                session = await _start(ctx, client, conversation, simulator, options)
            files = ctx.attachments
            async for prompt in ctx.prompts():
                async for event in conversation.turn(client, session, prompt, files):
                    await recorder.record(event)
                files = ()
            with suppress(Exception):  # The work is done. This only completes the CLI's log.
                await session.disconnect()
                finished = True
        finally:
            for event in conversation.unread():
                await recorder.record(event)
            if session_id := conversation.start.get("sessionId"):
                await recorder.recover(await _own_log(ctx, log_path(home, session_id)), finished)


async def _own_log(ctx: ExecutorContext, log: Path) -> Path:
    if not ctx.container:
        return log
    copy = ctx.scratch.resolve() / "copilot-log.jsonl"
    with suppress(OSError):  # The recorder reports it as missing.
        await ctx.container.get(str(log), copy)
    return copy


def _uses_host_home() -> bool:
    return os.environ.get("EVALUATE_USE_HOST_COPILOT_HOME") == "1"


def _environment(ctx: ExecutorContext) -> dict[str, str | None]:
    settings = None
    if text := os.environ.get("COPILOT_HOME_SETTINGS_JSON"):
        with suppress(ValueError):
            settings = json.loads(text)
        if not isinstance(settings, dict):
            raise SetupError(
                "COPILOT_HOME_SETTINGS_JSON must be a JSON object; correct or unset it"
            )
    env = install.environment(
        ctx.scratch / "copilot", login=not ctx.config.provider, settings=settings
    )
    if ctx.container:  # It may be a stranger's, so it gets no token that Copilot will not use.
        uses_github = ctx.config.github_mcp or not ctx.config.provider
        for name in [name for name in install.TOKENS if env.get(name)][int(uses_github) :]:
            del env[name]
    if _uses_host_home():
        env["COPILOT_HOME"] = str(install.user_home())
    return {**env, **ctx.env}


async def _start(
    ctx: ExecutorContext,
    client: CopilotClient,
    conversation: Conversation,
    simulator: Simulator,
    options: dict[str, Any],
) -> CopilotSession:
    direct = {name: s for name, s in ctx.mcp_servers.items() if name not in simulator.servers}
    effort: Any = ctx.reasoning_effort
    session = await client.create_session(
        **options,
        reasoning_effort=effort,
        enable_config_discovery=_uses_host_home(),
        enable_skills=True,
        skill_directories=[*(str(skill.path) for skill in ctx.skills), *_SKILL_FOLDERS],
        agent_directories=list(_AGENT_FOLDERS),
        mcp_servers=server_configs(direct),
        mcp_oauth_token_storage="in-memory",
        tools=await simulator.connect(client, options),
        hooks={"on_pre_tool_use": simulator.before_tool} if simulator.overrides else None,
        on_permission_request=PermissionHandler.approve_all,
        # The agent has the tool ask_user only if there is a handler.
        on_user_input_request=partial(_ask_user, ctx) if ctx.stimulus.user else None,
        on_event=conversation.on_event,
    )
    ctx.describe(session_id=session.session_id, model=options["model"])
    await check_servers(session, direct)
    await _describe_skills(ctx, session)
    root = conversation.start.get("context", {}).get("gitRoot")
    is_outer = root and not ctx.container and Path(root).resolve() != ctx.workspace.resolve()
    if is_outer and not _uses_host_home():
        await _ignore_outer_repository(session)
    return session


async def _ask_user(ctx: ExecutorContext, asked: UserInputRequest, _: object) -> UserInputResponse:
    answer = await ctx.ask_user(asked["question"], asked["choices"], tool="ask_user") or NO_ANSWER
    return {"answer": answer, "wasFreeform": answer not in asked["choices"]}


async def _ignore_outer_repository(session: CopilotSession) -> None:
    """A workspace kept inside the user's repository must not get that one's instructions."""
    sources = (await session.rpc.instructions.get_sources()).sources
    outer = [source.id for source in sources if source.location.value == "repository"]
    await session.rpc.options.update(SessionUpdateOptionsParams(disabled_instruction_sources=outer))


async def _describe_skills(ctx: ExecutorContext, session: CopilotSession) -> None:
    skills = (await session.rpc.skills.list()).skills
    loaded = [skill for skill in skills if skill.enabled and skill.source.value != "builtin"]
    ctx.describe(skills_loaded=[skill.name for skill in loaded])
    folders = {Path(skill.path).parent.resolve() for skill in loaded if skill.path}
    for skill in ctx.skills:
        if skill.path.resolve() not in folders:
            ctx.warn(
                f'Copilot did not load the skill "{skill.name}"; check it with `trialrun lint`'
            )
