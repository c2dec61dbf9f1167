"""What a trial rests on. Its stored work, or its grade, stands only while that is unchanged."""

from dataclasses import replace

from trialrun.base.hashing import short_hash
from trialrun.model.fingerprint import Fingerprint
from trialrun.model.work import Golden
from trialrun.plan.fingerprints.agent import AgentInputs
from trialrun.plan.fingerprints.graders import GraderInputs
from trialrun.plan.fingerprints.hasher import Hasher
from trialrun.plan.model import Plan, Slot

FIELD = "fingerprint"


def add_fingerprints(plan: Plan) -> Plan:
    """To each trial of an agent that lacks the field. It may ask a git remote and the backend."""
    if not plan.runs_agents:
        return plan
    hasher = Hasher(plan)
    agent, graders = AgentInputs(plan, hasher), GraderInputs(plan, hasher)
    known: dict[int, Fingerprint] = {}

    def marked(slot: Slot) -> Slot:
        if FIELD in slot.fields or slot.stimulus.skip_reason or isinstance(slot.source, Golden):
            return slot
        if id(slot.stimulus) not in known:
            work = slot.stimulus.work
            parts, unseen = agent.parts(slot.eval.loaded, work)
            known[id(slot.stimulus)] = Fingerprint(
                agent=parts, grading=graders.parts(work), unseen=tuple(unseen) or None
            )
        return replace(slot, fields={**slot.fields, FIELD: known[id(slot.stimulus)]})

    return replace(plan, slots=tuple(map(marked, plan.slots)))


def fingerprint_of(slot: Slot) -> Fingerprint | None:
    found: Fingerprint | None = slot.fields.get(FIELD)
    return found


def agents_digest(plan: Plan) -> str:
    """One hash of what all its agents rest on."""
    distinct = {id(one): one.agent for one in map(fingerprint_of, plan.slots) if one}
    return short_hash(list(distinct.values()))
