"""Which line a grader's finding is on."""

import codecs
import re

from trialrun_core import Pointer
from trialrun_grading.wording import head

__all__ = ["failing_lines", "in_diff", "line_at", "tells_of_failure"]

_HUNK = re.compile(r"@@ -(\d{1,9})\S* \+(\d{1,9})")
_NEW_NAME = re.compile(r'diff --git (?:a/(.*) b/\1|.* "b/(.*)"|.* b/(.*))$', re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;:]*m")
# How test runners, compilers and tracebacks mark a failure. Names such as `test_error` are not.
_FAILURE = re.compile(
    r"(?<![\w/.-])(?:FAIL(?:ED|URE)?|ERROR|FATAL)(?![\w/.-])|[✗✘✕✖]|^E {3}|^\s*not ok\b|^panic:"
    r"|\b(?:[Ee]rror|[Ff]atal|Failure)(?:\[\w+\]| \w+\d)?:|(?:Error|Exception)(?::|$)"
    r"|^std(?:out|err), line \d+: |\bpanicked at\b|\b[Aa]ssertion\b.{0,80}\bfailed\b"
)
_MOST_FAILING = 8


def line_at(text: str, position: int) -> int:
    """A match that starts with a line break is about the line after it."""
    return text.count("\n", 0, position + 1) + 1


def in_diff(diff: str, position: int) -> Pointer | None:
    """The file at a position of a unified diff, and its line unless that is a header."""
    start = diff.rfind("\n", 0, position + 1) + 1
    top = (
        start
        if diff.startswith("diff --git ", start)
        else diff.rfind("\ndiff --git ", 0, start) + 1
    )
    if not (header := _NEW_NAME.match(diff, top)):
        return None
    plain, quoted, renamed = header.groups()
    if quoted:  # Git writes the bytes of an unusual name as escapes.
        data = codecs.decode(quoted.encode(), "unicode_escape", "replace")
        plain = data.encode("latin-1", "replace").decode(errors="replace")
    file, sign = plain or renamed, diff[start : start + 1]
    at = diff.rfind("\n@@ ", top, start) + 1
    if not at or sign not in ("+", "-", " ") or not (hunk := _HUNK.match(diff, at)):
        return Pointer(file=file)
    removed = sign == "-"
    above = sum(diff.count(f"\n{one}", at, start) for one in (" ", "-" if removed else "+"))
    line = int(hunk[1 if removed else 2]) + above
    return Pointer(file=file, line=line or None, removed=removed or None)


def tells_of_failure(line: str) -> bool:
    return bool(_FAILURE.search(_COLOUR.sub("", line).rstrip()))


def failing_lines(stream: str, text: str) -> list[str]:
    """The first lines of a command's output that tell of a failure, each with its number."""
    found = [
        f"{stream}, line {number}: {head(_COLOUR.sub('', line).rstrip())}"
        for number, line in enumerate(text.split("\n"), 1)
        if tells_of_failure(line)
    ]
    more = len(found) - _MOST_FAILING
    return found[:_MOST_FAILING] + [f"and {more:,} more such lines"] * (more > 0)
