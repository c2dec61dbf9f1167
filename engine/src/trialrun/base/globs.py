"""Globs as picomatch reads them, over `/` paths, and a walk that follows no link."""

import os
import re
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from trialrun_core import TrialrunError

_SPECIAL = re.compile(r"[*?\[\]{}()!\\|]")
# These can make a match backtrack for long: a group, or a third run of stars.
_MAY_BE_SLOW = re.compile(r"\(|\*[^*]+\*+[^*]+\*")
CPU_SECONDS = 1.0
_FREE_SECONDS = 0.005


class SlowGlob(ValueError, TrialrunError):
    pass


def is_glob(pattern: str) -> bool:
    return bool(_SPECIAL.search(pattern))


def fixed_prefix(pattern: str) -> str:
    """The folder that every match lies under, with its slash; `""` if it can be anywhere."""
    pattern = _tidy(pattern)
    special = _SPECIAL.search(pattern)
    return pattern[: pattern.rfind("/", 0, special.start() if special else None) + 1]


def matcher(pattern: str) -> Callable[[str], bool]:
    """For one search. It, or its result, raises ValueError if the glob is too large or too slow."""
    if pattern.startswith("!") and not pattern.startswith("!("):
        inner = matcher(pattern[1:])
        return lambda path: not inner(path)
    pattern = _tidy(pattern)
    if not is_glob(pattern):
        return lambda path: path == pattern
    compiled = _compiled(pattern)
    matches = compiled.fullmatch if isinstance(compiled, re.Pattern) else _timed(compiled, pattern)
    # A name such as `app/[id].ts` matches itself.
    return lambda path: path == pattern or bool(matches(path))


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.EXTGLOB | glob.CASE | glob.FORCEUNIX
    try:
        source = "|".join(glob.translate(pattern, flags=flags)[0])
        if not _MAY_BE_SLOW.search(pattern):
            return re.compile(source)
        import regex  # Unlike `re`, it takes a time limit, and lets other threads run.

        return regex.compile(source)
    except Exception as error:  # wcmatch does not export its errors.
        raise ValueError(f'cannot use the glob "{pattern}": {error}') from None


def _timed(compiled: Any, pattern: str) -> Callable[[str], object]:
    left = CPU_SECONDS

    def matches(path: str) -> object:
        nonlocal left
        began = time.thread_time()
        left += _FREE_SECONDS / 100  # So that a large workspace alone does not use it up.
        try:
            if left > 0:
                try:  # Handing over the interpreter's lock costs more than most matches do.
                    return compiled.fullmatch(path, timeout=_FREE_SECONDS, concurrent=False)
                except TimeoutError:
                    return compiled.fullmatch(path, timeout=left, concurrent=True)
        except TimeoutError:
            left = 0
        finally:
            left -= time.thread_time() - began
        raise SlowGlob(
            f'the glob "{pattern}" ran for over {CPU_SECONDS:g}s; '
            "simplify it, and avoid nested repeats such as +(*a)"
        )

    return matches


def _tidy(pattern: str) -> str:
    while pattern.startswith("./"):
        pattern = pattern[2:]
    return pattern


def walk_files(root: Path, enter: Callable[[str], bool] = lambda _folder: True) -> Iterator[str]:
    """Relative paths of the regular files. `enter` is asked of each folder, as `a/b/`."""
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        with os.scandir(root / folder) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    yield folder + entry.name
                elif entry.is_dir(follow_symlinks=False) and enter(f"{folder}{entry.name}/"):
                    waiting.append(f"{folder}{entry.name}/")


def find_files(root: Path, pattern: str, seen_as: Callable[[str], str] = str) -> list[str]:
    prefix, matches = fixed_prefix(pattern), matcher(pattern)

    def may_hold(folder: str) -> bool:
        folder = seen_as(folder)
        return prefix.startswith(folder) or (is_glob(pattern) and folder.startswith(prefix))

    return sorted(path for path in walk_files(root, may_hold) if matches(seen_as(path)))
