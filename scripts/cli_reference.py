"""Writes docs/cli.md from the commands' own help. Run it after changing a flag."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from trialrun.cli.app import BUILT_IN, app
from trialrun.inputs.plugins import first_party_names
from trialrun_core.loader import kinds

PAGE = Path(__file__).parent.parent / "docs/cli.md"
INTRO = """\
# Commands

Each section is that command's `--help`. A command exits 0 on success, 1 on an error or a failed
verdict, and 2 if the command line cannot be parsed. [Editors](editors.md#shell-completion) sets up
shell completion.

<!-- scripts/cli_reference.py writes this page. -->
"""


def contexts() -> Iterator[Any]:
    """Of the root, and of each command and subcommand of ours, whatever else is installed."""

    def walk(command: Any, name: str, parent: Any) -> Iterator[Any]:
        settings = {**command.context_settings, "terminal_width": 100}
        ctx = command.context_class(command, info_name=name, parent=parent, **settings)
        yield ctx
        ours = [*BUILT_IN, *first_party_names(kinds.COMMAND)]
        for inner in getattr(command, "commands", ()) if parent else ours:
            yield from walk(command.get_command(ctx, inner), inner, ctx)

    return walk(typer.main.get_command(app), "trialrun", None)


def render() -> str:
    found = {
        " ".join(word for word in ctx.command_path.split() if word[0].islower()): ctx.get_help()
        for ctx in contexts()
    }
    links = " · ".join(f"[{name[9:]}](#{name.replace(' ', '-')})" for name in list(found)[1:])
    sections = (f"## {name}\n\n```text\n{text.rstrip()}\n```\n" for name, text in found.items())
    return "\n".join([INTRO, f"{links}\n", *sections])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
