"""The hooks that a plugin module may implement, as pluggy hookspecs.

Each `register_*` hook is called once for a module, when a command first needs a plugin of that
kind from it. It may be async. If it raises, nothing that it registered is kept, and whatever
needs the plugin fails before any trial.
"""

from typing import TYPE_CHECKING, Any

import pluggy

from trialrun_core.registry import Registry

if TYPE_CHECKING:
    from trialrun_core.eval_provider import EvalProvider
    from trialrun_core.executor import Executor
    from trialrun_core.export import Exporter
    from trialrun_core.grader import Grader
    from trialrun_core.judge import Provider
    from trialrun_core.lint import LintReporter
    from trialrun_core.report import Report
    from trialrun_core.reporter import Reporter
    from trialrun_core.shards import ShardStrategy

__all__ = [
    "register_backends",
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
def register_commands(registry: Registry[Any]) -> None:
    """Register subcommands. Each has a `name`, and a `build()` that returns a function with
    Typer annotations, or a Typer app."""
