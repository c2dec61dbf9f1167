"""`trialrun plugins`."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.callback(invoke_without_command=True)
def list_plugins(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """List the installed plugins, their packages, and any that are broken.

    \b
    Example:
      trialrun plugins
    """
    if context.invoked_subcommand:
        return
    from trialrun.base.text import plural, printable
    from trialrun.cli.app import BUILT_IN
    from trialrun.commands.experiment.shards import STRATEGIES
    from trialrun.inputs.plugins.listing import installed_plugins
    from trialrun.plan.backends import LOCAL
    from trialrun_core.loader import kinds

    listed = installed_plugins(
        {kinds.COMMAND: BUILT_IN, kinds.BACKEND: [LOCAL], kinds.SHARD_STRATEGY: STRATEGIES}
    )
    if as_json:
        print(json.dumps([one._asdict() for one in listed], indent=2))
        return
    rows = [("KIND", "NAME", "PACKAGE", "")]
    for one in listed:
        status = f"BROKEN: {one.problem}" if one.problem else ""
        rows.append((one.kind, one.name, f"{one.package} {one.version}", status))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for row in rows:
        print(printable("  ".join([*map(str.ljust, row, widths), row[3]]).rstrip()))
    print(f"\n{plural(len(listed), 'plugin')}, {sum(bool(one.problem) for one in listed)} broken")


@app.command()
def new(
    kind: Annotated[str, typer.Argument(help="executor, grader, reporter or report.")],
    name: Annotated[str, typer.Argument(help="The name that specs and flags will use.")],
) -> None:
    """Write a plugin package, with tests, into the folder trialrun-KIND-NAME.

    \b
    Example:
      trialrun plugins new grader house-style
    """
    from trialrun.commands.scaffold import next_steps, write_package

    folder = write_package(kind, name, Path())
    print(f"Wrote {folder}. Install it, test it and try it:")
    print("\n".join(f"  {step}" for step in next_steps(kind, name)))
