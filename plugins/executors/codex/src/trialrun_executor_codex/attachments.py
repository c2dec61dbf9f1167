"""Turn attached files into input for the first turn."""

import shutil
from contextlib import suppress
from pathlib import Path

from trialrun_core import ExecutorContext

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_LONGEST_TEXT = 256_000


def attachment_input(ctx: ExecutorContext) -> list[dict[str, str]]:
    """Each file is named, and shown too if the model can read it."""
    items = []
    for number, original in enumerate(ctx.attachments):
        # A copy, so that the agent can neither change the file nor find the spec beside it.
        folder = ctx.scratch / "attachments" / str(number)
        folder.mkdir(parents=True)
        path = Path(shutil.copy(original, folder))
        if path.suffix.lower() in _IMAGES:
            items.append({"type": "localImage", "path": str(path)})
            continue
        text = f"Attached file: {path}"
        if path.stat().st_size <= _LONGEST_TEXT:
            with suppress(UnicodeDecodeError):
                text += "\n\n" + path.read_text("utf-8-sig")
        items.append({"type": "text", "text": text})
    return items
