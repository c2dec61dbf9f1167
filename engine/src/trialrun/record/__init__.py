"""The run folder. These names are public: they read any run that a release has written."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trialrun.record.manifest import Manifest
    from trialrun.record.progress import Progress
    from trialrun.record.reader import Line, RunReader, find_runs, is_shard, read_lines
    from trialrun.record.run import (
        Provenance,
        StoredEval,
        StoredRun,
        StoredSlot,
        StoredStimulus,
        open_run,
    )
    from trialrun.record.specs import StoredSpec
    from trialrun.record.stored import StoredTrial

__all__ = [
    "Line",
    "Manifest",
    "Progress",
    "Provenance",
    "RunReader",
    "StoredEval",
    "StoredRun",
    "StoredSlot",
    "StoredSpec",
    "StoredStimulus",
    "StoredTrial",
    "find_runs",
    "is_shard",
    "open_run",
    "read_lines",
]

_MODULES = ("manifest", "stored", "reader", "specs", "progress", "run")


def __getattr__(name: str) -> object:
    """Late, since a new run imports this package only to write."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
