"""What the two APIs share: sending the history, and telling one failure from another."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import openai
from pydantic_core import from_json

from trialrun_core import ProviderSettings, TokenUsage
from trialrun_core.judge import ChatSetup, Media, ModelCall, ModelReply, ToolOutput
from trialrun_provider_openai.client import make_client

Json = dict[str, Any]

_BUILDING = threading.Lock()
"""The SDK imports its two APIs on first use, and two threads doing so can deadlock."""


class OpenAIChat(ABC):
    def __init__(self, setup: ChatSetup, endpoint: ProviderSettings) -> None:
        self._setup, self._endpoint = setup, endpoint
        with _BUILDING:
            self._client = make_client(endpoint)
            self._create = self._method()
        self._history: list[Json] = []
        self.wrong_api = False
        """The last call was refused in a way that the other API might cure."""

    @abstractmethod
    def add_user(self, text: str, media: Sequence[Media] = ()) -> None: ...

    @abstractmethod
    def add_result(self, call: ModelCall, output: ToolOutput) -> None: ...

    @abstractmethod
    def _method(self) -> Callable[..., Awaitable[Any]]:
        """The SDK's call, giving the raw response: compatible servers stray from its types."""

    @abstractmethod
    def _request(self) -> Json:
        """Its arguments. Those that are None are left out."""

    @abstractmethod
    def _read(self, body: Json) -> tuple[ModelReply, list[Json]]:
        """The reply, and what it adds to the history."""

    @abstractmethod
    def _error_in(self, body: Json) -> object:
        """The error that an HTTP 200 holds, if any."""

    @abstractmethod
    def _wants_other_api(self, status: int, message: str) -> bool: ...

    async def complete(self) -> ModelReply:
        setup = self._setup
        request = {key: value for key, value in self._request().items() if value is not None}
        try:
            response = await self._create(model=setup.wire_model, **request)
        except openai.APIStatusError as error:
            status, headers = error.status_code, error.response.headers
            self.wrong_api = self._wants_other_api(status, error.message)
            raise setup.error(status, error.message, headers, details=error.body) from None
        except openai.APIConnectionError as error:
            raise setup.error(None, str(error.__cause__ or "") or error.message) from None
        try:
            body = json.loads(response.content)
            if details := body.get("error") or self._error_in(body):
                raise setup.error(200, str(details), response.headers, details=details)
            reply, items = self._read(body)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise setup.error(200, f"not a model's reply: {response.text[:2000]}") from None
        self._history += items
        return reply

    async def aclose(self) -> None:
        await self._client.close()

    def _usage(self, usage: Json | None, given: str, made: str) -> TokenUsage | None:
        if not usage or usage.get(given) is None or usage.get(made) is None:
            return None
        details = usage.get(f"{given}_details") or {}
        return TokenUsage(
            model=self._setup.model_id,
            input_tokens=usage[given],
            output_tokens=usage[made],
            cache_read_tokens=details.get("cached_tokens"),
            cache_write_tokens=details.get("cache_write_tokens"),
        )


def parse_arguments(text: Any) -> Any:
    try:
        return from_json(text or "{}", allow_inf_nan=False) if isinstance(text, str) else text
    except ValueError:
        return text


def arguments_text(call: ModelCall) -> str:
    """Local servers refuse a history whose arguments are no JSON object."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return json.dumps(arguments, ensure_ascii=False)


def data_url(item: Media) -> str:
    return f"data:{item.media_type};base64,{item.base64}"
