"""What ATIF has no field for, under the names that agents give it in an `extra`."""

from typing import Any

_ERROR_FLAGS = ("is_error", "isError", "tool_result_is_error", "tool_use_is_error", "error")
_OUTCOMES = ("tool_call_result", "status", "execution_status")
_BAD_OUTCOMES = {
    *("failure", "failed", "error", "timeout", "timed_out"),
    *("rejected", "denied", "declined", "cancelled", "canceled"),
}
_EXIT_CODES = ("exit_code", "exitCode")
_DETAILS = ("microsoft.vally", "metadata", "tool_metadata", "tool_result_metadata")
_CACHE_WRITES = (
    *("cache_write_tokens", "cache_write_input_tokens"),
    *("cache_creation_tokens", "cache_creation_input_tokens", "input_cache_creation"),
)


def tells_of_failure(extra: Any) -> bool:
    """Whether the `extra` of a call, or of its result, says that the call failed."""
    if not isinstance(extra, dict):
        return False
    return (
        extra.get("success") is False
        or any(extra.get(key) for key in _ERROR_FLAGS)
        or any(str(extra.get(key)).lower() in _BAD_OUTCOMES for key in _OUTCOMES)
        or any(type(code := extra.get(key)) is int and code != 0 for key in _EXIT_CODES)
        or any(tells_of_failure(extra.get(key)) for key in _DETAILS)
    )


def cache_writes(extra: dict[str, Any]) -> int | None:
    """The tokens written to the cache, from the `extra` of a step's metrics or of the totals."""
    stated = (extra.get(prefix + key) for key in _CACHE_WRITES for prefix in ("", "total_"))
    return next((count for count in stated if type(count) is int and count >= 0), None)
