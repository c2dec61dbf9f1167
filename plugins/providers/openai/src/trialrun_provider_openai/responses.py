"""The responses API, used without state on the server."""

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


class ResponsesChat(OpenAIChat):
    def add_user(self, text: str, media: Sequence[Media] = ()) -> None:
        content = [{"type": "input_text", "text": text}, *map(_part, media)]
        self._history.append({"role": "user", "content": content})

    def add_result(self, call: ModelCall, output: ToolOutput) -> None:
        result = {"type": "function_call_output", "call_id": call.id, "output": output.text}
        self._history.append(result)

    def _method(self) -> Callable[..., Awaitable[Any]]:
        return self._client.responses.with_raw_response.create

    def _request(self) -> Json:
        setup = self._setup
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,  # Strict, the default here, allows no optional argument.
            }
            for tool in setup.tools
        ]
        schema = {"type": "json_schema", "name": "answer", "schema": setup.output_schema}
        return {
            "instructions": setup.system or None,
            "input": self._history,
            "tools": tools or None,
            "text": None
            if setup.output_schema is None
            else {"format": {**schema, "strict": False}},
            "reasoning": {"effort": setup.reasoning_effort} if setup.reasoning_effort else None,
            "max_output_tokens": self._endpoint.max_output_tokens,
            "store": False,
        }

    def _wants_other_api(self, status: int, message: str) -> bool:
        # Azure has this API only in its later versions.
        return status in (404, 405, 501) or (status == 400 and "api-version" in message)

    def _error_in(self, body: Json) -> object:
        status = body.get("status")
        unfinished = status in ("failed", "cancelled", "in_progress", "queued")
        return unfinished and f"its status is {status}"

    def _read(self, body: Json) -> tuple[ModelReply, list[Json]]:
        texts, thoughts, calls, ended = [], [], [], None
        if body.get("status") == "incomplete":
            reason = (body.get("incomplete_details") or {}).get("reason")
            ended = ending(reason) or ending("incomplete", reason)
        for item in body["output"]:
            parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            if item["type"] == "message":
                texts.append(text)
                if any(part.get("type") == "refusal" for part in parts):
                    ended = ending("refusal", text)
            elif item["type"] == "reasoning":
                thoughts.append(text)
            elif item["type"] == "function_call":
                arguments = parse_arguments(item["arguments"])
                calls.append(ModelCall(id=item["call_id"], name=item["name"], arguments=arguments))
                item["arguments"] = arguments_text(calls[-1])
        reply = ModelReply(
            text="\n\n".join(texts),
            reasoning="\n\n".join(filter(None, thoughts)),
            calls=calls,
            usage=self._usage(body.get("usage"), "input_tokens", "output_tokens"),
            cut=ended is not None and ended.type == "output_limit",
            ending=ended,
            model=body.get("model"),
        )
        return reply, body["output"]


def _part(item: Media) -> Json:
    if item.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": data_url(item), "detail": "auto"}
    return {"type": "input_file", "filename": item.name, "file_data": data_url(item)}
