"""A conversation on whichever of the two APIs the endpoint takes for this model."""

import asyncio
from collections.abc import Sequence

from trialrun_core import ProviderSettings, TrialrunError
from trialrun_core.judge import ChatSetup, Media, ModelCall, ModelReply, ToolOutput
from trialrun_provider_openai.chat import OpenAIChat
from trialrun_provider_openai.completions import CompletionsChat
from trialrun_provider_openai.responses import ResponsesChat


class EitherChat:
    """The model's name is only a first guess: a deployment can be called anything."""

    def __init__(self, setup: ChatSetup, endpoint: ProviderSettings) -> None:
        self._setup, self._endpoint = setup, endpoint
        apis: list[type[CompletionsChat | ResponsesChat]] = [CompletionsChat, ResponsesChat]
        if endpoint.wire_api_for(setup.model) == "responses":
            apis.reverse()
        self._chat: OpenAIChat = apis[0](setup, endpoint)
        self._other = None if endpoint.wire_api else apis[1]
        self._opening: list[tuple[str, Sequence[Media]]] = []

    def add_user(self, text: str, media: Sequence[Media] = ()) -> None:
        self._chat.add_user(text, media)
        if self._other:
            self._opening.append((text, media))

    def add_result(self, call: ModelCall, output: ToolOutput) -> None:
        self._chat.add_result(call, output)

    async def complete(self) -> ModelReply:
        try:
            reply = await self._chat.complete()
        except TrialrunError:
            if not (self._other and self._chat.wrong_api):
                raise
            await self._chat.aclose()
            self._chat = await asyncio.to_thread(self._other, self._setup, self._endpoint)
            self._other = None
            for text, media in self._opening:
                self._chat.add_user(text, media)
            reply = await self._chat.complete()
        self._other = None
        return reply

    async def aclose(self) -> None:
        await self._chat.aclose()
