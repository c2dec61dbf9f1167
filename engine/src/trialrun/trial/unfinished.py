"""An agent that timed out or failed, whose work is graded all the same."""

from collections.abc import Sequence

from trialrun.base.text import timestamp
from trialrun.inputs.plugins import Configured
from trialrun.stages.execute.agent import AgentOutcome, AgentTimeout
from trialrun.stages.state import TrialState
from trialrun.trial.blame import message_for, transient_cause
from trialrun_core import AgentError, ErrorNotice, Trajectory, parse_event

_NOTICE = "unfinished"


def forgiven(run: AgentOutcome, graders: Sequence[Configured], trial: TrialState) -> AgentOutcome:
    """If the graders allow, its error becomes an event. Not one of a service's or of setup's."""
    error, trajectory = run.error, run.trajectory
    gave_up = isinstance(error, AgentError) and trajectory.end_reason == "error"
    gave_up = gave_up and not (run.produced_nothing or transient_cause(error))
    if not (error and _allow(graders) and (gave_up or isinstance(error, AgentTimeout))):
        return run
    trial.warn(f"what the agent left is graded, though it did not finish: {message_for(error)}")
    notice = ErrorNotice(type=_NOTICE, message=message_for(error))
    event = parse_event({"type": notice.tag, "data": notice, "timestamp": timestamp()})
    metrics = trajectory.metrics
    metrics = metrics.model_copy(update={"error_count": metrics.error_count + 1})
    changes = {"events": (*trajectory.events, event), "metrics": metrics}
    return AgentOutcome(trajectory.model_copy(update=changes), None, produced_nothing=False)


def unforgiven(trajectory: Trajectory, graders: Sequence[Configured]) -> str | None:
    """The error that a record was graded in spite of, if today's graders do not allow that."""
    if trajectory.end_reason not in ("timeout", "error") or _allow(graders):
        return None
    notices = (event.data for event in trajectory.events if isinstance(event.data, ErrorNotice))
    return next((one.message for one in notices if one.type == _NOTICE), None)


def _allow(graders: Sequence[Configured]) -> bool:
    return bool(graders) and all(one.info.grades_unfinished for one in graders)
