"""A stored trial as the source of a slot, and how much of its grade still stands."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from trialrun.model.fingerprint import (
    ARTIFACTS,
    DEPENDS_ON,
    GRADER,
    GRADER_ORDER,
    SCORING,
    changed_parts,
    shapes_workspace,
)
from trialrun.model.work import Replay
from trialrun.plan.fingerprints import fingerprint_of
from trialrun.plan.model import Plan, Slot
from trialrun.record.replays import load_replay
from trialrun_core import Stimulus, Trajectory, TrialrunError
from trialrun_core.results import ReusedFrom

if TYPE_CHECKING:  # Every run imports this module, and few read another run.
    from trialrun.record.reusable import Reusable
    from trialrun.record.stored import StoredTrial

_PROGRAM = "a grader runs a program, and the spec has no depends_on"
_NO_WORK = Trajectory(stimulus=Stimulus(name="unknown"))


@dataclass(frozen=True, slots=True)
class Reused:
    stored: "Reusable"
    grade_again: str | None = None
    """Why its grade does not stand whole."""
    standing: tuple[int | None, ...] = ()
    """For each grader, which of the stored results stands for it."""
    rebuild: bool = False
    workspace_problem: str | None = None
    judge_calls: int = 0
    lacks_evidence: str | None = None
    """Why the record is not enough for today's graders, if that is known already."""
    or_agent: bool = True
    """Whether the agent may run if the record turns out to be damaged."""

    def read(self) -> tuple["StoredTrial", Replay | None]:
        """Raises `TrialrunError` or `OSError` if it is damaged. A timeout may have no evidence."""
        trial, files = self.stored.slot.trial(), self.stored.files
        trajectory, home = trial.trajectory, trial.trial_dir
        if trajectory is None:
            if trial.status != "error":
                raise TrialrunError("its trajectory is missing")
            return trial, None
        replay = load_replay(files, trajectory, home, facts=files.facts(home))
        turns = replay.trajectory.turn_diffs or ()
        if (trajectory.diff_path and replay.patch is None) or any(
            one.diff_path and one.diff is None for one in turns
        ):
            raise TrialrunError("its patch is missing")
        if not (home and files.path(home).is_dir()):
            raise TrialrunError("its folder is missing")
        return trial, replay

    def load(self) -> Replay | None:
        try:
            trial, replay = self.read()
        except (OSError, TrialrunError) as error:
            if self.or_agent:
                return None
            why = f"the stored trial cannot be read: {error}"
            return Replay(trajectory=_NO_WORK, error=why, blame="harness")
        results = trial.grade.details if trial.grade else ()
        changes = {
            "reused_from": self.origin(trial),
            "standing": tuple(
                results[n] if n is not None and n < len(results) else None for n in self.standing
            ),
            "rebuild": self.rebuild,
            "workspace_problem": self.workspace_problem,
            "error": (trial.error or "the agent timed out") if trial.status == "error" else None,
            "blame": trial.blame,
        }
        return (replay or Replay(trajectory=_NO_WORK)).model_copy(update=changes)

    def origin(self, trial: "StoredTrial") -> ReusedFrom:
        """With what taking it saves."""
        origin, regraded = self.stored.origin, self.grade_again is not None
        if trial.reused_from and not (origin.regraded or regraded):
            return origin  # Only this still knows what its judges cost.
        work = trial.trajectory
        usages = [work.metrics.token_usage, work.user_usage] if work else []
        paid = [*filter(None, usages if regraded else [*usages, trial.judge_usage])]
        costs = [one.cost_usd for one in paid if one.cost_usd is not None]
        changes = {
            "regraded": regraded,
            "saved_tokens": sum(one.total_tokens for one in paid),
            "saved_usd": sum(costs) if costs else None,
        }
        return origin.model_copy(update=changes)


def changes_text(names: list[str]) -> str:
    """Such as `prompt and model changed`."""
    names = [name for name in names if name != GRADER_ORDER] or names
    shown = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more inputs"]
    return f"{' and '.join(filter(None, [', '.join(shown[:-1]), shown[-1]]))} changed"


def source_for(stored: "Reusable", slot: Slot, plan: Plan) -> Reused:
    """The slot must have a fingerprint."""
    then, now, work = stored.fingerprint, fingerprint_of(slot), slot.stimulus.work
    assert now
    changed, moved = changed_parts(then.grading, now.grading), changed_parts(then.agent, now.agent)
    vouched = DEPENDS_ON in now.agent and DEPENDS_ON not in moved
    unseen = stored.ran_a_program and not vouched
    if stored.slot.result == "timed out" or not (changed or unseen):
        return Reused(stored, or_agent=plan.runs_agents)

    entries = () if work.item.run.skip_grade else work.item.stimulus.graders
    graders = plan.configurer.graders(entries)
    before = [name for name in then.grading if name.startswith(GRADER)]
    names = [name for name in now.grading if name.startswith(GRADER)]
    stale = {name for name in names if name in changed}
    if any(not name.startswith(GRADER) and name not in SCORING for name in changed):
        stale = {*names}
    in_workspace = {n for n, one in zip(names, graders, strict=True) if one.may_read_workspace}
    if unseen:  # The record does not say which ran it, and only a judge is worth sparing.
        stale |= {n for n, one in zip(names, graders, strict=True) if not one.info.judge_calls}
    # They share one folder, where each may read what another has built.
    if unseen or stale & in_workspace or GRADER_ORDER in changed:
        stale |= in_workspace

    again = [(e, one) for n, e, one in zip(names, entries, graders, strict=True) if n in stale]
    by_turn = any(
        entry.turn is not None and (one.info.reads is None or "diff" in one.info.reads)
        for entry, one in again
    )
    lacks = "no diff of each turn is stored" if by_turn and not stored.has_turn_diffs else None
    if work.container and stale & in_workspace:
        lacks = "its container is gone"
    misfits = [*filter(shapes_workspace, moved)]
    return Reused(
        stored,
        grade_again=changes_text(changed) if changed else _PROGRAM,
        standing=tuple(None if name in stale else before.index(name) for name in names),
        rebuild=bool(stale & in_workspace) or ARTIFACTS in changed,
        workspace_problem=f"{changes_text(misfits)} since the agent ran" if misfits else None,
        judge_calls=sum(one.info.judge_calls for _, one in again),
        lacks_evidence=lacks,
        or_agent=plan.runs_agents,
    )
