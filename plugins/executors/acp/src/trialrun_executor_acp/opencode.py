"""How OpenCode's last reply ended. Over ACP it calls a cut-off reply whole, but it stores why."""

import asyncio
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from trialrun_core import ExecutorContext

__all__ = ["stored_stop_reason"]

_DATA = "home/.local/share/opencode"
_LAST_REPLY = """
    SELECT json_extract(data, '$.finish') FROM message
    WHERE session_id = ? AND json_extract(data, '$.role') = 'assistant'
    ORDER BY time_created DESC, id DESC LIMIT 1
"""


async def stored_stop_reason(ctx: ExecutorContext, session: str) -> str | None:
    try:
        if not ctx.container:
            return await asyncio.to_thread(_read, ctx.scratch.resolve() / _DATA, session)
        with tempfile.TemporaryDirectory() as copy:
            await ctx.container.get(str(ctx.scratch / _DATA), Path(copy))
            return await asyncio.to_thread(_read, Path(copy).resolve(), session)
    except (OSError, sqlite3.Error) as error:
        ctx.warn(f"a reply that was cut off would count as whole: {error}")
        return None


def _read(folder: Path, session: str) -> str | None:
    # This runs outside any sandbox, and the agent could have put a link there.
    files = [one for one in folder.glob("opencode*.db*") if one.is_file() and one.resolve() == one]
    # A copy, since SQLite's locks and shared memory do not reach into a container's machine.
    with tempfile.TemporaryDirectory() as copies:
        for file in files:
            shutil.copyfile(file, Path(copies, file.name))
        for copy in Path(copies).glob("*.db"):
            with closing(sqlite3.connect(copy)) as database:
                for (reason,) in database.execute(_LAST_REPLY, [session]):
                    return reason and str(reason)
    raise FileNotFoundError(f"OpenCode stored no reply in {folder}")
