"""ATIF, the Agent Trajectory Interchange Format."""

from trialrun.inputs.atif.reading import from_atif
from trialrun.inputs.atif.schema import is_atif
from trialrun.inputs.atif.writing import to_atif

__all__ = ["from_atif", "is_atif", "to_atif"]
