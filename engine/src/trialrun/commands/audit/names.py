"""The files that a prompt or a grader names."""

import posixpath
import re
from collections.abc import Collection, Iterable

from trialrun.base.globs import is_glob, matcher

_FILE = re.compile(
    r"(?<![\w./:@$*~-])"
    r"((?:[\w.-]+/)*(?:[\w.-]*\w\.[a-z][a-z0-9]{0,5}|\.\w+|[A-Z][a-z]+file|README|LICENSE))"
    r"(?![\w/(*-]|\.\w)"
)
_TESTED = re.compile(r"(?:\btest|\[) +-[efrs] +[\"']?([\w./-]+)")
_NOT_FILES = {"e.g", "i.e", "Node.js"}
_EXAMPLES = (
    (r"\{([^{},]*)[^{}]*\}", r"\1"),
    (r"[?*+@]\(([^|()]*)[^()]*\)", r"\1"),
    (r"\[[!^][^\]]*\]|!\([^()]*\)|\?", "x"),
    (r"\[(.)[^\]]*\]", r"\1"),
    (r"\*\*/", ""),
    (r"\*+", "file"),
)


def inside(path: str) -> str | None:
    """The path, tidied, if it is one within the workspace."""
    path = posixpath.normpath(path)
    first = path.split("/")[0]
    return path if first not in ("", ".", "..", ".git") and path.isprintable() else None


def names_in(text: str) -> list[str]:
    found = (name for word in text.split() if len(word) < 200 for name in _FILE.findall(word))
    names = [name for name in (*found, *_TESTED.findall(text)) if name not in _NOT_FILES]
    return list(dict.fromkeys(filter(None, map(inside, names))))


def example_of(pattern: str, existing: Collection[str]) -> str | None:
    """A path that matches: one that is there, or else a new one."""
    if not is_glob(pattern):
        folder = f"{posixpath.normpath(pattern)}/"
        return _first(path for path in existing if path.startswith(folder)) or inside(pattern)
    path = pattern
    for part, plain in _EXAMPLES:
        for _ in range(3):  # Groups nest.
            path = re.sub(part, plain, path)
    try:
        matches = matcher(pattern)
        return _first(filter(matches, (*existing, inside(path) or "file", "file")))
    except ValueError:  # The grader will say what is wrong with it.
        return None


def _first(paths: Iterable[str]) -> str | None:
    return next(iter(paths), None)
