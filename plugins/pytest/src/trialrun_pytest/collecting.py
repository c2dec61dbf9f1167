"""Finding specs among pytest's arguments. Registered only with --trialrun."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from trialrun.testing.stimuli import PlannedStimulus, find_specs, list_stimuli
from trialrun_core import TrialrunError
from trialrun_pytest.items import StimulusItem
from trialrun_reporting.text import diagnostic_text, short_path


class Collection:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = {**options, "quiet": True}
        self._specs: dict[Path, list[PlannedStimulus] | TrialrunError] = {}
        self._spec_folders: set[Path] = set()
        self._inputs: set[Path] = set()
        self._passed_over: set[Path] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Plans every spec first, since one may use a folder that pytest reaches before it."""
        config = session.config
        for argument in config.args:
            path = _absolute(config, argument.partition("::")[0])
            try:
                named = [path] if path.is_file() and path.suffix in (".yaml", ".yml") else []
                specs = find_specs(path) if path.is_dir() else named
            except TrialrunError as error:
                raise pytest.UsageError(str(error)) from None
            for spec in specs:
                self._plan(spec)

    def _plan(self, spec: Path) -> None:
        self._spec_folders.update(spec.parents)
        try:
            stimuli = self._specs[spec] = list_stimuli(spec, **self._options)
        except TrialrunError as error:
            self._specs[spec] = error
        else:
            self._inputs.update(stimuli[0].inputs)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        path = collection_path
        if path in self._spec_folders:
            # `norecursedirs` would silently drop an eval in a folder called `build`.
            dropped = any(fnmatch(path.name, one) for one in config.getini("norecursedirs"))
            return False if dropped and not _is_ignored_by_flag(config, path) else None
        # A fixture's tests are the agent's task, and a run folder holds what agents wrote.
        if path in self._inputs and (path.suffix == ".py" or path.is_dir()):
            if path.is_dir() or path.name.startswith("test_") or path.stem.endswith("_test"):
                self._passed_over.add(path)
            return True
        return all(os.path.isfile(path / name) for name in ("run.json", "results.jsonl")) or None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "SpecFile | None":
        if file_path not in self._specs:
            return None
        return SpecFile.from_parent(parent, path=file_path, planned=self._specs[file_path])

    def pytest_report_collectionfinish(self) -> list[str]:
        names = ", ".join(sorted(map(short_path, self._passed_over)))
        return [f"trialrun: not looking for tests in evals' fixtures: {names}"] if names else []


class SpecFile(pytest.File):
    def __init__(self, *, planned: list[PlannedStimulus] | TrialrunError, **keys: Any) -> None:
        super().__init__(**keys)
        self._planned = planned

    def collect(self) -> Iterator[pytest.Item]:
        if isinstance(self._planned, TrialrunError):
            raise self.CollectError(str(self._planned))
        for warning in self._planned[0].warnings:
            self.warn(pytest.PytestCollectionWarning(diagnostic_text(warning)))
        several = len({one.item.model for one in self._planned}) > 1
        for one in self._planned:
            name = one.item.stimulus.name + f"[{one.item.model}]" * several
            yield StimulusItem.from_parent(self, name=name, planned=one)


def _absolute(config: pytest.Config, path: str) -> Path:
    return Path(os.path.abspath(config.invocation_params.dir / path))


def _is_ignored_by_flag(config: pytest.Config, path: Path) -> bool:
    paths, globs = (config.getoption(name) or () for name in ("ignore", "ignore_glob"))
    return any(path == _absolute(config, one) for one in paths) or any(
        fnmatch(str(path), str(_absolute(config, one))) for one in globs
    )
