"""The root command, which finds the others by name."""

import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from trialrun.base.git import REPOSITORY_VARIABLES
from trialrun.base.version import VERSION

# Each is a module of this package, with a function `command` or a Typer `app`.
BUILT_IN = {
    "init": "Write a starter eval.",
    "eval": "Run evals, and give a verdict.",
    "gate": "Run what a change affects, and fail only for what it broke.",
    "resume": "Finish a run that was interrupted, or redo its errors.",
    "lint": "Check specs and skills without running them.",
    "grade": "Grade saved trajectories again, without the agent.",
    "oracle": "Check that graders pass the golden answer, and fail without it.",
    "audit": "Play scripted cheats against an eval, and report those that pass.",
    "experiment": "Run variants of evals side by side, and merge shards.",
    "show": "Show a run's report in the terminal.",
    "view": "Open a run's report in a browser, or export it as a site.",
    "simulate": "Make scripted tool results from recorded runs.",
    "export": "Convert evals to another tool's format.",
    "schema": "Print the JSON Schema of specs, for editors.",
    "doctor": "Say which agents and judges are ready.",
    "plugins": "List the installed plugins, or start a new one.",
}


def as_command(name: str, source: Any) -> Any:
    """From a function with Typer annotations, or a Typer app."""
    app = source
    if not isinstance(source, typer.Typer):
        app = typer.Typer(add_completion=False)
        app.command(name)(source)
    app.rich_markup_mode = None  # Rich would take longer to import than the rest of `--help`.
    app._add_completion = False
    command = typer.main.get_command(app)
    command.name = name
    return command


def _invoke_built_in(name: str, invoke: Callable[[Any], Any], ctx: Any) -> Any:
    """Looks for a namesake only now, since `--help` should not wait for the loader's imports."""
    from trialrun.inputs.plugins import name_is_taken, new_plugins
    from trialrun_core.loader import kinds

    for entry in new_plugins().installed.named(kinds.COMMAND, name):
        print(f"warning: {entry.package}: {name_is_taken(kinds.COMMAND, name)}", file=sys.stderr)
    return invoke(ctx)


def _parse_optional_values(
    parse: Callable[[Any, list[str]], Any], ctx: Any, args: list[str]
) -> Any:
    """Typer has no flag whose value may be left out, so such a flag is given an empty one."""
    bare = {name for one in ctx.command.params if one.metavar == "[RUN]" for name in one.opts}
    pairs = zip(args, [*args[1:], "-"], strict=False)
    return parse(ctx, [word + "=" * (word in bare and after[:1] == "-") for word, after in pairs])


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(self._summaries())

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._summaries().items()))

    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        # Typer would import every command, and one broken plugin would stop them all.
        names = [TyperCommand(name, short_help=text) for name, text in self._summaries().items()]
        group = TyperGroup(commands=names, params=self.params)
        return group.shell_complete(type(ctx)(group, **self.context_settings), incomplete)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in BUILT_IN:
            module = importlib.import_module(f"trialrun.cli.{cmd_name}")
            command = as_command(cmd_name, getattr(module, "app", None) or module.command)
            command.invoke = partial(_invoke_built_in, cmd_name, command.invoke)
            given = (ctx.default_map or {}).get(cmd_name, {})
            for flag in command.params:  # Typer's help shows a switch's own default, not the map's.
                flag.default = given.get(flag.name, flag.default)
            command.parse_args = partial(_parse_optional_values, command.parse_args)
            return command
        from trialrun.inputs.plugins import first_party_names, new_plugins
        from trialrun_core.loader import kinds

        plugins = new_plugins()
        if cmd_name in plugins.names(kinds.COMMAND) + first_party_names(kinds.COMMAND):
            return as_command(cmd_name, plugins.get(kinds.COMMAND, cmd_name).build())
        # Typer suggests a near miss from among these.
        self.commands = {name: TyperCommand(name) for name in self._summaries()}
        return None

    def _summaries(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        summaries = dict(BUILT_IN)
        for point in sorted(entry_points(group="trialrun.commands"), key=lambda one: one.name):
            summary = point.dist and point.dist.metadata.json.get("summary")
            summaries.setdefault(point.name, f"{str(summary).rstrip('.')}." if summary else "")
        return summaries


def _print_version(wanted: bool) -> None:
    if wanted:
        print(VERSION)
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", "-V", is_eager=True, callback=_print_version, help="Print the version."
        ),
    ] = False,
) -> None:
    """Evaluate AI agents by what they did.

    \b
    Example:
      trialrun init && trialrun eval -e evals/hello
    """
    from trialrun.cli.logs import quiet_libraries

    quiet_libraries()


def run_command(
    arguments: Sequence[str], *, defaults: Mapping[str, Any] | None = None, name: str = "trialrun"
) -> int:
    """Run a command line from inside a command plugin, and return its exit code.

    `defaults` replaces flags' defaults, by command: `{"eval": {"output_dir": "out"}}`. With
    `"via"` among them, set to the plugin's name, its hooks answer too. `name` is what help calls
    the program. Raises `TrialrunError`, which the plugin can leave for Trialrun to show.
    """
    try:
        app(list(arguments), prog_name=name, default_map=dict(defaults or {}))
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0


def run() -> None:
    for name in REPOSITORY_VARIABLES:  # A plugin may start a child without its context.
        os.environ.pop(name, None)
    for stream in (sys.stdout, sys.stderr):  # A terminal may not have all of an agent's letters.
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        if not all(map(str.isascii, sys.argv[1:])):
            from trialrun.cli.errors import refuse_non_utf8

            refuse_non_utf8(sys.argv[1:])
        app(prog_name="trialrun")
    except Exception as error:
        if "_TRIALRUN_COMPLETE" in os.environ:  # A message would land in the line being typed.
            sys.exit(1)
        from trialrun.cli.errors import explain

        if not explain(error) or os.environ.get("TRIALRUN_DEBUG"):
            raise
        sys.exit(1)
