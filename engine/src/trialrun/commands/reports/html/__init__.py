"""Pages as HTML that reads without JavaScript."""

from trialrun.commands.reports.html.renderer import POLICY, RUNTIME, Renderer, runtime_file

__all__ = ["POLICY", "RUNTIME", "Renderer", "runtime_file"]
