"""For testing plugins and agents. All but the two fake contexts run on the real engine."""

from trialrun.testing.containers import FakeContainer
from trialrun.testing.contexts import FakeExecutorContext, FakeGraderContext
from trialrun.testing.contracts import check_executor, check_grader, check_report, check_reporter
from trialrun.testing.project import Project
from trialrun.testing.runs import AgentRun, run_agent
from trialrun.testing.sample import sample_run
from trialrun.testing.trials import execute, grade

__all__ = [
    "AgentRun",
    "FakeContainer",
    "FakeExecutorContext",
    "FakeGraderContext",
    "Project",
    "check_executor",
    "check_grader",
    "check_report",
    "check_reporter",
    "execute",
    "grade",
    "run_agent",
    "sample_run",
]
