"""The history report: pass rate, cost and duration across runs, and where a stimulus broke."""

from trialrun_core import Registry
from trialrun_core.report import Report, define_report
from trialrun_report_history.plan import plan

__all__ = ["register_reports", "report"]

report = define_report(id="history", plan=plan)


def register_reports(registry: Registry[Report]) -> None:
    registry.register(report)
