"""Globs as picomatch reads them, over `/` paths, and a walk that follows no link."""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

_SPECIAL = re.compile(r"[*?\[\]{}()!\\|]")


def is_glob(pattern: str) -> bool:
    return bool(_SPECIAL.search(pattern))


def fixed_prefix(pattern: str) -> str:
    """The folder that every match lies under, with its slash; `""` if it can be anywhere."""
    pattern = _tidy(pattern)
    special = _SPECIAL.search(pattern)
    return pattern[: pattern.rfind("/", 0, special.start() if special else None) + 1]


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Raises ValueError if its braces expand to too much."""
    if pattern.startswith("!") and not pattern.startswith("!("):
        inner = matcher(pattern[1:])
        return lambda path: not inner(path)
    pattern = _tidy(pattern)
    if not is_glob(pattern):
        return lambda path: path == pattern

    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.EXTGLOB | glob.CASE | glob.FORCEUNIX
    try:
        compiled = glob.compile(pattern, flags=flags)
    except Exception as error:  # wcmatch does not export its errors.
        raise ValueError(f'cannot use the glob "{pattern}": {error}') from None
    # A name such as `app/[id].ts` matches itself.
    return lambda path: path == pattern or compiled.match(path)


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


def find_files(root: Path, pattern: str) -> list[str]:
    prefix, matches = fixed_prefix(pattern), matcher(pattern)

    def may_hold(folder: str) -> bool:
        return prefix.startswith(folder) or (is_glob(pattern) and folder.startswith(prefix))

    return sorted(filter(matches, walk_files(root, may_hold)))
