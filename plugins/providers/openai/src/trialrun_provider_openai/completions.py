"""The chat completions API."""

import re
import uuid
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from trialrun_core.judge import Media, ModelCall, ModelReply, ToolOutput
from trialrun_core.outcomes import ending
from trialrun_provider_openai.chat import (
    Json,
    OpenAIChat,
    arguments_text,
    data_url,
    parse_arguments,
)


class CompletionsChat(OpenAIChat):
    def add_user(self, text: str, media: Sequence[Media] = ()) -> None:
        content = [{"type": "text", "text": text}, *map(_part, media)] if media else text
        self._history.append({"role": "user", "content": content})

    def add_result(self, call: ModelCall, output: ToolOutput) -> None:
        self._history.append({"role": "tool", "tool_call_id": call.id, "content": output.text})

    def _method(self) -> Callable[..., Awaitable[Any]]:
        return self._client.chat.completions.with_raw_response.create

    def _request(self) -> Json:
        setup = self._setup
        system = [{"role": "system", "content": setup.system}] if setup.system else []
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in setup.tools
        ]
        schema = {"name": "answer", "schema": setup.output_schema}
        response_format = {"type": "json_schema", "json_schema": schema}
        return {
            "messages": [*system, *self._history],
            "tools": [{"type": "function", "function": one} for one in functions] or None,
            "response_format": None if setup.output_schema is None else response_format,
            "reasoning_effort": setup.reasoning_effort,
            "max_completion_tokens": self._endpoint.max_output_tokens,
        }

    def _wants_other_api(self, status: int, message: str) -> bool:
        hints = r"/responses|responses api|not a chat model|chatCompletion operation"
        return status in (400, 404) and bool(re.search(hints, message, re.I))

    def _error_in(self, body: Json) -> object:
        choice = body["choices"][0]
        reason = choice.get("finish_reason")
        return choice.get("error") or (reason == "error" and "it gave no reason")

    def _read(self, body: Json) -> tuple[ModelReply, list[Json]]:
        choice = body["choices"][0]
        reason, message = choice.get("finish_reason"), choice.get("message") or {}
        ended = ending("refusal", message["refusal"]) if message.get("refusal") else ending(reason)
        if ended is None:  # Only a filter leaves it out.
            message = choice["message"]
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            refusal = "".join(part["refusal"] for part in text if part["type"] == "refusal")
            ended = ending("refusal", refusal) if refusal else ended
            text = "".join(part["text"] for part in text if part["type"] == "text") or refusal
        kept: Json = {"role": "assistant", "content": text}
        calls = []
        for given in message.get("tool_calls") or ():
            call = ModelCall(
                id=given.get("id") or f"call_{uuid.uuid4().hex[:16]}",
                name=given["function"]["name"],
                arguments=parse_arguments(given["function"].get("arguments", "")),
            )
            calls.append(call)
            # Some services put a signature beside the call, and want it back.
            extra = {key: value for key, value in given.items() if key != "index"}
            function = {"name": call.name, "arguments": arguments_text(call)}
            sent = {**extra, "id": call.id, "type": "function", "function": function}
            kept.setdefault("tool_calls", []).append(sent)
        if calls and message.get("reasoning_content"):
            kept["reasoning_content"] = message["reasoning_content"]
        reply = ModelReply(
            text=text,
            reasoning=message.get("reasoning_content") or message.get("reasoning") or "",
            calls=calls,
            usage=self._usage(body.get("usage"), "prompt_tokens", "completion_tokens"),
            cut=ended is not None and ended.type == "output_limit",
            ending=ended,
            model=body.get("model"),
        )
        return reply, [kept]


def _part(item: Media) -> Json:
    if item.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(item)}}
    return {"type": "file", "file": {"filename": item.name, "file_data": data_url(item)}}
