"""Gather what Copilot says of a failed model call, over the events of one prompt."""

import re
from collections.abc import Mapping
from typing import Any

from trialrun_core import TrialrunError, outcomes
from trialrun_executor_copilot_sdk.events import is_silent

__all__ = ["Trouble"]

Json = Mapping[str, Any]

_DROPPED = re.compile(
    r"connect|network|timed? ?out|error sending request|socket|ECONN|EPIPE|stream ended", re.I
)


class Trouble:
    def __init__(self) -> None:
        self._call: Json = {}
        """The last model call. It has the service's codes, which the session's error may lack."""
        self._silent = False

    def note(self, event: Json) -> None:
        if event["type"] in ("assistant.usage", "model.call_failure"):
            self._call = event["data"]
        elif event["type"] == "assistant.message":
            self._silent = is_silent(event["data"])

    def broken_stream(self) -> TrialrunError | None:
        """After a tool call, Copilot takes a reply that ends in an error for an empty one."""
        told = any(key in self._call for key in ("finishReason", "outputTokens"))
        if told or not (self._call and self._silent):
            return None
        return outcomes.failure("Copilot: the model's reply broke off", codes=["connection_failed"])

    def failure(self, error: Json) -> TrialrunError:
        message, status = error["message"], error.get("statusCode")
        empty, finish = (
            message.startswith("No response was returned"),
            self._call.get("finishReason"),
        )
        if finish and not status and (notice := outcomes.ending(finish, message)):
            return outcomes.RefusalError(notice)
        # Copilot drops the text of a refusal, so that it looks like any other empty reply.
        if empty and finish and (notice := outcomes.ending("error", "it was empty, or a refusal")):
            return outcomes.RefusalError(notice)
        names = ("errorType", "errorCode", "providerErrorType")
        codes = [said.get(name) for said in (error, self._call) for name in names]
        if not status and (empty or _DROPPED.search(message)):
            codes.append("connection_failed")
        return outcomes.failure(f"Copilot: {message}", status=status, codes=codes)
