"""A conversation over the messages API."""

import json
from collections.abc import Sequence
from typing import Any

import anthropic

from trialrun_core import ProviderSettings, TokenUsage
from trialrun_core.judge import ChatSetup, Media, ModelCall, ModelReply, ToolOutput
from trialrun_core.outcomes import ending
from trialrun_provider_anthropic.client import make_client

Json = dict[str, Any]

MAX_TOKENS = 16_384
"""The API needs a limit. `maxOutputTokens` replaces this one."""


class AnthropicChat:
    def __init__(self, setup: ChatSetup, endpoint: ProviderSettings) -> None:
        self._setup, self._endpoint = setup, endpoint
        self._client = make_client(endpoint)
        # Raw, since compatible servers stray from the SDK's types.
        self._messages = self._client.messages.with_raw_response
        self._history: list[Json] = []

    def add_user(self, text: str, media: Sequence[Media] = ()) -> None:
        self._add(*map(_block, media), {"type": "text", "text": text})

    def add_result(self, call: ModelCall, output: ToolOutput) -> None:
        result = {"tool_use_id": call.id, "content": output.text, "is_error": output.is_error}
        self._add({"type": "tool_result", **result})

    async def complete(self) -> ModelReply:
        setup = self._setup
        try:
            response = (await self._messages.create(**self._request())).http_response
        except anthropic.APIStatusError as error:
            details = error.body.get("error") if isinstance(error.body, dict) else None
            status, headers = error.status_code, error.response.headers
            raise setup.error(status, error.message, headers, details=details) from None
        except anthropic.APIConnectionError as error:
            raise setup.error(None, str(error.__cause__ or "") or error.message) from None
        try:
            body = json.loads(response.content)
            if details := body.get("error"):
                raise setup.error(200, str(details), response.headers, details=details)
            reply = self._read(body)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise setup.error(200, f"not a model's reply: {response.text[:2000]}") from None
        # The API refuses an empty message or text, even one that it wrote.
        if blocks := [one for one in body["content"] if one.get("text", "-").strip()]:
            self._history.append({"role": "assistant", "content": blocks})
        return reply

    async def aclose(self) -> None:
        await self._client.close()

    def _add(self, *blocks: Json) -> None:
        """The results of one reply's calls must share a message."""
        if not self._history or self._history[-1]["role"] != "user":
            self._history.append({"role": "user", "content": []})
        self._history[-1]["content"] += blocks

    def _request(self) -> Json:
        setup = self._setup
        *earlier, last = self._history
        if earlier:  # Writing the cache costs extra, so a single question is not cached.
            marked = {**last["content"][-1], "cache_control": {"type": "ephemeral"}}
            last = {**last, "content": [*last["content"][:-1], marked]}
        output: Json = {"effort": setup.reasoning_effort} if setup.reasoning_effort else {}
        if setup.output_schema is not None:
            schema = anthropic.transform_schema(dict(setup.output_schema))
            output["format"] = {"type": "json_schema", "schema": schema}
        request = {
            "model": setup.wire_model,
            "max_tokens": self._endpoint.max_output_tokens or MAX_TOKENS,
            "system": setup.system,
            "messages": [*earlier, last],
            "tools": [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                for tool in setup.tools
            ],
            "output_config": output,
        }
        return {key: value for key, value in request.items() if value}

    def _read(self, body: Json) -> ModelReply:
        def blocks(kind: str) -> list[Json]:
            return [block for block in body["content"] if block["type"] == kind]

        why = body.get("stop_details") or {}
        ended = ending(body.get("stop_reason"), why.get("explanation") or why.get("category"))
        return ModelReply(
            text="".join(block["text"] for block in blocks("text")),
            reasoning="\n\n".join(block["thinking"] for block in blocks("thinking")),
            calls=[
                ModelCall(id=block["id"], name=block["name"], arguments=block["input"])
                for block in blocks("tool_use")
            ],
            usage=self._usage(body.get("usage") or {}),
            cut=ended is not None and ended.type == "output_limit",
            ending=ended,
            model=body.get("model"),
        )

    def _usage(self, usage: Json) -> TokenUsage | None:
        if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
            return None
        read = usage.get("cache_read_input_tokens")
        written = usage.get("cache_creation_input_tokens")
        return TokenUsage(
            model=self._setup.model_id,
            # This API counts cached tokens apart from the rest of the input.
            input_tokens=usage["input_tokens"] + (read or 0) + (written or 0),
            output_tokens=usage["output_tokens"],
            cache_read_tokens=read,
            cache_write_tokens=written,
        )


def _block(item: Media) -> Json:
    source = {"type": "base64", "media_type": item.media_type, "data": item.base64}
    return {
        "type": "image" if item.media_type.startswith("image/") else "document",
        "source": source,
    }
