"""Files that go with the first prompt."""

import base64
import shutil
from contextlib import suppress
from pathlib import Path

from trialrun_core import ExecutorContext
from trialrun_core.judge import Media

_MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
}
_LARGEST_MEDIA = 20 << 20
_LARGEST_TEXT = 256_000


def read_attachments(ctx: ExecutorContext) -> tuple[str, list[Media]]:
    """Text to add to the prompt, and media. Every file is named, so that `bash` can read it."""
    text, media = "", []
    for number, original in enumerate(ctx.attachments):
        # A copy, which a sandbox shows and which does not lead the agent to the spec.
        path = ctx.scratch / f"attachment-{number}" / original.name
        path.parent.mkdir()
        shutil.copyfile(original, path)
        text += f"\n\nAttached file: {path}"
        kind = _MEDIA_TYPES.get(path.suffix.lower())
        if kind and path.stat().st_size <= _LARGEST_MEDIA:
            data = base64.b64encode(path.read_bytes()).decode()
            media.append(Media(name=path.name, media_type=kind, base64=data))
        else:
            text += f"\n{_text(path)}"
    return text, media


def _text(path: Path) -> str:
    if path.stat().st_size <= _LARGEST_TEXT:
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := path.read_text("utf-8-sig")):
                return text
    return "(It is too large, or not UTF-8 text. Read it with bash.)"
