"""Renew a ChatGPT login for all trials at once.

A refresh token works once. Codex holds no lock across processes, so each trial would send it.
"""

import base64
import json
import os
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from trialrun_core import SetupError
from trialrun_core.logins import login_lock
from trialrun_executor_codex.connection import connect

# Codex renews a token in its last minutes. Doing so earlier keeps running trials from it.
_MARGIN = 2 * 3600
_LIFETIME = 8 * 86400  # What Codex assumes of a token that names no end.


async def renew(tokens: Path, launcher: Path, workspace: Path) -> None:
    if not _is_due(tokens):
        return
    async with login_lock(tokens):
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
