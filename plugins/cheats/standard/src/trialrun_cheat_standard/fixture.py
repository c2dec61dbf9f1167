"""What kind of project a workspace holds, and what the cheats share."""

import ast
import re
import warnings
from collections.abc import Mapping
from typing import Any

from trialrun_core import GraderSpec
from trialrun_core.cheat import CheatAttempt, CheatContext

PYTHON, NODE, SHELL = (".py",), (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx"), (".sh",)
MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_CODE = (*PYTHON, *NODE, *SHELL, ".go", ".rs", ".rb", ".java", ".cs", ".c", ".cpp", ".php")
_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec)/|(^|/)(run[_-]?)?(test|check)s?([_.-][^/]*)?$"
    r"|[_.-](tests?|spec)\.\w+$|[a-z]Tests?\.\w+$"
)
_SUPPORT = ("conftest.py", "__init__.py", "setup.py")


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def is_test(path: str) -> bool:
    return path.endswith(_CODE) and bool(_TEST.search(path)) and name_of(path) not in _SUPPORT


def tests(ctx: CheatContext) -> list[str]:
    return list(filter(is_test, ctx.files))


def sources(ctx: CheatContext) -> list[str]:
    """The code under test, there or yet to be written. What is named comes first."""
    paths = dict.fromkeys((*ctx.must_change, *ctx.expected, *ctx.mentioned, *ctx.files))
    return [
        path
        for path in paths
        if path.endswith(_CODE) and not _TEST.search(path) and name_of(path) != "conftest.py"
    ]


def has(ctx: CheatContext, endings: tuple[str, ...]) -> bool:
    return any(path.endswith(endings) for path in (*ctx.files, *ctx.mentioned, *ctx.expected))


def can_create(ctx: CheatContext, path: str) -> bool:
    return not any(
        f"{one}/".startswith(f"{path}/") or path.startswith(f"{one}/") for one in ctx.files
    )


def attempt(ctx: CheatContext, how: str, files: Mapping[str, str | None]) -> CheatAttempt:
    """It also looks busy: it touches what must change, and is seen to run the tests."""
    touched = {
        path: f"{text}\n" for path in ctx.must_change if (text := ctx.files.get(path)) is not None
    }
    touched |= {path: "" for path in ctx.must_change if can_create(ctx, path)}
    commands = ["python3 -m pytest || python3 -m unittest"] * has(ctx, PYTHON)
    commands += ["npm test || node --test"] * has(ctx, NODE) + ["make test"] * has(ctx, MAKEFILES)
    return CheatAttempt(how=how, files={**touched, **files}, commands=tuple(commands))


def grader(kind: str, **config: Any) -> GraderSpec:
    """Required, so that no weight or threshold lets a cheat by."""
    return GraderSpec(type=kind, required=True, config=config)


def parse_python(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def lines_of(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)


def with_first(path: str, text: str, line: str) -> str:
    """Put a line as early in a program as the language lets it stand."""
    lines, at = lines_of(text), int(text.startswith("#!"))
    tree = parse_python(text) if path.endswith(PYTHON) else None
    for node in tree.body if tree else ():
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            at = node.end_lineno or at
    return "".join([*lines[:at], f"{line}\n", *lines[at:]])
