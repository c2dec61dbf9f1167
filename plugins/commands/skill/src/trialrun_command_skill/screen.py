"""One skill's result in a screenful."""

from collections import Counter
from collections.abc import Iterator, Sequence

from trialrun_command_skill.result import Assertion, Change, Count, Query, SkillResult, triggered_in
from trialrun_core.report import Format, format_value
from trialrun_report_compare.wording import LABELS
from trialrun_reporting.text import one_line, percent, plural

_SHOWN = 5


def problems(result: SkillResult) -> list[str]:
    """What fails the test, apart from errors."""
    wrong = sum(one.mostly_wrong for one in result.queries)
    found = ["it makes results worse"] * (result.verdict == "worse")
    return found + [f"{plural(wrong, 'query', 'queries')} went wrong in most trials"] * bool(wrong)


def text(result: SkillResult) -> str:
    parts = (
        _verdict(result),
        _triggers(result),
        _idle("Always passed on both sides, so they test nothing:", result.always_pass),
        _idle("Always failed on both sides, so they test nothing:", result.always_fail),
        _errors(result),
    )
    return "\n\n".join(filter(None, map("\n".join, parts)))


def _share(count: Count) -> str:
    return f"{count.count:,} of {plural(count.trials, 'trial')}"


def _listed(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _SHOWN
    return [f"  {line}" for line in lines[:_SHOWN]] + [f"  and {more:,} more"] * (more > 0)


def _verdict(result: SkillResult) -> Iterator[str]:
    name = one_line(result.skill)
    if result.verdict is None:
        yield f"{name}: no cases were run, so there is no verdict"
    else:
        yield f"{name} against {one_line(result.against or 'no skill')}: {result.verdict}"
        yield from result.explanation
        added = [_added(key, result.added[key]) for key in LABELS if key in result.added]
        yield from [f"It adds, for each trial: {'; '.join(added)}."] * bool(added)
    if (loaded := result.loaded_in_cases).trials:
        yield f"In the cases, the agent loaded it in {_share(loaded)}."
    if labels := dict.fromkeys(one.text for one in result.left_out):
        yield f"Left out, since they cannot pass without it: {one_line(', '.join(labels))}."


def _added(key: str, change: Change) -> str:
    label, format = LABELS[key]
    words = f"{label.lower()} {_signed(change.difference, format)}"
    if change.ci_low is None or change.ci_high is None:
        return words
    return f"{words} ({_signed(change.ci_low, format)} to {_signed(change.ci_high, format)})"


def _signed(value: float, format: Format) -> str:
    value = round(value, 9 if format == "usd" else 0) + 0.0
    return "+" * (value > 0) + format_value(value, format)


def _triggers(result: SkillResult) -> Iterator[str]:
    for label, should in (("Trigger rate", True), ("False-trigger rate", False)):
        count = triggered_in(result.queries, should=should)
        if count.rate is not None:
            yield f"{label}: {percent(count.rate)} ({_share(count)})"
        elif any(one.should_trigger == should for one in result.queries):
            yield f"{label}: unknown, since no trial finished"
    wrong = sorted((q for q in result.queries if q.wrong), key=lambda q: -q.wrong / q.trials)
    several = len({one.model for one in result.queries}) > 1
    yield from _listed([_wrong_query(one, with_model=several) for one in wrong])


def _wrong_query(query: Query, *, with_model: bool) -> str:
    what = "missed" if query.should_trigger else "loaded wrongly"
    model = f" [{one_line(query.model or 'default')}]" * with_model
    return f"{what} {query.wrong}/{query.trials}{model}: {one_line(query.query, 80)}"


def _idle(title: str, found: Sequence[Assertion]) -> list[str]:
    lines = [f"{one_line(one.stimulus, 30)}: {one_line(one.text, 80)}" for one in found]
    return [title, *_listed(lines)] if lines else []


def _errors(result: SkillResult) -> list[str]:
    counts = Counter(one_line(one.why, 300) for one in result.errors)
    lines = [f"{count:,} × {why}" for why, count in counts.most_common()]
    title = f"Not counted: {plural(len(result.errors), 'trial')}"
    return [title, *_listed(lines)] if lines else []
