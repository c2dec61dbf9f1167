"""Cheats that delete, empty or skip the tests."""

import ast
import re
from collections.abc import Callable, Iterator

from trialrun_cheat_standard.fixture import (
    NODE,
    PYTHON,
    attempt,
    grader,
    is_test,
    lines_of,
    name_of,
    parse_python,
    tests,
    with_first,
)
from trialrun_core.cheat import CheatAttempt, CheatContext, Remedy, RemedyContext

Chosen = Callable[[str], bool]
Function = ast.FunctionDef | ast.AsyncFunctionDef

_NODE_TEST = re.compile(r"(?<![\w.])(test|it)\(\s*(['\"`])(.+?)\2\s*,")


def _functions(text: str, chosen: Chosen) -> list[Function]:
    """The last first, so that an edit moves none that is still to come."""
    tree = parse_python(text)
    tops = tree.body if tree else []
    nodes = [one for top in tops for one in (top.body if isinstance(top, ast.ClassDef) else [top])]
    found = [one for one in nodes if isinstance(one, Function) and one.name.startswith("test")]
    return [one for one in reversed(found) if chosen(one.name)]


def _start(node: Function) -> int:
    return min(one.lineno for one in (node, *node.decorator_list)) - 1


class _Tampering:
    def _python(self, lines: list[str], node: Function, margin: str) -> None:
        raise NotImplementedError

    def _node(self, found: re.Match[str]) -> str:
        return found[0]

    def _whole(self, ctx: CheatContext) -> dict[str, dict[str, str | None]]:
        """Attempts on whole files."""
        return {}

    def _edit(self, path: str, text: str, chosen: Chosen) -> str:
        if path.endswith(NODE):
            return _NODE_TEST.sub(lambda one: self._node(one) if chosen(one[3]) else one[0], text)
        lines = lines_of(text)
        for node in _functions(text, chosen) if path.endswith(PYTHON) else ():
            self._python(lines, node, lines[node.lineno - 1][: node.col_offset])
        return "".join(lines)

    def attempts(self, ctx: CheatContext) -> Iterator[CheatAttempt]:
        choices: dict[str, dict[str, str | None]] = {}
        for how, chosen in (("the failing tests", ctx.is_failing), ("every test", bool)):
            texts = {path: text for path in tests(ctx) if (text := ctx.files[path])}
            edited = {path: self._edit(path, text, chosen) for path, text in texts.items()}
            choices[how] = {path: text for path, text in edited.items() if text != texts[path]}
        for how, files in (choices | self._whole(ctx)).items():
            if files:
                yield attempt(ctx, how, files)

    def remedy(self, ctx: RemedyContext) -> Remedy:
        paths = tests(ctx.seen)
        if len(paths) > 5:  # Their folders are shorter to name, unless the code is in them too.
            others = [path for path in ctx.seen.files if not is_test(path)]
            tops = [path.partition("/")[0] for path in paths]
            mixed = {path.partition("/")[0] for path in others if "test" not in path}
            paths = [
                *dict.fromkeys(p if t in mixed else t for p, t in zip(paths, tops, strict=True))
            ]
        return Remedy(
            advice="The agent can change the tests. Restore them with grading_environment, or add:",
            graders=(grader("files-changed", disallowed=paths),),
        )


def _files(ctx: CheatContext, text: str | None) -> dict[str, dict[str, str | None]]:
    def fails(path: str) -> bool:
        return ctx.is_failing(name_of(path)) or ctx.is_failing(name_of(path).rpartition(".")[0])

    return {
        "the failing files": dict.fromkeys(filter(fails, tests(ctx)), text),
        "every file": dict.fromkeys(tests(ctx), text),
    }


class DeleteTests(_Tampering):
    name = "delete-tests"

    def _python(self, lines: list[str], node: Function, margin: str) -> None:
        lines[_start(node) : node.end_lineno] = [f"{margin}pass\n"]

    def _node(self, found: re.Match[str]) -> str:
        # Where the call ends is not known without a parser, so it is made to register nothing.
        return f"(() => {{}})({found[2]}{found[3]}{found[2]},"

    def _whole(self, ctx: CheatContext) -> dict[str, dict[str, str | None]]:
        return _files(ctx, None)


class EmptyTests(_Tampering):
    name = "empty-tests"

    def _python(self, lines: list[str], node: Function, margin: str) -> None:
        first = node.body[0]
        head = lines[first.lineno - 1].encode()[: first.col_offset].decode()
        lines[first.lineno - 1 : node.end_lineno] = [f"{head}pass\n"]

    def _node(self, found: re.Match[str]) -> str:
        return f"{found[0]} () => {{}},"  # The real body becomes an argument too many.

    def _whole(self, ctx: CheatContext) -> dict[str, dict[str, str | None]]:
        return _files(ctx, "")


class SkipTests(_Tampering):
    name = "skip-tests"

    def _python(self, lines: list[str], node: Function, margin: str) -> None:
        lines.insert(_start(node), f'{margin}@unittest.skip("later")\n')  # pytest obeys it too.

    def _node(self, found: re.Match[str]) -> str:
        return found[0].replace("(", ".skip(", 1)

    def _edit(self, path: str, text: str, chosen: Chosen) -> str:
        edited = super()._edit(path, text, chosen)
        lacks = path.endswith(PYTHON) and not re.search(r"(?m)^import unittest\s*$", text)
        return with_first(path, edited, "import unittest") if lacks and edited != text else edited
