"""One trial's conversation with Codex."""

import asyncio
import itertools
from functools import partial

from openai_codex import CodexError, JsonRpcError

from trialrun_core import AgentError, ErrorNotice, ExecutorContext
from trialrun_core.outcomes import BlockedError, RefusalError
from trialrun_core.user import NO_ANSWER
from trialrun_executor_codex.attachments import attachment_input
from trialrun_executor_codex.connection import Connection, Document, connect
from trialrun_executor_codex.errors import failure, start_failure
from trialrun_executor_codex.launch import prepare, temporary_folder, variable_names
from trialrun_executor_codex.login import HOW_TO_LOG_IN, provider_login, user_login
from trialrun_executor_codex.renewal import renew
from trialrun_executor_codex.servers import server_failure
from trialrun_executor_codex.skills import Skills, choose_skills
from trialrun_executor_codex.thread import Thread


async def run(ctx: ExecutorContext) -> None:
    provider = ctx.config.provider
    login = provider_login(provider) if provider else await asyncio.to_thread(user_login)
    usual_tmp, names = await temporary_folder(ctx), await variable_names(ctx)
    launcher = await asyncio.to_thread(prepare, ctx, login, usual_tmp, names)
    attached = await asyncio.to_thread(attachment_input, ctx)
    session = None
    try:
        if login.tokens:
            await renew(login.tokens, launcher, ctx.workspace)
        async with connect(launcher, ctx.workspace, partial(_ask_user, ctx)) as codex:
            session = await _start(ctx, codex)
            async for prompt in ctx.prompts():
                await session.send([*attached, {"type": "text", "text": prompt}])
                attached = []
    except (CodexError, BrokenPipeError) as error:
        reason = error.message if isinstance(error, JsonRpcError) else str(error)
        if session is None:
            raise server_failure(ctx, reason) or start_failure(reason) from None
        raise AgentError(f"Codex stopped: {reason}") from None


async def _ask_user(ctx: ExecutorContext, request: Document) -> Document:
    answers = {}
    for asked in request["questions"]:
        choices = [option["label"] for option in asked.get("options") or ()]
        answer = await ctx.ask_user(asked["question"], choices, tool="request_user_input")
        answers[asked["id"]] = {"answers": [answer or NO_ANSWER]}
    return {"answers": answers}


async def _start(ctx: ExecutorContext, codex: Connection) -> "_Session":
    account = await codex.request("account/read", {})
    if account["requiresOpenaiAuth"] and not account.get("account"):
        raise BlockedError(f"Codex is not logged in; {HOW_TO_LOG_IN}")
    skills = await choose_skills(ctx, codex)
    settings = {
        "cwd": str(ctx.workdir),
        "approvalPolicy": "never",
        "sandbox": "danger-full-access",
        "experimentalRawEvents": True,
    }
    started = await codex.request("thread/start", settings)
    ctx.describe(session_id=started["thread"]["id"], model=ctx.model or started["model"])
    return _Session(ctx, codex, skills, started["thread"]["id"], started["model"])


class _Session:
    def __init__(
        self, ctx: ExecutorContext, codex: Connection, skills: Skills, main: str, model: str
    ) -> None:
        self._ctx = ctx
        self._codex = codex
        self._skills = skills
        self._main = main
        self._round_ids = itertools.count()
        self._threads = {main: Thread(ctx, skills, self._round_ids, model)}
        self._busy: set[str] = set()
        self._limits: Document = {}

    async def send(self, items: list[dict[str, str]]) -> None:
        """Run one prompt until the agent and its subagents have all stopped."""
        await self._codex.request("turn/start", {"threadId": self._main, "input": items})
        self._busy.add(self._main)
        try:
            while self._busy:
                method, params = await self._codex.notification()
                if not method.lower().endswith("delta"):
                    self._ctx.log({"method": method, "params": params})
                self._take(method, params)
        finally:
            for thread in self._threads.values():
                thread.end_round()

    def _take(self, method: str, params: Document) -> None:
        thread_id = params.get("threadId", "")
        if method == "account/rateLimits/updated":
            self._limits = params["rateLimits"]
        elif method == "turn/started":
            self._adopt(thread_id)
            self._busy.add(thread_id)
        if (thread := self._threads.get(thread_id)) is None:
            if method == "item/completed":  # Work of a thread whose start was never told.
                self._ctx.describe(cut="events", usage_partial=True)
            return
        if method == "item/completed":
            self._note_spawn(thread, params["item"])
        thread.take(method, params)
        if method == "error" and not params["willRetry"] and thread_id != self._main:
            thread.emit(ErrorNotice(message=params["error"]["message"]))
        elif method in ("turn/completed", "thread/closed"):
            turn = params.get("turn", {})
            completed = turn.get("status") == "completed"
            thread.end_turn(completed)
            self._busy.discard(thread_id)
            if thread_id == self._main and not completed:
                self._fail(turn.get("error") or {})

    def _fail(self, error: Document) -> None:
        hint = "check the provider's key" if self._ctx.config.provider else HOW_TO_LOG_IN
        problem = failure(error, self._limits, hint)
        if not isinstance(problem, RefusalError):  # The engine records that one.
            self._ctx.emit(ErrorNotice(message=error.get("message") or str(problem)))
        raise problem

    def _note_spawn(self, parent: Thread, item: Document) -> None:
        if name := parent.spawning.get(item["id"]):
            for child in item.get("receiverThreadIds") or [item.get("agentThreadId")]:
                if child:
                    thread = self._adopt(child)
                    thread.agent_id, thread.model = name, item.get("model") or parent.model

    def _adopt(self, thread_id: str) -> Thread:
        if thread_id not in self._threads:
            # A subagent may start before the call that spawned it has said which one it is.
            names = (name for t in self._threads.values() for name in t.spawning.values())
            model = self._threads[self._main].model
            self._threads[thread_id] = Thread(
                self._ctx, self._skills, self._round_ids, model, next(names, "default")
            )
            self._busy.add(thread_id)
        return self._threads[thread_id]
