"""The compare report: did a change help? `trialrun compare` is built on the same modules."""

from trialrun_core import Registry
from trialrun_core.report import Report, define_report
from trialrun_report_compare.pages import plan

__all__ = ["register_reports", "report"]

report = define_report(id="compare", plan=plan)


def register_reports(registry: Registry[Report]) -> None:
    registry.register(report)
