"""The command line."""

from collections.abc import Sequence
from typing import Any

from typer import Context, Exit, Typer

import trialrun
from trialrun_command_vally import NAME

_JUDGE = "gpt-5.6-terra"
_USAGE_ERROR = 2

app = Typer()


def defaults_for(arguments: Sequence[str]) -> dict[str, Any]:
    via = {"via": NAME}
    experiment = {"output_dir": "vally-experiment-results", "judge": "--compare" in arguments}
    # With --output-dir, `grade` would write a folder where it is meant only to print.
    given = {argument.partition("=")[0] for argument in arguments}
    stores = "--run-dir" in given and "--skip-grade" not in given
    return {
        "eval": {**via, "require_pass": False, "output_dir": "vally-results"},
        "grade": {**via, "require_pass": False, "output_dir": "vally-results" if stores else None},
        "oracle": via,
        "lint": {**via, "format": NAME},
        "experiment": {"run": {**via, **experiment}, "merge": via},
        "compare": {"judge_model": _JUDGE, "any_eval": True},
    }


@app.command(
    NAME,
    add_help_option=False,
    context_settings={
        "allow_extra_args": True,
        "ignore_unknown_options": True,
        "allow_interspersed_args": False,
    },
)
def command(context: Context) -> None:
    """Run any of Trialrun's commands with Vally's defaults, exit codes and terminal output.

    Runs go to vally-results/ or vally-experiment-results/, a failed verdict exits 0 unless you
    pass --require-pass, and comparisons are judged.

    \b
    Example:
      trialrun vally eval -e eval.yaml --junit
    """
    arguments = context.args
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    if arguments in (["--help"], ["-h"]):
        print(context.get_help(), end="\n\n")
    code = trialrun.run_command(
        arguments, defaults=defaults_for(arguments), name=f"trialrun {NAME}"
    )
    raise Exit(1 if code == _USAGE_ERROR else code)
