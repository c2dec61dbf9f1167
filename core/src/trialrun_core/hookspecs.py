"""The hooks that a plugin module may implement, as pluggy hookspecs.

Each `register_*` hook is called once for a module, when a command first needs a plugin of that
kind from it. It may be async. If it raises, nothing that it registered is kept, and whatever
needs the plugin fails before any trial.

The other hooks are marked with `@hookimpl`, and may leave out arguments. They are called in each
module that the command has loaded: those that a flag, the project file or a spec names, and the
module of the command that `--via` names. Where they answer, the first answer but None counts.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pluggy

from trialrun_core.registry import Registry

if TYPE_CHECKING:
    from trialrun_core.bridge import Bridge
    from trialrun_core.cheat import Cheat
    from trialrun_core.diagnostics import Diagnostic
    from trialrun_core.eval_provider import EvalProvider
    from trialrun_core.executor import Executor
    from trialrun_core.export import Exporter
    from trialrun_core.grader import Grader
    from trialrun_core.judge import Provider
    from trialrun_core.lint import LintReporter
    from trialrun_core.report import Report
    from trialrun_core.reporter import Reporter
    from trialrun_core.results import GraderResult
    from trialrun_core.shards import ShardStrategy
    from trialrun_core.spec import GraderSpec
    from trialrun_core.summary import RunSummary

__all__ = [
    "default_reporters",
    "excuse_warning",
    "register_backends",
    "register_bridges",
    "register_cheats",
    "register_commands",
    "register_eval_providers",
    "register_executors",
    "register_exporters",
    "register_graders",
    "register_lint_reporters",
    "register_providers",
    "register_reporters",
    "register_reports",
    "register_shard_strategies",
    "reword_evidence",
    "run_ended",
]

PROJECT = "trialrun"
hookspec = pluggy.HookspecMarker(PROJECT)

hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a function as the implementation of a hook in `trialrun_core.hookspecs`.

A marked function whose name or arguments fit no hook is refused when its module loads. With
`@hookimpl(specname="register_graders")` it may have any name, and a module may have several.
"""


@hookspec
def register_executors(registry: "Registry[Executor]") -> None:
    """Register executors, which run an agent. A spec's `defaults.executor` names one."""


@hookspec
def register_graders(registry: "Registry[Grader]") -> None:
    """Register graders, which judge a trial. A grader entry's `type` names one."""


@hookspec
def register_reporters(registry: "Registry[Reporter]") -> None:
    """Register reporters, which watch a run. All of them run once their module is switched on."""


@hookspec
def register_reports(registry: "Registry[Report]") -> None:
    """Register reports, which make pages of finished runs. `--report` names one."""


@hookspec
def register_providers(registry: "Registry[Provider]") -> None:
    """Register providers, which reach a model. A provider block's `type` names one."""


@hookspec
def register_backends(registry: Registry[Any]) -> None:
    """Register backends, which decide where trials run. Each is a `trialrun.backend.Backend`."""


@hookspec
def register_eval_providers(registry: "Registry[EvalProvider]") -> None:
    """Register eval providers, which make specs from other files. `--eval-plugin` names one."""


@hookspec
def register_lint_reporters(registry: "Registry[LintReporter]") -> None:
    """Register lint reporters, which format lint's findings. `lint --format` names one."""


@hookspec
def register_exporters(registry: "Registry[Exporter]") -> None:
    """Register exporters, which convert evals for another tool through `trialrun export`."""


@hookspec
def register_shard_strategies(registry: "Registry[ShardStrategy]") -> None:
    """Register shard strategies, which split an experiment. `--shard-strategy` names one."""


@hookspec
def register_bridges(registry: "Registry[Bridge]") -> None:
    """Register bridges, which are offered each specifier that leads to no Python plugin."""


@hookspec
def register_cheats(registry: "Registry[Cheat]") -> None:
    """Register cheats, which `trialrun audit` plays against an eval. All of them are played."""


@hookspec
def register_commands(registry: Registry[Any]) -> None:
    """Register subcommands. Each has a `name`, and a `build()` that returns a function with
    Typer annotations, or a Typer app."""


@hookspec(firstresult=True)
def reword_evidence(entry: "GraderSpec", config: Any, result: "GraderResult") -> str | None:
    """Return other words for the evidence of a grader that has just reached a verdict.

    `config` is the grader's `ctx.config`. The words are stored and shown in place of its own, and
    are redacted like them. If this raises, the grader's words stay, and the run gets a warning.
    """


@hookspec(firstresult=True)
def default_reporters(names: Sequence[str]) -> Sequence[str] | None:
    """Return the installed reporters that run unasked, in place of `names`."""


@hookspec(firstresult=True)
def excuse_warning(warning: "Diagnostic") -> bool | None:
    """Return True if `lint --strict` is to pass in spite of this warning. It is still shown."""


@hookspec
def run_ended(summary: "RunSummary", exit_code: int) -> None:
    """Called once the results are stored and the reporters have finished."""
