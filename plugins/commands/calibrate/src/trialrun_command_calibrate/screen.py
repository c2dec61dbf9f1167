"""A calibration, in words."""

from collections.abc import Iterator, Sequence

from trialrun_command_calibrate.figures import Calibration, Figures, Repeats
from trialrun_reporting.text import one_line, percent, plural, short_path, spend_text

_MOST_SHOWN = 20


def lines(found: Calibration) -> Iterator[str]:
    """The figures come last, so that a long list does not push them out of sight."""
    for side, title in (("pass", "False passes"), ("fail", "False fails")):
        wrong = [one for one in found.disagreements if one.judge == side]
        rows = [f"{_trial(one.trial)}\n    {one_line(one.reason, 400)}" for one in wrong]
        yield from _listed(f"{title}, with the judge's reasons", rows)
    if found.repeats:
        yield from _listed("Verdicts that varied", list(map(_trial, found.repeats.unstable)))

    again = ", asked again," * bool(found.run_dirs)
    judge = f"{one_line(found.grader)}{_models(found)}{again}"
    yield f"The judge {judge} against {plural(found.trials, 'label')}"
    low, high = found.agreement_interval
    yield f"  Agreement     {found.agreement:.2%} (95% interval {low:.1%} to {high:.1%})"
    kappa = "none, since the judge and the labels give only one verdict"
    if found.kappa_interval:
        low, high = found.kappa_interval
        kappa = f"{found.kappa:.2f} (95% interval {low:.2f} to {high:.2f})"
    yield f"  Kappa         {kappa}"
    yield f"  False passes  {found.false_passes:,}{_rate(found.false_pass_rate, 'passes', 'fail')}"
    yield f"  False fails   {found.false_fails:,}{_rate(found.false_fail_rate, 'fails', 'pass')}"
    if found.repeats:
        yield from _repeats(found.repeats)
    if before := found.before:
        yield (
            f"  In the run    agreement {before.agreement:.2%}, kappa {_kappa(before.kappa)}, "
            f"{plural(before.false_passes, 'false pass', 'false passes')}, "
            f"{plural(before.false_fails, 'false fail')}{_models(before)}"
        )
    if found.spend:
        yield f"  Spent         {spend_text(found.spend)}"
    for folder in found.run_dirs:
        yield f"  Kept in       {short_path(folder)}"
    if found.weighted:
        yield "Rates and kappa, but not counts, are weighted to the run's mix of verdicts."


def _repeats(found: Repeats) -> Iterator[str]:
    yield (
        f"  With itself   two judgements of a trial differ {percent(found.self_disagreement)} of "
        f"the time; {len(found.unstable):,} of {plural(found.trials, 'trial')} varied"
    )
    yield f"  By round      kappa {', '.join(map(_kappa, found.kappas))}"


def _listed(title: str, rows: Sequence[str]) -> Iterator[str]:
    if rows:
        yield f"{title}:"
        yield from (f"  {row}" for row in rows[:_MOST_SHOWN])
        if len(rows) > _MOST_SHOWN:
            yield f"  and {len(rows) - _MOST_SHOWN:,} more, which --json lists"
        yield ""


def _trial(trial: str) -> str:
    return one_line(trial, 1000)


def _models(found: Figures) -> str:
    return f" ({one_line(', '.join(found.models))})" if found.models else ""


def _kappa(kappa: float | None) -> str:
    return "none" if kappa is None else f"{kappa:.2f}"


def _rate(rate: float | None, verb: str, label: str) -> str:
    return f" (it {verb} {percent(rate)} of what should {label})" if rate else ""
