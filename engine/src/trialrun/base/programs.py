"""Finding the programs that a config names, and the code that they bring with them."""

import ast
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from trialrun.base.globs import walk_files

_SCRIPTS = ".py", ".sh", ".bash", ".bats", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".ps1"
# A word of a command line, unless output is sent to it.
_WORD = re.compile(r"""(>\s*["']?)?([^\s"'`;|&<>()=]+)""")
_QUOTED = re.compile(r"""(>\s*)?(?:"([^"]+)"|'([^']+)')""")


def texts_in(value: Any) -> Iterator[str]:
    """The strings at any depth that could be paths."""
    if isinstance(value, str) and "\0" not in value:
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item)


def words_in(config: Any) -> Iterator[str]:
    """Each string, and each word of it as a command line."""
    for text in texts_in(config):
        yield text
        words = [word for written, word in _WORD.findall(text) if not written]
        words += [one or other for written, one, other in _QUOTED.findall(text) if not written]
        yield from words
        # As in `pytest checks.py::test_total`.
        yield from filter(None, (word.partition("::")[0] for word in words if "::" in word))


def relative_paths(value: Any) -> Iterator[str]:
    return (text for text in texts_in(value) if text.startswith(("./", "../")))


def scripts_in(folder: Path, skip: Container[str]) -> list[str]:
    """Relative paths of the source files below it. Caches and reports change with every run."""

    def is_source(inside: str) -> bool:
        name = os.path.basename(inside.rstrip("/"))
        is_made = name.startswith(".") or name in ("node_modules", "venv")
        return not is_made and f"{folder}/{inside}".rstrip("/") not in skip

    with suppress(OSError):  # Running it will say so.
        return sorted(path for path in walk_files(folder, is_source) if path.endswith(_SCRIPTS))
    return []


def modules_beside(program: Path) -> list[Path]:
    """The Python modules in its folder that it imports, directly or not."""
    start = Path(os.path.realpath(program))
    waiting, found, folder = [start], {start}, start.parent
    while waiting:
        here = waiting.pop()
        is_package = os.path.isfile(here / "__init__.py")
        sources = here.rglob("*.py") if is_package else [here] if here.suffix == ".py" else []
        for name in {name for source in sources for name in _imported(source)}:
            for module in {folder / f"{name}.py", folder / name} - found:
                if module.is_file() or any(module.glob("*.py")):
                    found.add(module)
                    waiting.append(module)
    return sorted(found - {start})


def _imported(source: Path) -> Iterable[str]:
    """The first part of each name that it imports, inside functions too."""
    names: list[str] = []
    with suppress(OSError, SyntaxError, ValueError, RecursionError):  # Running it will say so.
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module:
                names.append(node.module)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names += [alias.name for alias in node.names]
    return (name.partition(".")[0] for name in names)
