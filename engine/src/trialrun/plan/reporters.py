"""Which reporters are on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trialrun.inputs.plugins import validate_config
from trialrun.inputs.project import Project
from trialrun.inputs.project.config import ReporterEntry
from trialrun.model.defaults import LOUD_REPORTERS, REPORTER_FLAGS, REPORTERS
from trialrun.plan.options import EvalOptions
from trialrun_core import PluginError, TrialrunError
from trialrun_core.loader import Loaded, Plugins, kinds


class ChosenReporter(NamedTuple):
    specifier: str
    item: Any
    config: Any


def choose_reporters(
    plugins: Plugins,
    project: Project,
    options: EvalOptions,
    base: Path,
    defaults: Sequence[str] = REPORTERS,
) -> list[ChosenReporter]:
    """The defaults and those with a flag of their own, then the project's, then the flags'."""
    listed = project.config.plugins.reporter
    entries = [ReporterEntry(name=one) if isinstance(one, str) else one for one in listed]
    off = {entry.name for entry in entries if not entry.enabled}
    off |= set(LOUD_REPORTERS) if options.quiet else set()
    defaults = plugins.hooks.hook.default_reporters(names=defaults) or defaults
    names = [n for n in defaults if n not in off and plugins.installed.named(kinds.REPORTER, n)]
    flags = [(*target, getattr(options, option)) for option, target in REPORTER_FLAGS.items()]
    names += [name for name, _, value in flags if value]

    chosen: dict[Loaded, tuple[str, Mapping[str, Any]]] = {}
    for name in names:
        chosen[plugins.by_entry(kinds.REPORTER, name)] = name, {}
    for entry in entries:
        for loaded in (
            plugins.load(kinds.REPORTER, entry.name, project.root) if entry.enabled else ()
        ):
            chosen[loaded] = entry.name, entry.config or chosen.get(loaded, ("", {}))[1]
    for specifier in options.reporter_plugin:
        for loaded in plugins.load(kinds.REPORTER, specifier, base):
            chosen.setdefault(loaded, (specifier, {}))
    for name, key, value in flags:
        if key and value:
            loaded = plugins.by_entry(kinds.REPORTER, name)
            chosen[loaded] = name, {**chosen[loaded][1], key: value}

    reporters = []
    for loaded, (specifier, config) in chosen.items():
        for item in loaded.items:
            try:
                reporters.append(ChosenReporter(specifier, item, validate_config(item, config)))
            except TrialrunError as error:
                where = f"{project.file}: " if project.file else ""
                raise PluginError(f"{where}reporter {error}") from None
    return reporters
