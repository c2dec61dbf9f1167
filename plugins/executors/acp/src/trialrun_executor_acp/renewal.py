"""Let one trial at a time go ahead with a login that has run out.

OpenCode renews it at its first model call, with a token that works once, and takes no lock.
"""

import json
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from trialrun_core.logins import login_lock

__all__ = ["renewing"]


@asynccontextmanager
async def renewing(file: Path, model: str | None) -> AsyncIterator[None]:
    """Stay inside until the model has spoken. `model` is `provider/name`."""
    provider = (model or "").partition("/")[0]
    async with AsyncExitStack() as lock:
        if _has_run_out(file, provider):
            await lock.enter_async_context(login_lock(file))
            if not _has_run_out(file, provider):
                await lock.aclose()
        yield


def _has_run_out(file: Path, provider: str) -> bool:
    try:
        login = json.loads(file.read_bytes())[provider]
        # An end of 0 marks a token that has none.
        return bool(login["type"] == "oauth" and 0 < login["expires"] < (time.time() + 30) * 1000)
    except (OSError, ValueError, LookupError, TypeError):
        return False
