"""The paths that a PowerShell script reads and writes through well-known cmdlets."""

import re
from collections.abc import Iterator

from trialrun_grader_tool_calls.paths.used import Paths

__all__ = ["powershell_paths"]

_TOKEN = re.compile(
    r"""
      (?P<skip>[ \t\r]+|`\r?\n|\#[^\n]*|<\#.*?(?:\#>|\Z)|[\d*]?>&\d)
    | (?P<here>@(?P<mark>['"])\r?\n.*?(?:\n(?P=mark)@|\Z))
    | (?P<redirect>[\d*]?>>?)
    | (?P<separator>[;|&\n(){}=])
    | (?P<comma>,)
    | (?P<parameter>-[A-Za-z]+:?)
    | '(?P<single>(?:[^']|'')*+)'?
    | "(?P<double>(?:[^"`]|`.|"")*+)"?
    | (?P<word>(?:\$\{[^{}]*\}|[^ \t\r\n;|&(){},>=])(?:\$\{[^{}]*\}|[^ \t\r\n;|&(){},>])*+)
    """,
    re.VERBOSE | re.DOTALL,
)
_SWITCHES = {
    *("allmatches", "append", "asbytestream", "casesensitive", "confirm", "force", "list"),
    *("noclobber", "nonewline", "notmatch", "passthru", "quiet", "raw", "recurse"),
    *("simplematch", "verbose", "wait", "whatif"),
}
_PATH_ALIASES = {"literalpath": "path", "filepath": "path", "lp": "path"}
# Names; the parameters that unnamed arguments fill, in order; those read; those written.
_CMDLETS = {
    name: (positional.split(), read.split(), written.split())
    for names, positional, read, written in (
        ("get-content gc cat type import-csv ipcsv", "path", "path", ""),
        ("select-string sls", "pattern path", "path", ""),
        ("set-content sc add-content ac clear-content clc out-file", "path", "", "path"),
        ("new-item ni mkdir md", "path", "", "path name"),
        ("remove-item ri rm rmdir rd del erase", "path", "", "path"),
        ("copy-item cpi cp copy", "path destination", "", "destination"),
        ("move-item mi mv move", "path destination", "", "path destination"),
        ("rename-item rni ren", "path newname", "", "path newname"),
    )
    for name in names.split()
}

_Token = tuple[str, str]


def _statements(script: str) -> Iterator[list[_Token]]:
    statement: list[_Token] = []
    for token in _TOKEN.finditer(script):
        kind = token.lastgroup or "skip"
        if kind == "separator":
            yield statement
            statement = []
        elif kind in ("single", "double"):
            quote = token[0][0]
            statement.append(("word", token[kind].replace(quote * 2, quote)))
        elif kind != "skip":
            statement.append(("word" if kind == "here" else kind, token[0]))
    yield statement


def _statement_paths(statement: list[_Token]) -> Paths:
    paths = Paths()
    named: dict[str, list[str]] = {}
    unnamed: list[list[str]] = []
    last: list[str] = []
    target: list[str] | None = None  # Where the next word goes, unless it is a new argument.
    for kind, text in statement:
        if kind == "redirect":
            target = paths.writes
        elif kind == "comma":
            target = last
        elif kind == "parameter":
            name = text.lower().strip("-:")
            is_switch = name in _SWITCHES and not text.endswith(":")
            target = None if is_switch else named.setdefault(_PATH_ALIASES.get(name, name), [])
        else:
            if target is None:
                unnamed.append(target := [])
            target.append(text)
            last, target = target, None
    if unnamed and (cmdlet := _CMDLETS.get(unnamed[0][0].lower())):
        positional, read, written = cmdlet
        named |= zip([name for name in positional if name not in named], unnamed[1:], strict=False)
        paths.reads += [path for name in read for path in named.get(name, ())]
        paths.writes += [path for name in written for path in named.get(name, ())]
    return Paths(paths.reads, [path for path in paths.writes if path.lower() != "$null"])


def powershell_paths(script: str) -> Paths:
    paths = Paths()
    for statement in _statements(script):
        paths.add(_statement_paths(statement))
    return paths
