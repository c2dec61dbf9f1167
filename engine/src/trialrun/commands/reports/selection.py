"""Which report, and which run folders, a command line means."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from trialrun.commands.reports.errors import Misuse, choices
from trialrun.record import Manifest, RunReader, find_runs, open_run
from trialrun.record.names import time_in_name
from trialrun_core import PluginError, TrialrunError
from trialrun_core.loader import PluginNotFound, check_item, describe_exception, import_path, kinds
from trialrun_core.report import Report


def load_report(name_or_file: str, base: Path) -> Report:
    """An installed report by name, or the `report` of a Python file, from `base`."""
    if not (name_or_file.endswith(".py") or "/" in name_or_file):
        from trialrun.inputs.plugins import new_plugins

        try:
            installed: Report = new_plugins().get(kinds.REPORT, name_or_file)
        except PluginNotFound as error:
            raise Misuse(str(error)) from None
        return installed

    path = (base / Path(name_or_file).expanduser()).resolve()
    if not (path / "__init__.py" if path.is_dir() else path).is_file():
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


def _manifest(folder: Path) -> Manifest | None:
    with suppress(TrialrunError):
        return RunReader(folder).manifest
    return None


def _started(folder: Path) -> tuple[str, str]:
    started = time_in_name(folder.name)
    if started is None and (manifest := _manifest(folder)):
        started = manifest.started_at
    changed = datetime.fromtimestamp(folder.stat().st_mtime, UTC)
    return started or changed.isoformat(), folder.name


def _run_id(folder: Path) -> str | None:
    if manifest := _manifest(folder):
        return manifest.run_id
    with suppress(TrialrunError):
        return open_run(folder).run_id
    return None


def select_runs(
    roots: Sequence[Path], wanted: Sequence[str] = (), *, every: bool = False
) -> list[Path]:
    """The folders that `wanted` names by path, name or run id; else all, or the newest."""
    known = sorted({run for root in roots for run in find_runs(root.absolute())}, key=_started)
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
        found = found or [run for run in known if _run_id(run) == text]
        if not found:
            newest = choices((run.name for run in reversed(known)), 5)
            raise Misuse(f'--run: no run has the path, name or id "{text}"; the newest: {newest}')
        selected += found
    return selected
