"""Links to a run's own pages. The viewer follows `to`, and an export the `route` beside it."""

import hashlib
from typing import Any

from trialrun_core.report import Sample, Slot
from trialrun_reporting.text import stimulus_page

Link = dict[str, Any]


def segment(name: str) -> str:
    """For a route. It depends on the name alone, so an address outlives the runs around it."""
    return hashlib.sha256(ascii(name).encode()).hexdigest()[:16]


def stimulus_route(stimulus: str) -> str:
    return f"/stimuli/{segment(stimulus)}"


def to_run(folder: str, page: str = "overview") -> Link:
    return {"to": {"runs": [folder], "page": page}}


def to_trial(sample: Sample, slot: Slot) -> Link:
    """A trial with no record has no page, but its stimulus does."""
    own = slot.locator if slot.state == "included" else None
    return to_run(sample.run(slot.run_id).folder, own or stimulus_page(slot.stimulus))
