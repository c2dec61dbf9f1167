"""Turn attached files into blocks of the first message."""

import base64
import mimetypes
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from trialrun_core import ExecutorContext

_BLOCK_TYPES = {
    **dict.fromkeys(("image/png", "image/jpeg", "image/gif", "image/webp"), "image"),
    "application/pdf": "document",
}
_LONGEST_TEXT = 256_000


def attachment_blocks(ctx: ExecutorContext) -> list[dict[str, Any]]:
    """Each file is named, and shown too if the model can read it."""
    blocks: list[dict[str, Any]] = []
    for number, original in enumerate(ctx.attachments):
        # A copy, so that the agent can neither change the file nor find the spec beside it.
        folder = ctx.scratch / "attachments" / str(number)
        folder.mkdir(parents=True)
        path = Path(shutil.copy(original, folder))
        blocks.append({"type": "text", "text": f"Attached file: {path}"})
        media = mimetypes.guess_type(path)[0] or ""
        if media in _BLOCK_TYPES:
            data = base64.b64encode(path.read_bytes()).decode()
            source = {"type": "base64", "media_type": media, "data": data}
            blocks.append({"type": _BLOCK_TYPES[media], "source": source})
        elif path.stat().st_size <= _LONGEST_TEXT:
            with suppress(UnicodeDecodeError):
                blocks[-1]["text"] += "\n\n" + path.read_text("utf-8-sig")
    return blocks
