"""Literal paths in the code given to `python -c` or `node -e`."""

import re

from trialrun_grader_tool_calls.paths.used import Paths

__all__ = ["inline_paths"]

_LITERAL = r"""\s*r?['"`]([^'"`\n]*)['"`]\s*"""
_MODE = rf"(?:(?:mode\s*=)?{_LITERAL})?"
# f("a"), f("a", "b") and f("a", mode="b"); then Path("a").f() and Path("a").f("b").
_FUNCTION = re.compile(rf"\b(\w+)\({_LITERAL}(?:,\s*+{_MODE})?")
_METHOD = re.compile(rf"\bPath\({_LITERAL}\)\s*\.(\w+)\({_MODE}")

_READS = {"createReadStream", "readFile", "read_bytes", "read_text"}
_WRITES = {
    *("appendFile", "createWriteStream", "writeFile", "write_bytes", "write_text"),
    *("makedirs", "mkdir", "rm", "rmdir", "rmtree", "touch", "truncate", "unlink"),
}
_COPIES = {"copy", "copy2", "copyFile", "copyfile", "copytree", "cp"}
_MOVES = {"move", "rename"}
# Strings and lists have methods of these names too.
_OS_ONLY = {"remove": "unlink", "replace": "rename"}


def inline_paths(code: str) -> Paths:
    calls = [(name, path, second) for path, name, second in _METHOD.findall(code)]
    code = _METHOD.sub("", code)
    for call in _FUNCTION.finditer(code):
        name, path, second = call.groups("")
        if code.endswith("os.", 0, call.start()):
            name = _OS_ONLY.get(name, name)
        if not name.endswith(("_text", "_bytes")):  # Their argument is the content.
            calls.append((name.removesuffix("Sync"), path, second))
    paths = Paths()
    for name, path, second in calls:
        if name == "open":
            (paths.writes if set(second) & set("wax+") else paths.reads).append(path)
        elif name in _READS:
            paths.reads.append(path)
        elif name in _WRITES:
            paths.writes.append(path)
        elif name in _COPIES:
            paths.writes.append(second)
        elif name in _MOVES:
            paths.writes += [path, second]
    return paths
