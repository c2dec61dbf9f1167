"""For testing plugins. Everything here runs on the real engine."""

from trialrun.testing.project import CliResult, Project
from trialrun.testing.trials import execute, grade

__all__ = ["CliResult", "Project", "execute", "grade"]
