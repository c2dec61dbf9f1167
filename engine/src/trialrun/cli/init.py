"""`trialrun init`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SCHEMA = "trialrun.schema.json"
STARTER = """\
# yaml-language-server: $schema=trialrun.schema.json
name: hello
description: A starter eval. It passes as it is, and needs no key.

defaults:
  # This shell line stands in for an agent. To evaluate a real one, replace these
  # lines with `executor: claude` (or codex, copilot-sdk, ...); see `trialrun doctor`.
  executor:
    name: command
    config:
      command: echo 'Hello, world!' > hello.txt && echo 'I wrote hello.txt.'
  runs: 3
  timeout: 2m

scoring:
  threshold: 1.0

stimuli:
  - name: write-a-greeting
    prompt: Write "Hello, world!" to hello.txt, and say which file you wrote.
    graders:
      - type: file-contains
        config: { path: hello.txt, value: "Hello, world!" }
      - type: output-contains
        config: { substring: hello.txt }
"""


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where eval.yaml goes.")] = Path(
        "evals/hello"
    ),
    force: Annotated[bool, Option("--force", help="Replace the files that are there.")] = False,
    skill: Annotated[
        Path | None, Option(metavar="PATH", help="Write cases and trigger queries for this skill.")
    ] = None,
) -> None:
    """Write a starter eval.

    Beside it goes trialrun.schema.json, with which an editor completes and checks it.

    \b
    Example:
      trialrun init evals/greeting
    """
    from trialrun.cli.schema import schema_text
    from trialrun_core import TrialrunError

    if skill:
        from trialrun.commands.scaffold.skill import write_skill_starter

        print(write_skill_starter(skill, force=force))
        return
    spec = folder / "eval.yaml"
    if spec.exists() and not force:
        raise TrialrunError(f"{spec} exists; name another folder, or pass --force to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    spec.write_text(STARTER)
    try:
        (folder / SCHEMA).write_text(schema_text(folder))
    except TrialrunError as error:  # The eval is of use without it.
        print(f"warning: {SCHEMA} is not written: {error}", file=sys.stderr)
    print(f"Wrote {spec}. Run it with:\n  trialrun eval -e {shlex.quote(str(spec))}")
