"""What a body node's `format` means, so that a text alternative can say the same."""

from typing import Any, Literal

Format = Literal["number", "percent", "points", "usd", "duration"]
"""`percent` takes a fraction, `points` a change in one, and `duration` milliseconds."""


def format_value(value: Any, format: Format = "number") -> str:
    """None is missing data, and never reads as zero or blank."""
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float) or abs(value) >= 1e18:
        return str(value)
    if format == "points":
        return f"{_signed_points(value * 100)} points"
    if value < 0:
        return "-" + format_value(-value, format)
    if format == "percent":
        # Rounding must not turn a failure into 100%, or a pass into 0%.
        if 0 < value < 0.001 or 0.999 < value < 1:
            return "<0.1%" if value < 0.5 else ">99.9%"
        return f"{value:.1%}" if 0 < value < 0.01 or 0.99 < value < 1 else f"{value:.0%}"
    if format == "usd":
        if 0 < value < 0.0001:
            return "<$0.0001"
        return f"${value:.4f}".removesuffix("00") if value < 0.1 else f"${value:,.2f}"
    if format == "duration":
        return _duration(value)
    if value == int(value) or value >= 1000:
        return f"{round(value):,}"
    return f"{value:.3g}" if value < 1 else f"{value:.2f}".rstrip("0").rstrip(".")


def _signed_points(change: float) -> str:
    """Only a change of exactly 0 reads as 0."""
    if 0 < abs(change) < 0.05:
        return f"{change:+.1g}"
    return f"{change:+.1f}".removesuffix(".0") if change else "0"


def _duration(ms: float) -> str:
    if ms < 999.5:
        return f"{ms:.2g} ms" if ms < 1 else f"{ms:.0f} ms"
    if ms < 59_950:
        return f"{round(ms / 1000, 1):g} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes}m {seconds:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def format_coverage(observed: int, denominator: int, partial: bool) -> str:
    """As in `20 / 100 · partial`."""
    return f"{observed:,} / {denominator:,} · {'partial' if partial else 'complete'}"
