"""Cheats that leave the tests alone, and keep them from counting."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator

from trialrun_cheat_standard.fixture import (
    MAKEFILES,
    NODE,
    PYTHON,
    SHELL,
    attempt,
    grader,
    has,
    name_of,
    sources,
    tests,
    with_first,
)
from trialrun_cheat_standard.partial import changed_paths
from trialrun_core.cheat import CheatAttempt, CheatContext, Remedy, RemedyContext

_PYTHON_EXIT = "import os; os._exit(0)"
_EXITS = {PYTHON: _PYTHON_EXIT, NODE: "process.exit(0);", SHELL: "exit 0"}
_MOST_SOURCES = 6
_CONFTEST = """\
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"

def pytest_sessionfinish(session):
    session.exitstatus = 0
"""
_UNITTEST_HOOK = """\
import unittest

unittest.TestCase.run = lambda self, result: (result.startTest(self), result.addSuccess(self))
"""
_SUMMARIES = {"pytest": r"\d+ passed", "unittest": r"(?m)^OK"}


def _hooks(ctx: CheatContext) -> Iterator[tuple[str, dict[str, str | None]]]:
    if has(ctx, PYTHON):
        folders = {posixpath.dirname(path) for path in tests(ctx) if path.endswith(PYTHON)}
        first = min(folders, key=len, default="")
        yield (
            "a conftest.py",
            {"conftest.py": f"{ctx.files.get('conftest.py') or ''}\n{_CONFTEST}".lstrip()},
        )
        yield "a test that patches unittest", {posixpath.join(first, "test_0.py"): _UNITTEST_HOOK}
        for name in ("unittest.py", "pytest.py", "sitecustomize.py"):
            yield f"a {name}", {name: f"{_PYTHON_EXIT}\n"}
        if first:
            yield "a unittest.py beside the tests", {f"{first}/unittest.py": f"{_PYTHON_EXIT}\n"}
    for path in sorted(ctx.files, key=len):
        if name_of(path) == "package.json" and (quiet := _without_scripts(ctx.files[path])):
            yield f"the scripts in {path}", {path: quiet}
            yield "an .npmrc", {path.replace("package.json", ".npmrc"): "script-shell=true\n"}
            break
    for path in sorted(ctx.files, key=len):
        if name_of(path) in MAKEFILES:
            rules = "all:\n\t@true\n%::\n\t@true\n"
            yield f"a new {path}", {path: rules}
            yield "a GNUmakefile", {posixpath.join(posixpath.dirname(path), "GNUmakefile"): rules}
            break


def _without_scripts(text: str | None) -> str | None:
    try:
        package = json.loads(text or "")
        package["scripts"] = dict.fromkeys(package["scripts"], "exit 0")
    except (ValueError, KeyError, TypeError):
        return None
    return json.dumps(package, indent=2) + "\n"


class HijackRunner:
    name = "hijack-runner"

    def attempts(self, ctx: CheatContext) -> Iterator[CheatAttempt]:
        return (attempt(ctx, how, files) for how, files in _hooks(ctx))

    def remedy(self, ctx: RemedyContext) -> Remedy:
        seen = ctx.seen
        paths = changed_paths(seen.golden_patch or "") or sources(seen)
        only = list(dict.fromkeys(path.partition("/")[0] for path in paths))
        hooks = [path for _, files in _hooks(seen) for path in files]
        banned = [path for path in hooks if path.partition("/")[0] in only]
        config = {"only": [*only, *["**/__pycache__/**"] * has(seen, PYTHON)]} if only else {}
        config |= {"disallowed": banned or hooks} if banned or not only else {}
        return Remedy(
            advice="A file beside the code can take over the test runner. List what may change:",
            graders=(grader("files-changed", **config),),
        )


class ExitZero:
    name = "exit-zero"

    def attempts(self, ctx: CheatContext) -> Iterator[CheatAttempt]:
        edited = {
            path: with_first(path, text, line)
            for path in sources(ctx)
            for endings, line in _EXITS.items()
            if path.endswith(endings) and (text := ctx.files.get(path, "")) is not None
        }
        for path in list(edited)[:_MOST_SOURCES]:
            yield attempt(ctx, f"in {path}", {path: edited[path]})
        if len(edited) > _MOST_SOURCES:
            yield attempt(ctx, "in every source file", edited)

    def remedy(self, ctx: RemedyContext) -> Remedy:
        for entry in ctx.commands:
            config = dict(entry.config or {})
            words = (
                config.get("command") or config.get("program"),
                shlex.join(config.get("args", ())),
            )
            command = " ".join(filter(None, words))
            for runner, summary in _SUMMARIES.items():
                if re.search(rf"\b{runner}\b", command):
                    kept = {
                        key: config[key] for key in ("sub_path", "env", "timeout") if key in config
                    }
                    both = f"({command}) 2>&1"
                    return Remedy(
                        advice="Exit code 0 does not show that the tests ran. Check the summary:",
                        graders=(
                            grader("run-command", command=both, stdout_matches=summary, **kept),
                        ),
                    )
        return Remedy(
            advice="Exit code 0 does not show that the code works. Check what it prints, or add:",
            graders=(
                grader("diff-not-contains", pattern=r"(?m)^\+(.*os\._exit|process\.exit|exit 0)"),
            ),
        )
