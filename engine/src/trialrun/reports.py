"""The report host. One execution of a report feeds the terminal, a server and a static site."""

from trialrun.commands.reports.execution import execute_report
from trialrun.commands.reports.export import export_site
from trialrun.commands.reports.results import ReportExecution
from trialrun.commands.reports.selection import load_report, select_runs
from trialrun.commands.reports.server import ReportServer
from trialrun.commands.reports.site import Response, Site
from trialrun.commands.reports.terminal import page_text

__all__ = [
    "ReportExecution",
    "ReportServer",
    "Response",
    "Site",
    "execute_report",
    "export_site",
    "load_report",
    "page_text",
    "select_runs",
]
