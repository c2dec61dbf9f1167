"""One conversation with a judge: the `ProviderContext` that a provider is given."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from trialrun.base.calling import call_plugin
from trialrun.base.text import parse_json, shorten, storable
from trialrun.model.metrics import UsageTally
from trialrun.model.prices import Prices, priced
from trialrun.stages.judging.answers import is_quoted, objects_in, unfenced
from trialrun.stages.judging.brief import Brief
from trialrun.stages.judging.host import JudgeHost
from trialrun.stages.judging.plain import PlainRequest
from trialrun.stages.judging.retries import with_retries
from trialrun_core import ErrorNotice, GraderError, TokenUsage, TransientError
from trialrun_core.context import EnvChanges
from trialrun_core.judge import Chat, EvidenceUsage, ModelReply, Provider, ToolOutput
from trialrun_core.loader import describe_exception
from trialrun_core.outcomes import ending, split_reasoning

REMINDERS = 2
TOOL_CALLS = 40
SILENCE = 300.0
"""Seconds that one model call may take."""
_CALLS_PAST_BUDGET = 10
_SAME_MODEL = "turn off the endpoint's fallback, or ask for that model"
_TWO_ANSWERS = "it gave two answers that differ"


class JudgeSession:
    def __init__(self, brief: Brief, host: JudgeHost, spent: UsageTally, prices: Prices) -> None:
        self.setup = brief.setup
        self.answer: Mapping[str, Any] | None = None
        self.misses = 0
        """Answers that were missing or invalid."""
        self.model = brief.setup.wire_model
        """The one that answered."""
        self._brief, self._host, self._spent = brief, host, spent
        self._prices = prices
        self._problem = ""
        self._failure: str | None = None
        self._last_text = ""
        self._ending: ErrorNotice | None = None
        self._calls = self._chars = self._refused = 0
        self._watchdog: asyncio.Timeout | None = None

    async def run(self, provider: Provider) -> Mapping[str, Any]:
        try:
            async with asyncio.timeout(SILENCE) as self._watchdog:
                await call_plugin(provider.ask, self)
        except Exception as error:
            # A provider's trouble in closing down must not lose an answer that was paid for.
            if self.answer is None and not self._failure:
                if isinstance(error, TimeoutError):
                    raise _silent() from None
                raise
        if self.answer is None:
            raise GraderError(self._failure or f"provider {provider.name} ended without an answer")
        return self.answer

    @property
    def evidence_usage(self) -> EvidenceUsage:
        return EvidenceUsage(
            shown_whole=self._brief.shown_whole,
            tool_calls=self._calls,
            chars=self._chars,
            budget_exhausted=self._refused > 0,
        )

    @property
    def finished(self) -> bool:
        return self.answer is not None or self._failure is not None

    @cached_property
    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="judge-", dir=self._host.scratch))

    def launcher(
        self, argv: Sequence[str], *, env: EnvChanges | None = None, visible: Sequence[Path] = ()
    ) -> Path:
        return self._host.launcher(argv, env=env, visible=visible)

    def record(self, usage: TokenUsage) -> None:
        if self.setup.is_model(usage.model) is False:
            self._fail(f"{usage.model} answered in its place; {_SAME_MODEL}")
        usage = priced(usage, self._prices)
        self._spent.add(usage)
        self._host.on_usage(usage)
        if self._watchdog and self._watchdog.when() and not self._watchdog.expired():
            self._watchdog.reschedule(asyncio.get_running_loop().time() + SILENCE)

    def reply(self, text: str, ending: ErrorNotice | None = None) -> None:
        self._last_text, self._ending = split_reasoning(text)[1], ending
        if ending and ending.type in ("refusal", "content_filter"):
            self._fail(shorten(ending.message, 400))

    async def prompts(self) -> AsyncIterator[str]:
        yield self._brief.question
        while True:
            if not self.finished:
                self._end_turn()
            if self._failure:
                raise GraderError(self._failure)
            if self.answer is not None:
                return
            yield f"That gave no valid answer: {self._problem}. {self._brief.how_to_answer}"

    async def converse(self, chat: Chat) -> None:
        async def complete() -> ModelReply:
            try:
                async with asyncio.timeout(SILENCE):
                    return await chat.complete()
            except TimeoutError:
                raise _silent() from None

        if self._watchdog:  # Each call has its own limit, and is retried in place.
            self._watchdog.reschedule(None)
        async for prompt in self.prompts():
            chat.add_user(prompt)
            while not self.finished:
                reply = await with_retries(complete, self._host)
                self._account(reply)
                self.reply(reply.text, reply.ending or (ending("length") if reply.cut else None))
                for call in reply.calls:
                    chat.add_result(call, await self.call(call.name, call.arguments))
                if not reply.calls:
                    break

    def _account(self, reply: ModelReply) -> None:
        # A call of unknown size counts under no model, so that it gets no price.
        usage = reply.usage or TokenUsage(input_tokens=0, output_tokens=0)
        if reply.usage is None:
            self._spent.partial = True
        if reply.model and not (same := self.setup.is_model(reply.model)):
            self.model = reply.model
            usage = usage if same is None else usage.model_copy(update={"model": reply.model})
        self.record(usage)

    async def call(self, tool: str, arguments: Any) -> ToolOutput:
        if self.finished:
            if self.answer is not None and tool == self._brief.request.answer_tool:
                value, problem = self._read(arguments)
                if not problem and value != self.answer:
                    self._fail(_TWO_ANSWERS)
            return ToolOutput("Nothing more is needed.")
        if tool == self._brief.request.answer_tool:
            self._take(arguments)
            if self.answer is not None:
                return ToolOutput("Recorded. Nothing more is needed.")
            return ToolOutput(f"Not accepted: {self._problem}. {self._brief.how_to_answer}", True)
        if self._calls >= TOOL_CALLS or self._chars >= self._brief.read_limit:
            self._refused += 1
            if self._refused > _CALLS_PAST_BUDGET:
                self._failure = "it went on calling tools, and never answered"
            return ToolOutput(f"You can read no more. {self._brief.how_to_answer}", True)
        self._calls += 1
        output = await self._use(tool, arguments)
        self._chars += len(output.text)
        return output

    async def _use(self, name: str, arguments: Any) -> ToolOutput:
        tool = self._brief.tools.get(name)
        if tool is None:
            names = ", ".join(spec.name for spec in self.setup.tools) or "none"
            return ToolOutput(f"There is no such tool. The tools are: {names}.", True)
        if problem := _misfit(arguments, tool.parameters):
            return ToolOutput(f"Bad arguments: {problem}.", True)
        try:
            return ToolOutput(storable(self._host.redact(await tool.call(arguments))))
        except Exception as error:  # The judge must not go on to score without this evidence.
            self._failure = f"its tool {name} failed: {describe_exception(error)}"
            return ToolOutput("The tool failed.", True)

    def _end_turn(self) -> None:
        text, self._last_text = self._last_text.strip(), ""
        if isinstance(self._brief.request, PlainRequest):
            if text and not self._ending:
                self.answer = {"text": storable(text)}
            else:
                self._miss("it did not finish" if text else "it was empty")
            return
        request, found = self._brief.request, list(objects_in(text))
        # What a broken-off reply holds may be a draft.
        read = [] if self._ending else [(one, *self._read(one)) for one in found]
        valid = [(one, value) for one, value, problem in read if not problem]
        if any(value != valid[0][1] for _, value in valid):
            self._fail(_TWO_ANSWERS)
        elif valid:
            written, value = valid[0]
            as_asked = self.setup.output_schema is not None and written == unfenced(text)
            if not as_asked and is_quoted(written, request.evidence.values()):
                self._miss("the only answer in the reply is quoted from the evidence")
            else:
                self.answer = value
        elif self.setup.output_schema is not None:
            _, problem = self._read(max(found, key=len, default=unfenced(text)))
            self._miss(problem or "it did not finish")
        else:
            self._miss(f"{request.answer_tool} was not called")
            if self._failure and not self._ending:
                said = f' (it said "{self._excerpt(text)}")' if text else ""
                self._failure += f"{said}; without tool calls, set answer_format: json_schema"

    def _take(self, answer: Any) -> None:
        value, problem = self._read(answer)
        if problem:
            self._miss(problem)
        else:
            self.answer = value

    def _read(self, answer: Any) -> tuple[Any, str | None]:
        """Its value, and what is wrong with it."""
        request = self._brief.request
        try:
            value = parse_json(answer if isinstance(answer, str) else json.dumps(answer))
            json.dumps(value, allow_nan=False)
        except ValueError:
            return None, f'"{self._excerpt(str(answer))}" is not JSON'
        problem = _misfit(value, request.answer_schema)
        if not problem and request.check:
            problem = request.check(value)
        return value, problem and shorten(self._host.redact(problem), 400)

    def _miss(self, problem: str) -> None:
        self.misses += 1
        self._problem = f"{problem} ({self._ending.message})" if self._ending else problem
        if self.misses > REMINDERS:
            self._failure = f"no valid answer after {REMINDERS} reminders: {self._problem}"

    def _fail(self, why: str) -> None:
        """Asking again would not help, and an answer given before does not stand."""
        self.answer, self._failure = None, self._failure or why

    def _excerpt(self, text: str) -> str:
        return storable(shorten(" ".join(self._host.redact(text).split()), 120))


def _silent() -> TransientError:
    return TransientError(f"no reply within {SILENCE:g} s")


def _misfit(value: Any, schema: Mapping[str, Any]) -> str | None:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    if not isinstance(value, dict):
        return "expected a JSON object"
    # An empty registry, since the default one fetches a remote $ref.
    error = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(value))
    if error is None:
        return None
    where = error.json_path.removeprefix("$").removeprefix(".")
    message = error.message
    if error.validator in ("minItems", "maxItems") and isinstance(error.instance, list):
        bound = "at least" if error.validator == "minItems" else "at most"
        message = f"expected {bound} {error.validator_value} items, got {len(error.instance)}"
    return f"{where}: {message}" if where else message
