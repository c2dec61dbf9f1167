"""Loading the plugins that the project file and the flags name."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from trialrun.inputs.project import Project
from trialrun_core.loader import Kind, Plugins


def load_listed(
    plugins: Plugins, project: Project, flags: Mapping[Kind, Sequence[str]], base: Path
) -> None:
    """For each kind, the project's list, and then the flag's, whose paths resolve from `base`."""
    for kind, specifiers in flags.items():
        for specifier in getattr(project.config.plugins, kind.name, ()):
            plugins.load(kind, specifier, project.root)
        for specifier in specifiers:
            plugins.load(kind, specifier, base)
