"""The standard report: what failed, and why."""

from trialrun_core import Registry
from trialrun_core.report import Report, define_report
from trialrun_report_standard.plan import plan

__all__ = ["register_reports", "report"]

report = define_report(id="standard", plan=plan)


def register_reports(registry: Registry[Report]) -> None:
    registry.register(report)
