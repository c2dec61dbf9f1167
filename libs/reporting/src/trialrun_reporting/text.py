"""Numbers, names and untrusted text, as people read them."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime

from trialrun_core import Diagnostic, EvalScope, Location, Spend
from trialrun_core.summary import Savings

_STYLE = re.compile(r"\x1b\[[0-9;]*m")
# Controls, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub Actions and Azure Pipelines obey these wherever they stand in a log line.
_CI_COMMAND = re.compile(r"##(?=(?:vso)?\[)", re.IGNORECASE)


def printable(text: str) -> str:
    """Drop colours, and spell out whatever else a terminal or a CI log would act on."""
    text = _STYLE.sub("", text).replace("\r\n", "\n").replace("\t", "    ")
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
    return _CI_COMMAND.sub("## ", text)


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(printable(text[: limit * 4]).split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def cut_middle(text: str, limit: int) -> str:
    """Keep the start and the end, where a command usually says what went wrong."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters cut …]\n{text[-half:]}"


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def percent(rate: float) -> str:
    """Only a rate that is exactly none or all reads as 0% or 100%."""
    for digits in range(4):
        text = f"{rate * 100:.{digits}f}"
        if rate in (0, 1) or 0 < float(text) < 100:
            return f"{text}%"
    return "<0.001%" if rate < 0.5 else ">99.999%"


def progress_text(state: str, recorded: int, planned: int | None) -> str:
    """`incomplete, 3 of 8`, or without a plan `incomplete, 3 recorded`."""
    word = "may be incomplete" if state == "unknown" else state
    return f"{word}, {recorded:,} {'recorded' if planned is None else f'of {planned:,}'}"


def stimulus_page(stimulus: str) -> str:
    """The id of a stimulus's page in a report."""
    return f"stimulus:{stimulus if stimulus.isprintable() else ascii(stimulus)}"


def moment(timestamp: str | None) -> datetime | None:
    """In UTC. None unless it is in ISO 8601."""
    try:
        return datetime.fromisoformat(timestamp or "").astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def when(timestamp: str | None) -> str:
    at = moment(timestamp)
    return f"{at.day} {at:%b %Y, %H:%M} UTC" if at else "at an unknown time"


def duration(ms: float) -> str:
    if ms < 999.5:
        return f"{ms:.0f}ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes}m {seconds:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def score_text(score: float, threshold: float | None) -> str:
    """With enough digits that a near miss does not look like a tie."""
    if threshold is None:
        return f"score {score:.2f}"
    digits = next((n for n in range(2, 10) if f"{score:.{n}f}" != f"{threshold:.{n}f}"), 2)
    return f"score {score:.{digits}f}, threshold {threshold:.{digits}f}"


def blames_text(errors: Mapping[str, int]) -> str:
    """`2 agent, 1 setup`."""
    counts = sorted(errors.items(), key=lambda pair: (-pair[1], pair[0]))
    return ", ".join(f"{count:,} {blame}" for blame, count in counts)


def errors_text(errors: Mapping[str, int]) -> str:
    """`2 agent errors`, or `3 errors (2 agent, 1 setup)`."""
    total = sum(errors.values())
    if len(errors) > 1:
        return f"{total:,} errors ({blames_text(errors)})"
    return f"{blames_text(errors)} error{'s' * (total > 1)}" if total else ""


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def spend_text(spend: Spend) -> str:
    """A missing price is said, and never counted as zero."""
    if not spend.total_tokens and spend.cost_usd is None and not spend.unpriced_models:
        return "no usage reported"
    tokens = plural(spend.total_tokens, "token")
    unpriced = one_line(", ".join(spend.unpriced_models))
    why = f" (no price for {unpriced})" if unpriced else ""
    if spend.cost_usd is None:
        return f"{tokens}, cost unknown{why}"
    return f"{tokens}, {'at least ' if unpriced else ''}{dollars(spend.cost_usd)}{why}"


def savings_text(saved: Savings) -> str:
    """What reuse spared the run."""
    again = f" ({saved.regraded:,} graded again)" * bool(saved.regraded)
    amounts = [plural(saved.total_tokens, "token")] * bool(saved.total_tokens)
    amounts += [] if saved.cost_usd is None else [dollars(saved.cost_usd)]
    return ", ".join([f"{plural(saved.trials, 'trial')} reused{again}", *amounts])


def short_path(path: str | os.PathLike[str]) -> str:
    """Relative to the current folder, if it is inside."""
    return one_line(os.fspath(path).removeprefix(os.path.join(os.getcwd(), "")), 4096)


def plan_error_text(error: str) -> str:
    """Its lines start with the spec's path."""
    here = os.path.join(os.getcwd(), "")
    lines = cut_middle(error, 10_000).split("\n")
    return printable("\n".join(line.removeprefix(here) for line in lines))


def place(location: Location) -> str:
    return short_path(location.file) + (f":{location.line}" if location.line else "")


def diagnostic_text(diagnostic: Diagnostic) -> str:
    if location := diagnostic.location:
        short = location.model_copy(update={"file": short_path(location.file)})
        diagnostic = diagnostic.model_copy(update={"location": short})
    return printable(cut_middle(str(diagnostic), 4000))


ScopeKey = tuple[str, str, str, str | None]


def scope_key(scope: EvalScope) -> ScopeKey:
    return scope.eval_file_path, scope.eval_name, scope.variant, scope.model


def scope_name(scope: EvalScope) -> str:
    """`fix-bug`, or `fix-bug [with-skill, gpt-5]`."""
    variant = None if scope.variant == "main" else scope.variant
    detail = ", ".join(filter(None, (variant, scope.model)))
    return one_line(f"{scope.eval_name} [{detail}]" if detail else scope.eval_name)
