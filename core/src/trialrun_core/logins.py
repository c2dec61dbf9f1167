"""For executors whose agents renew a stored login with a token that works once."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

__all__ = ["login_lock"]


@asynccontextmanager
async def login_lock(file: Path) -> AsyncIterator[None]:
    """Wait until no other trial on this machine, of any run, holds this login's lock.

    Once inside, look again whether the login still needs renewing.
    """
    import fcntl

    # The agent may replace the file, and a lock file would litter the user's home.
    folder = os.open(file.resolve().parent, os.O_RDONLY)
    try:
        while True:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.05)
        yield
    finally:
        os.close(folder)
