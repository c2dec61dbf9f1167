"""The report host. One execution of a report feeds the terminal, a server and a static site."""

from trialrun.reports.execution import execute_report
from trialrun.reports.export import export_site
from trialrun.reports.results import ReportExecution
from trialrun.reports.selection import load_report, select_runs
from trialrun.reports.server import ReportServer
from trialrun.reports.site import Response, Site
from trialrun.reports.terminal import page_text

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
