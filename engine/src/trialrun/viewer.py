"""The live viewer, for `serve` to mount. It is not public: the two are released together."""

from trialrun.commands.reports.viewer.runs import (
    Entry,
    Folders,
    digest,
    file_stats,
    in_order,
    run_key,
)
from trialrun.commands.reports.viewer.site import Viewer
from trialrun.record.lock import is_being_written
from trialrun.record.manifest import FACTS, FROM_INDEX, MANIFEST, NESTED_RUNS, RESULTS

__all__ = [
    "FACTS",
    "FROM_INDEX",
    "MANIFEST",
    "NESTED_RUNS",
    "RESULTS",
    "Entry",
    "Folders",
    "Viewer",
    "digest",
    "file_stats",
    "in_order",
    "is_being_written",
    "run_key",
]
