"""`--reuse`: giving slots the work of earlier runs as their source."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from trialrun.plan.fingerprints import add_fingerprints, fingerprint_of
from trialrun.plan.model import Plan, Slot
from trialrun.plan.reuse.source import Reused, source_for
from trialrun.record.replays import SavedFiles

if TYPE_CHECKING:
    from trialrun.record.run import StoredRun, StoredSlot

__all__ = ["Reused", "add_reuse", "stored_work"]


def add_reuse(plan: Plan, settled: Collection[str] = (), taken: Collection[str] = ()) -> Plan:
    """Also adds the fingerprints. A resume gives the slots that have work, and that work's ids."""
    plan = add_fingerprints(plan)
    if not (plan.options.reuse and plan.runs_agents) or plan.reuse_notes is not None:
        return plan
    from trialrun.plan.reuse.matching import match

    return match(plan, settled, taken)


def stored_work(run: "StoredRun", stored: "StoredSlot", slot: Slot, plan: Plan) -> Reused | None:
    """A source that grades a stored trial with a slot's graders, whatever its agent and age.

    None for an error, or if either has no fingerprint.
    """
    from trialrun.record.reusable import read_reusable

    found = read_reusable(SavedFiles(run.path), stored)
    if found is None or found.is_error or fingerprint_of(slot) is None:
        return None
    return source_for(found, slot, plan)
