"""Many dated runs, written by hand."""

import hashlib
import json
from datetime import datetime, timedelta

from support.report_runs import errored, trial, write_run

CRASH = None
"""In place of a count: every trial errors."""


def commit_of(number):
    return hashlib.sha1(str(number).encode(), usedforsecurity=False).hexdigest()


def lines_of(counts, runs=5, **more):
    """Each stimulus's count is how many pass of `runs`, a pair `(passed, runs)`, or `CRASH`."""
    lines = []
    for name, count in counts.items():
        passed, of = count if isinstance(count, tuple) else (count, runs)
        lines += [
            errored(name, n, **more) if passed is CRASH else trial(name, n, n < passed, **more)
            for n in range(of)
        ]
    return lines


def dated_run(project, number, lines, **more):
    """Run 1 is on 1 January 2026, and each later one a day later."""
    day, id = datetime(2026, 1, 1, 9) + timedelta(number - 1), {"runId": f"run-{number}"}
    name = f"trialrun-results/{day:%Y-%m-%dT%H-%M-%S}-000Z"
    folder = write_run(project.path, [line | id for line in lines], name=name, **more)
    known = {"startedAt": f"{day.isoformat()}.000Z", "commit": commit_of(number), "branch": "main"}
    manifest = folder / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | id | known))
    return folder


def history(project, tracks, runs=5):
    """`tracks` gives each stimulus a count for each run."""
    return [
        dated_run(project, number, lines_of(dict(zip(tracks, counts, strict=True)), runs))
        for number, counts in enumerate(zip(*tracks.values(), strict=True), 1)
    ]
