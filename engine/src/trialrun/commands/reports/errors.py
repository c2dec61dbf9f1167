"""How a report can go wrong."""

from collections.abc import Iterable

from trialrun_core import TrialrunError


class Misuse(TrialrunError):
    """The command names a run, report, page or filter that does not exist."""

    @classmethod
    def of_page(cls, wanted: object, ids: Iterable[str]) -> "Misuse":
        return cls(f'no page "{wanted}"; there are: {choices(ids)}')


class PlanInvalid(TrialrunError):
    """The plan as a whole is refused, or a consumer read what it did not declare."""


def choices(names: Iterable[str], limit: int = 60) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - limit:,} more" if len(distinct) > limit else ""
    return ", ".join(distinct[:limit]) + more or "none"
