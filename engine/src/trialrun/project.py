"""The project file, and the specs that a project holds."""

from trialrun.inputs.documents.document import read_yaml
from trialrun.inputs.project.config import Project, find_project
from trialrun.inputs.project.discovery import find_specs
from trialrun.inputs.project.skills import find_skills

__all__ = ["Project", "find_project", "find_skills", "find_specs", "read_yaml"]
