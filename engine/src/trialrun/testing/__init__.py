"""For testing plugins and agents. All but the two fake contexts run on the real engine."""

from trialrun.testing.contexts import FakeExecutorContext, FakeGraderContext
from trialrun.testing.contracts import check_executor, check_grader, check_report, check_reporter
from trialrun.testing.project import CliResult, Project
from trialrun.testing.runs import AgentRun, run_agent
from trialrun.testing.sample import sample_run
from trialrun.testing.stimuli import PlannedStimulus, find_specs, list_stimuli
from trialrun.testing.trials import execute, grade

__all__ = [
    "AgentRun",
    "CliResult",
    "FakeExecutorContext",
    "FakeGraderContext",
    "PlannedStimulus",
    "Project",
    "check_executor",
    "check_grader",
    "check_report",
    "check_reporter",
    "execute",
    "find_specs",
    "grade",
    "list_stimuli",
    "run_agent",
    "sample_run",
]
