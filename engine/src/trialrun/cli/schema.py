"""`trialrun schema`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from trialrun.cli import flags


def command(
    grader_plugin: flags.GraderPlugin = None, executor_plugin: flags.ExecutorPlugin = None
) -> None:
    """Print the JSON Schema of specs, for editors.

    It has the config of each plugin that is installed, or listed in the project file.

    \b
    Example:
      trialrun schema > trialrun.schema.json
    """
    print(schema_text(Path.cwd(), grader_plugin or (), executor_plugin or ()), end="")


def schema_text(folder: Path, graders: Sequence[str] = (), executors: Sequence[str] = ()) -> str:
    import contextlib

    from trialrun.inputs.plugins import new_plugins
    from trialrun.inputs.plugins.loading import load_listed
    from trialrun.inputs.project import find_project
    from trialrun.inputs.spec.schema import spec_schema
    from trialrun_core.loader import kinds

    plugins = new_plugins()
    given = {kinds.GRADER: graders, kinds.EXECUTOR: executors, kinds.EVAL_PROVIDER: ()}
    with contextlib.redirect_stdout(sys.stderr):  # A plugin may print as it is imported.
        load_listed(plugins, find_project(folder), given, folder)
        schema = spec_schema(plugins, lambda text: print(f"warning: {text}"))
    return json.dumps(schema, indent=1) + "\n"
