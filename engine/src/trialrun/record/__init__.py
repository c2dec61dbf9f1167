"""The run folder. These names are public: they read any run that a release has written."""

from trialrun.record.manifest import Manifest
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
