"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Specs = Annotated[
    list[Path] | None,
    Option("--eval-spec", "-e", metavar="PATH", help="A spec, or a folder of specs. Repeatable."),
]
Tag = Annotated[
    list[str] | None,
    Option(metavar="KEY=A,B", help="Keep stimuli with a tag; KEY!=A,B drops them. Repeatable."),
]
Param = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="The value of ${NAME}. Repeatable.")
]
Workers = Annotated[int | None, Option(metavar="N", help="Trials at once. [default: 5]")]
MaxRetries = Annotated[
    int | None, Option(metavar="N", help="Retries after a transient error. [default: 2]")
]
ShutdownTimeout = Annotated[
    str | None, Option(metavar="DURATION", help="How long a reporter may stall. [default: 20s]")
]
MaxCost = Annotated[
    float | None, Option(metavar="USD", help="Start nothing new once the run has cost this much.")
]
MaxTotalTokens = Annotated[
    int | None, Option(metavar="N", help="Start nothing new once the run has used this many.")
]
IgnoreLimits = Annotated[
    bool, Option("--ignore-limits", help="Do not enforce max_turns and max_tokens.")
]
JudgeModel = Annotated[str | None, Option(metavar="NAME", help="The model that judges.")]
JudgeEffort = Annotated[
    str | None, Option(metavar="LEVEL", help="The judge's effort, such as low, high or max.")
]
RequirePass = Annotated[bool, Option(help="Whether a failed verdict exits 1. Errors always do.")]
OutputDir = Annotated[Path | None, Option(metavar="DIR", help="Where run folders go.")]
RunId = Annotated[str | None, Option(metavar="ID", help="The run's id. [default: a UUID]")]
Workspace = Annotated[Path | None, Option(metavar="DIR", help="Keep the workspaces here.")]
Backend = Annotated[str | None, Option(metavar="NAME", help="Where trials run. [default: local]")]
BackendArgs = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="A setting of the backend. Repeatable.")
]
View = Annotated[bool, Option("--view", help="Watch the run in the browser.")]
Verbose = Annotated[bool, Option("--verbose", help="Show more detail.")]

_PLUGIN = "by name, package, module or path. Repeatable."
GraderPlugin = Annotated[list[str] | None, Option(metavar="PLUGIN", help=f"Add graders, {_PLUGIN}")]
ExecutorPlugin = Annotated[
    list[str] | None, Option(metavar="PLUGIN", help=f"Add executors, {_PLUGIN}")
]
ReporterPlugin = Annotated[
    list[str] | None, Option(metavar="PLUGIN", help=f"Add reporters, {_PLUGIN}")
]
EvalPlugin = Annotated[
    str | None, Option(metavar="PLUGIN", help="An eval provider, which makes specs from -e.")
]
Via = Annotated[
    str | None,
    Option(metavar="COMMAND", hidden=True, help="The command plugin whose hooks are to answer."),
]
Reuse = Annotated[
    list[Path] | None,
    Option(
        metavar="DIR", help="Take unchanged trials from a run, or a folder of runs. Repeatable."
    ),
]
ReuseMaxAge = Annotated[
    str | None, Option(metavar="DURATION", help="How old a reused trial may be. [default: 14d]")
]
FailFast = Annotated[bool, Option("--fail-fast", help="Start nothing new once a trial has failed.")]
