"""Renew a ChatGPT login for all trials at once.

A refresh token works once. Codex holds no lock across processes, so each trial would send it.
"""

import asyncio
import base64
import fcntl
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from trialrun_core import SetupError
from trialrun_executor_codex.connection import connect

# Codex renews a token in its last minutes. Doing so earlier keeps running trials from it.
_MARGIN = 2 * 3600
_LIFETIME = 8 * 86400  # What Codex assumes of a token that names no end.


async def renew(tokens: Path, launcher: Path, workspace: Path) -> None:
    if not _is_due(tokens):
        return
    async with _locked(tokens.resolve().parent):
        if not _is_due(tokens):
            return
        if not os.access(tokens, os.W_OK):
            raise SetupError(
                f"the login in {tokens} is due for renewal, and the new token could not be kept; "
                "make the file writable, or set CODEX_API_KEY"
            )
        async with connect(launcher, workspace) as codex:
            await codex.request("account/read", {})  # This renews one that has run out.
            if _is_due(tokens):
                await codex.request("account/read", {"refreshToken": True})


@asynccontextmanager
async def _locked(folder: Path) -> AsyncIterator[None]:
    """The folder itself is locked, which leaves no file in the user's home."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        while True:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.05)
        yield
    finally:
        os.close(handle)


def _is_due(tokens: Path) -> bool:
    try:
        stored = json.loads(tokens.read_bytes())
        return bool(stored.get("tokens")) and _end(stored) < time.time() + _MARGIN
    except (OSError, ValueError, LookupError, TypeError):
        return True  # Another trial may be writing it, and then holds the lock.


def _end(stored: dict[str, Any]) -> float:
    try:
        claims = stored["tokens"]["access_token"].split(".")[1]
        return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
    except (ValueError, LookupError):
        return datetime.fromisoformat(stored["last_refresh"]).timestamp() + _LIFETIME
