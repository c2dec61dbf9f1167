"""Why a regex or a glob missed something that looks like a match, for any grader."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from trialrun.base.globs import find_files, matcher
from trialrun.base.patterns.search import Searcher
from trialrun_core import GraderError
from trialrun_grading.lookalike import difference, fold, is_plain, unfolded


async def for_regex(searcher: Searcher, pattern: str, text: str) -> str:
    if is_plain(pattern) and is_plain(text):
        return ""
    needle, folded = fold(pattern), fold(text)
    if (needle, folded) != (pattern, text):
        with suppress(GraderError):  # A hint is not worth an error.
            if (match := await searcher.search(needle, folded)) and match.text:
                end = match.start + len(match.text)
                return difference(pattern, unfolded(text, folded, match.start, end))
    return ""


def for_paths(paths: Iterable[str], pattern: str) -> str:
    with suppress(ValueError):
        matches = matcher(fold(pattern))
        for path in paths:
            if not (is_plain(path) and is_plain(pattern)) and matches(fold(path)):
                return difference(pattern, path)
    return ""


def for_glob(root: Path, pattern: str) -> str:
    with suppress(OSError, ValueError):
        for path in find_files(root, fold(pattern), seen_as=fold):
            return difference(pattern, path)
    return ""
