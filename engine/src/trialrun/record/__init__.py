"""The run folder. These names are public: they read any run that a release has written."""

from trialrun.record.manifest import Manifest
from trialrun.record.reader import Line, RunReader, find_runs, is_shard, read_lines
from trialrun.record.stored import StoredTrial

__all__ = ["Line", "Manifest", "RunReader", "StoredTrial", "find_runs", "is_shard", "read_lines"]
