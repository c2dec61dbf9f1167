"""What a worker is told before any trial, and how both ends make sure that they match."""

from collections.abc import Collection, Mapping
from importlib.metadata import distributions

from trialrun.base.process.view import View
from trialrun.stages.judging import JudgeSettings
from trialrun_core import TrialrunError
from trialrun_core.loader import Kind, kinds
from trialrun_core.loader.installed import normalise
from trialrun_core.models import Map, Model

KIND_NAMED: dict[str, Kind] = {kind.name: kind for kind in kinds.KINDS}


class Kit(Model):
    """Its paths are the worker's."""

    given: tuple[tuple[str, str], ...]
    """The plugins to load, by kind and specifier."""
    used: tuple[tuple[str, str], ...]
    """The plugins that trials will ask for, by kind and name."""
    judges: tuple[JudgeSettings, ...]
    backend: str
    backend_args: tuple[str, ...]
    view: View
    secret_names: tuple[str, ...]
    not_secrets: tuple[str, ...]
    env: Map[str]


def installed_versions() -> dict[str, str]:
    """Of Trialrun's own packages and of plugins. The first on the path is the one in use."""
    found: dict[str, str] = {}
    for one in distributions():
        name = normalise(one.name or "")
        if name.startswith("trialrun-") or "[trialrun." in (
            one.read_text("entry_points.txt") or ""
        ):
            found.setdefault(name, one.version)
    return found


def check_versions(
    ours: Mapping[str, str], theirs: Mapping[str, str], needed: Collection[str]
) -> None:
    """Results from two versions of a grader would be averaged as if they were alike."""
    problems = [
        f"{name} {theirs[name]} there and {version} here" if name in theirs else f"no {name}"
        for name, version in sorted(ours.items())
        if theirs.get(name) != version
        and (name in needed or (name in theirs and name.startswith("trialrun-")))
    ]
    if problems:
        raise TrialrunError(
            f"there is {'; '.join(problems)}; install the same versions on every machine"
        )
