"""Choosing a backend, and refusing what it cannot confine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trialrun.inputs.project import find_project
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.plan.backend_args import key_of, read_config
from trialrun.plan.model import ChosenBackend, Plan, StimulusPlan
from trialrun.trial.backend import BackendInfo
from trialrun_core import DEFAULT_FEATURES, PluginError, TrialrunError
from trialrun_core.loader import Plugins, describe_exception, kinds

LOCAL = "local"


def choose_backend(plan: Plan, plugin_base: Path, cwd: Path) -> ChosenBackend | None:
    """None is `local`. Raises `TrialrunError` if there is no such backend, or a bad argument."""
    options, project, plugins = plan.options, plan.project, plan.configurer.plugins
    default = project.config.defaults.backend
    if options.backend_args and not options.backend:
        raise TrialrunError("--backend-args needs --backend, to say whose arguments they are")
    for specifier in project.config.plugins.backend:
        plugins.load(kinds.BACKEND, specifier, project.root)

    name = options.backend or (default.name if default else LOCAL)
    arguments: Sequence[str] = options.backend_args
    if default and default.name == name:
        # Adding one flag must not drop the project's other restrictions.
        replaced = set(map(key_of, arguments))
        arguments = [*(one for one in default.args if key_of(one) not in replaced), *arguments]
    found_from = plugin_base if options.backend else project.root
    base = cwd if options.backend_args else project.root
    chosen = find_backend(plugins, name, arguments, found_from, base)
    if chosen and options.in_place:
        raise TrialrunError(f'--in-place cannot use backend "{name}"; pass --backend local')
    return chosen


def find_backend(
    plugins: Plugins, specifier: str, arguments: Sequence[str], found_from: Path, base: Path
) -> ChosenBackend | None:
    if specifier == LOCAL:
        if arguments:
            raise TrialrunError(f'backend "{LOCAL}" takes no arguments')
        return None
    if specifier in plugins.names(kinds.BACKEND):
        item = plugins.get(kinds.BACKEND, specifier)
    else:
        loaded = plugins.load(kinds.BACKEND, specifier, found_from)
        items = [item for one in loaded for item in one.items]
        if len(items) > 1:
            raise PluginError(
                f'"{specifier}" registers the backends {", ".join(one.name for one in items)}; '
                "list it under plugins.backend in the project file, and name one"
            )
        item = items[0]
    config = read_config(item, arguments)
    try:
        describe = kinds.BACKEND.method(item, "describe")
        info = describe(config) if describe else BackendInfo()
        if not isinstance(info, BackendInfo):
            raise TypeError(f"describe() returned {type(info).__name__}, and no BackendInfo")
    except Exception as error:
        raise failure_of(item, error) from error
    inner = find_backend(plugins, info.worker_backend, info.worker_args, found_from, base)
    if inner and inner.info.remote:
        raise TrialrunError(f'backend "{item.name}": its workers cannot use "{inner.item.name}"')
    return ChosenBackend(item, config, info, base, inner)


def check_backend(
    plan: Plan, loaded: LoadedSpec, agent: Any, stimuli: Sequence[StimulusPlan]
) -> None:
    """Report what the backend cannot confine. `agent` is None if no executor will run."""
    running = [one.work.item.stimulus for one in stimuli if not one.skip_reason]
    if running and agent and not plan.options.backend:
        own = find_project(loaded.path.parent)
        if own.file and own.config.defaults.backend != plan.project.config.defaults.backend:
            other = plan.project.file or "the first spec's folder"
            message = f"{own.file} and {other} disagree on defaults.backend"
            loaded.site.error("backend-conflict", message, "run them apart, or pass --backend")
    chosen = plan.backend
    if chosen is None or not running:
        return
    name, code = (chosen.inner or chosen).item.name, "backend-unsupported"
    lacks = chosen.needs - set(getattr(agent, "supports", DEFAULT_FEATURES)) if agent else ()
    for feature in sorted(lacks):
        why, hint = f'lacks the feature "{feature}"', "use another executor or backend"
        if feature == "sandbox":
            why, hint = "does not say that it can be confined", _HOW_TO_DECLARE
        elif feature == "offline":
            why, hint = "needs the network to reach its model", "drop task-network=none"
        message = f'backend "{name}" cannot run executor "{agent.name}", which {why}'
        loaded.site_of_default("executor").error(code, message, hint)
    if "sandbox" not in chosen.needs or plan.options.skip_grade:
        return
    for entry in (entry for stimulus in running for entry in stimulus.graders):
        try:
            grader = plan.configurer.get(kinds.GRADER, entry.type, entry.config)
        except TrialrunError:
            continue  # It has been reported.
        if grader.may_read_workspace and "sandbox" not in getattr(grader.item, "supports", ()):
            message = (
                f'backend "{name}" cannot run grader "{entry.type}", which may use the workspace '
                "and does not say that it can be confined"
            )
            loaded.site_of(entry).error(code, message, _HOW_TO_DECLARE)


_HOW_TO_DECLARE = (
    "pass --backend local; or, if it is Python and starts processes only through its context, "
    'add "sandbox" to its `supports`'
)


def failure_of(item: Any, error: Exception) -> TrialrunError:
    expected = isinstance(error, TrialrunError | OSError)
    return TrialrunError(
        f'backend "{item.name}": {error if expected else describe_exception(error)}'
    )
