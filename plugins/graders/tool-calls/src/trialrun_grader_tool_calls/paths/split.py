"""Splitting a shell script into simple commands, in one pass and without running it.

`shlex` cannot do this: it loses whether a `>` was quoted, and knows no here-documents or `$(...)`.
Any text is accepted, since agents also write scripts that a shell would refuse.
"""

import re
from dataclasses import dataclass, field

__all__ = ["SimpleCommand", "split_script"]

_PLAIN = re.compile(
    r"""
      (?P<space>[ \t\r]+)
    | \\(?P<escaped>.?)
    | '(?P<single>[^']*)'?
    | (?P<quote>")
    | (?P<arithmetic>\$?\(\()
    | (?P<open>[$<>]?\()
    | (?P<close>\))
    | (?P<backtick>`)
    | (?P<redirect><<<|<<-?|<>|<&|>&|>>|>\||&>>?|[<>])
    | (?P<separator>[;&|\n])
    | (?P<text>\$\{[^{}$`]*\}|[^ \t\r\n\\'"`$()<>;&|]+|\$)
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(
    r"""
      \\(?P<escaped>[$`"\\\n])
    | (?P<quote>")
    | (?P<arithmetic>\$\(\()
    | (?P<open>\$\()
    | (?P<backtick>`)
    | (?P<text>[^"\\$`]+|[\\$])
    """,
    re.VERBOSE,
)
_LINE = re.compile(r"[^\n]*")


@dataclass(slots=True)
class SimpleCommand:
    words: list[str] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)
    """(operator, target)"""


@dataclass(slots=True)
class _Level:
    """The script itself, or a pair of parentheses or backticks in it."""

    closer: str = ""
    arithmetic: bool = False
    quoted: bool = False
    in_test: bool = False
    """Between `[[` and `]]`, where `<` and `>` compare."""
    command: SimpleCommand = field(default_factory=SimpleCommand)
    word: list[str] = field(default_factory=list)
    operator: str = ""


class _Splitter:
    def __init__(self, script: str) -> None:
        self.script = script
        self.position = 0
        self.levels = [_Level()]
        self.commands: list[SimpleCommand] = []
        self.here_documents: list[str] = []

    def split(self) -> list[SimpleCommand]:
        while self.position < len(self.script):
            level = self.levels[-1]
            if self.script[self.position] == "#" and not level.word and not level.arithmetic:
                self._take_line()
                continue
            token = (_QUOTED if level.quoted else _PLAIN).match(self.script, self.position)
            assert token and token.lastgroup  # Every character starts some token.
            self.position = token.end()
            self._accept(level, token.lastgroup, token[token.lastgroup])
        while self.levels:
            self._end_command(self.levels.pop())
        return self.commands

    def _accept(self, level: _Level, kind: str, text: str) -> None:
        if kind in ("text", "single") or (kind == "escaped" and text != "\n"):
            level.word.append(text)
        elif kind == "quote":
            level.quoted = not level.quoted
            level.word.append("")
        elif kind == "space":
            self._end_word(level)
        elif kind == "redirect":
            if "".join(level.word).isdecimal() and not level.operator and text[0] != "&":
                level.word = []  # The 2 of `2>`.
            self._end_word(level)
            level.operator = "" if level.arithmetic or level.in_test else text
        elif kind == "separator":
            self._end_command(level)
            if text == "\n":
                self._skip_here_documents()
        elif text == level.closer and kind != "escaped":
            self._end_command(self.levels.pop())
        elif kind == "close":  # As after the pattern of a `case`.
            self._end_command(level)
        elif kind != "escaped":
            self._open(level, kind, text)

    def _open(self, level: _Level, kind: str, text: str) -> None:
        if text[0] == "(":
            self._end_command(level)
        else:
            level.word.append("$()")  # What it expands to is unknown.
        if kind == "arithmetic":
            self.levels += [_Level(")", arithmetic=True), _Level(")", arithmetic=True)]
        else:
            closer = "`" if kind == "backtick" else ")"
            self.levels.append(_Level(closer, arithmetic=level.arithmetic and text == "("))

    def _end_word(self, level: _Level) -> None:
        if not level.word:
            return
        word, level.word = "".join(level.word), []
        if level.operator in ("<<", "<<-"):
            self.here_documents.append(word)
        elif level.operator:
            level.command.redirects.append((level.operator, word))
        else:
            if word == "]]" or (word == "[[" and len(level.command.words) <= 2):
                level.in_test = word == "[["
            level.command.words.append(word)
        level.operator = ""

    def _end_command(self, level: _Level) -> None:
        self._end_word(level)
        if not level.arithmetic and (level.command.words or level.command.redirects):
            self.commands.append(level.command)
        level.command, level.operator = SimpleCommand(), ""

    def _take_line(self) -> str:
        line = _LINE.match(self.script, self.position)
        assert line
        self.position = line.end()
        return line[0]

    def _skip_here_documents(self) -> None:
        for delimiter in self.here_documents:
            while self.position < len(self.script):
                line = self._take_line()
                self.position += 1
                if line.strip("\t\r") == delimiter:
                    break
        self.here_documents = []


def split_script(script: str) -> list[SimpleCommand]:
    """Quotes are removed; variables and globs stay as written."""
    return _Splitter(script).split()
