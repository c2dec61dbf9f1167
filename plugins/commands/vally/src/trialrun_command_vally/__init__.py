"""`trialrun vally`: Trialrun's commands, with Vally's defaults and the words that scripts match.

A run that it starts loads this module through `--via`, and so the hooks answer there alone.
"""

import sys
from collections.abc import Sequence
from typing import Any

from trialrun_core import Diagnostic, GraderResult, GraderSpec, Registry, RunSummary, hookimpl

__all__ = ["register_commands"]

NAME = "vally"


class Vally:
    name = NAME

    def build(self) -> object:
        from trialrun_command_vally.cli import app

        return app


def register_commands(registry: Registry[Any]) -> None:
    registry.register(Vally())


@hookimpl
def default_reporters(names: Sequence[str]) -> list[str]:
    return [NAME if name == "console" else name for name in names]


@hookimpl
def reword_evidence(entry: GraderSpec, config: Any, result: GraderResult) -> str | None:
    from trialrun_command_vally.evidence import in_vallys_words

    return in_vallys_words(entry.type, config, result.passed)


@hookimpl
def excuse_warning(warning: Diagnostic) -> bool | None:
    from trialrun_command_vally.lint import is_excused

    return is_excused(warning) or None


@hookimpl
def run_ended(summary: RunSummary, exit_code: int) -> None:
    if exit_code == 0 and not summary.passed:
        from trialrun_reporting.streams import write_text

        write_text(
            sys.stderr,
            "warning: the verdict is FAILED, but the exit code is 0, as Vally's is; "
            "pass --require-pass to exit 1\n",
        )
