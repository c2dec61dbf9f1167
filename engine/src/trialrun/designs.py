"""For a command plugin that designs an experiment, as `trialrun skill test` does."""

from trialrun.plan.designs import Conclusion, Design, DesignContext, Request

__all__ = ["Conclusion", "Design", "DesignContext", "Request"]
