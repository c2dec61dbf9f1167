"""Which report, and which run folders, a command line means."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from trialrun.commands.reports.errors import Misuse, choices
from trialrun.inputs.project import Project
from trialrun.model import defaults
from trialrun.record import Manifest, RunReader, find_runs, open_run
from trialrun.record.manifest import NESTED_RUNS
from trialrun.record.names import time_in_name
from trialrun.record.reader import is_run_folder
from trialrun_core import PluginError, TrialrunError
from trialrun_core.loader import PluginNotFound, check_item, describe_exception, import_path, kinds
from trialrun_core.report import Report


def report_file(name_or_file: str, base: Path) -> Path | None:
    """None for the name of an installed report."""
    if not (name_or_file.endswith(".py") or "/" in name_or_file):
        return None
    path = (base / Path(name_or_file).expanduser()).resolve()
    return path / "__init__.py" if path.is_dir() else path


def load_report(name_or_file: str, base: Path) -> Report:
    """An installed report by name, or the `report` of a Python file, from `base`."""
    if (file := report_file(name_or_file, base)) is None:
        from trialrun.inputs.plugins import new_plugins

        try:
            installed: Report = new_plugins().get(kinds.REPORT, name_or_file)
        except PluginNotFound as error:
            raise Misuse(str(error)) from None
        return installed

    path = (base / Path(name_or_file).expanduser()).resolve()
    if not file.is_file():
        raise Misuse(f'report "{name_or_file}": there is no file {path}')
    try:
        module = import_path(path)
    except (Exception, SystemExit) as error:
        problem = describe_exception(error)
        raise PluginError(f'report "{name_or_file}" failed to load: {problem}') from error
    try:
        report: Report = module.report
        check_item(kinds.REPORT, report)
    except (AttributeError, PluginError):
        raise Misuse(
            f"{path} has no module-level report; end it with report = define_report(id, plan)"
        ) from None
    return report


def chosen_report(flag: str | None, project: Project) -> tuple[str, Path]:
    """The one that `--report` names, else the project file's, else the standard one; its base."""
    return (flag, Path.cwd()) if flag else (project.config.report or defaults.REPORT, project.root)


def load_chosen(flag: str | None, project: Project) -> Report:
    return load_report(*chosen_report(flag, project))


def manifest_of(folder: Path) -> Manifest | None:
    with suppress(TrialrunError):
        return RunReader(folder).manifest
    return None


def started(folder: Path) -> tuple[str, str]:
    """What runs are put in order by."""
    moment = time_in_name(folder.name)
    if moment is None and (manifest := manifest_of(folder)):
        moment = manifest.started_at
    changed = datetime.fromtimestamp(folder.stat().st_mtime, UTC)
    return moment or changed.isoformat(), folder.name


def _run_id(folder: Path) -> str | None:
    if manifest := manifest_of(folder):
        return manifest.run_id
    with suppress(TrialrunError):
        return open_run(folder).run_id
    return None


def select_runs(
    roots: Sequence[Path], wanted: Sequence[str] = (), *, every: bool = False
) -> list[Path]:
    """The folders that `wanted` names by path, name or run id; else all, or the newest."""
    known = sorted({run for root in roots for run in find_runs(root.absolute())}, key=started)
    if not wanted:
        if not known:
            raise TrialrunError(
                f'there are no runs in {roots[0]}; make one with "trialrun eval", '
                "or name their folder with --record"
            )
        return known if every else known[-1:]

    selected = []
    for text in wanted:
        path = Path(text).expanduser()
        found = [path] if path.is_file() else find_runs(path)
        found = found or [run for run in known if run.name == text]
        name, _, part = text.partition("/")
        inner = (run / part for run in known if run.name == name and part in NESTED_RUNS)
        found = found or list(filter(is_run_folder, inner))
        found = found or [run for run in known if _run_id(run) == text]
        if not found:
            newest = choices((run.name for run in reversed(known)), 5)
            raise Misuse(f'--run: no run has the path, name or id "{text}"; the newest: {newest}')
        selected += found
    return selected
