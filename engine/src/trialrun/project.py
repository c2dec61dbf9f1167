"""The project file, and the specs that a project holds."""

from trialrun.inputs.project.config import Project, find_project

__all__ = ["Project", "find_project"]
