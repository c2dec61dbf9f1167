"""The paths that a POSIX shell script reads and writes through well-known programs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from trialrun_grader_tool_calls.paths.inline import inline_paths
from trialrun_grader_tool_calls.paths.split import split_script
from trialrun_grader_tool_calls.paths.used import Paths

__all__ = ["posix_paths"]

_GREP = (
    "-e -f -m -A -B -C -d -D --regexp --file --max-count --after-context --before-context "
    "--context --include --exclude --exclude-dir"
)
# For each known program, the options that take a value, which is therefore no operand.
_READERS = {
    "cat": "",
    "head": "-n -c --lines --bytes",
    "tail": "-n -c -s --lines --bytes --pid",
    "less": "-p -x",
    "more": "-n",
    "nl": "-b -i -n -s -v -w",
    "od": "-A -j -N -t",
    "xxd": "-c -g -l -o -s",
    "wc": "",
}
_SEARCHERS = {
    "grep": _GREP,
    "egrep": _GREP,
    "fgrep": _GREP,
    "rg": f"{_GREP} -g -t -T -r -j -M -E --glob --iglob --type --type-not --replace --max-depth",
    "ag": "-A -B -C -G -m --ignore --depth",
    "sed": "-e -f -l --expression --file",
    "awk": "-e -f -F -v --file --assign --field-separator",
}
_WRITERS = {
    "tee": "",
    "rm": "",
    "rmdir": "",
    "mkdir": "-m --mode",
    "touch": "-d -r -t --date --reference",
    "truncate": "-r -s --reference --size",
    "mv": "-t -S --target-directory --suffix",
    "cp": "-t -S --target-directory --suffix",
    "install": "-g -m -o -t -S --group --mode --owner --target-directory --suffix",
}
# Words that may come before the program that does the work.
_WRAPPERS = {
    **dict.fromkeys(("!", "{", "if", "then", "elif", "else", "while", "until", "do"), ""),
    **dict.fromkeys(("builtin", "command", "exec", "nohup", "time"), ""),
    "env": "-u -C",
    "nice": "-n",
    "sudo": "-u -g -C -D -h -p",
    "timeout": "-k -s",
    "xargs": "-a -d -E -I -L -n -P -s",
}
_SHELLS = {"bash", "dash", "sh", "zsh"}
_MAX_SHELL_DEPTH = 8
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_INTERPRETER = re.compile(r"python[\d.]*|node(js)?")


@dataclass(slots=True)
class _Arguments:
    operands: list[str] = field(default_factory=list)
    options: dict[str, list[str]] = field(default_factory=dict)

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.options.get(name, ())]


def _parse(words: Iterable[str], valued: str) -> _Arguments:
    """Read a command line as getopt does, but accept any option."""
    parsed, rest, takes_value = _Arguments(), iter(words), valued.split()
    for word in rest:
        if word == "--":
            parsed.operands += rest
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            if name in takes_value and not equals:
                value = next(rest, "")
            parsed.options.setdefault(name, []).append(value)
        elif word.startswith("-") and word != "-":
            for index, letter in enumerate(word[1:], 2):
                values = parsed.options.setdefault(f"-{letter}", [])
                if f"-{letter}" in takes_value:
                    values.append(word[index:] or next(rest, ""))
                    break
        else:
            parsed.operands.append(word)
    return parsed


def _unwrap(words: list[str]) -> tuple[str, list[str]]:
    """The program's name and arguments, past assignments, keywords and the likes of `sudo`."""
    rest, wrapper = iter(words), ""
    for word in rest:
        name = word.rpartition("/")[2].lower()
        if wrapper == "command" and word in ("-v", "-V"):
            break
        if wrapper and word.startswith("-"):
            if word in _WRAPPERS[wrapper].split():
                next(rest, None)
        elif _ASSIGNMENT.match(word) or (wrapper == "timeout" and word[:1].isdecimal()):
            continue
        elif name in _WRAPPERS:
            wrapper = name
        else:
            return name, list(rest)
    return "", []


def _searcher_paths(program: str, words: list[str]) -> Paths:
    if program == "sed":  # The suffix of `-i.bak` is not more options; BSD's `-i ''` has none.
        words = [re.sub(r"^(-[Enrsuz]*i).+", r"\1", word) for word in words if word]
    parsed = _parse(words, _SEARCHERS[program])
    scripts = parsed.values("-f", "--file")
    has_script = scripts or parsed.values("-e", "--regexp", "--expression")
    files = parsed.operands if has_script or "--files" in parsed.options else parsed.operands[1:]
    if program == "awk":
        files = [file for file in files if not _ASSIGNMENT.match(file)]
    if program == "sed" and parsed.options.keys() & {"-i", "--in-place"}:
        return Paths(reads=scripts, writes=files)
    return Paths(reads=scripts + files)


def _writer_paths(program: str, words: list[str]) -> Paths:
    parsed = _parse(words, _WRITERS[program])
    if program not in ("cp", "install", "mv") or (program == "install" and "-d" in parsed.options):
        return Paths(writes=parsed.operands)
    folder = parsed.values("-t", "--target-directory")
    if program == "mv":
        return Paths(writes=parsed.operands + folder)
    return Paths(writes=folder or parsed.operands[1:][-1:])


def _program_paths(program: str, words: list[str], depth: int) -> Paths:
    if program in _READERS:
        return Paths(reads=_parse(words, _READERS[program]).operands)
    if program in _SEARCHERS:
        return _searcher_paths(program, words)
    if program in _WRITERS:
        return _writer_paths(program, words)
    if program in _SHELLS and depth < _MAX_SHELL_DEPTH:
        parsed = _parse(words, "-o -O")
        if "-c" in parsed.options and parsed.operands:
            return posix_paths(parsed.operands[0], depth + 1)
    if _INTERPRETER.fullmatch(program):
        flags = "-c" if program.startswith("python") else "-e -p --eval --print"
        return inline_paths("\n".join(_parse(words, flags).values(*flags.split())))
    return Paths()


def posix_paths(script: str, depth: int = 0) -> Paths:
    paths = Paths()
    for command in split_script(script):
        for operator, target in command.redirects:
            if operator in ("<", "<>"):
                paths.reads.append(target)
            if ">" in operator and not (operator == ">&" and target.rstrip("-").isdecimal()):
                paths.writes.append(target)
        paths.add(_program_paths(*_unwrap(command.words), depth))
    not_files = "", "-", "$()"
    return Paths(
        reads=[path for path in paths.reads if path not in not_files],
        writes=[path for path in paths.writes if path not in not_files],
    )
