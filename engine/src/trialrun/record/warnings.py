"""What to tell somebody who is about to rely on a run."""

import os
import shlex

from trialrun.base.text import storable
from trialrun.record.run import StoredRun


def warnings_of(run: StoredRun) -> list[str]:
    """Its `issues`, with its progress in place of what `run.json` alone suggests."""
    found = [issue for issue in run.issues if not issue.startswith("the run is unfinished")]
    if (progress := run.progress).state == "running":
        found.insert(0, f"the run is still {progress}")
    elif progress.state == "incomplete":
        found.insert(0, f"the run is {progress}: {progress.reason}{_way_on(run)}")
    return found


def _way_on(run: StoredRun) -> str:
    if run.manifest is None or run.manifest.kind not in ("eval", "gate", "experiment"):
        return ""
    first = "Raise the limit, and finish" if "--max-" in (run.progress.reason or "") else "Finish"
    path = os.path.relpath(run.path)
    # A path that climbs out of the current folder could spell out a home.
    where = f"PATH/TO/{run.path.name}" if path.startswith("../") else path
    return f". {first} it with: trialrun resume {shlex.quote(storable(where))}"
