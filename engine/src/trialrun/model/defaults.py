"""The plugins that are used when the user names none. The engine's logic names no plugin."""

EXECUTOR = "copilot-sdk"
REPORT = "standard"
HISTORY_REPORT, COMPARE_REPORT = "history", "compare"
"""What the viewer shows over all runs, and over two."""
LINT_REPORTER = "text"
SHARD_STRATEGY = "round-robin"

JUDGE_PROVIDER = "copilot"
"""For a judge that has no endpoint."""
ENDPOINT_PROVIDER = "openai"
"""For an endpoint in the environment that gives no type."""

COMPARE_COMMAND = "compare"
"""Its `compare_variants` serves `experiment run --compare`."""

METRICS_GRADER = "custom-metrics"
"""`oracle` writes a stimulus's golden metrics where this grader's config says."""

REPORTERS = ("console", "markdown")
LOUD_REPORTERS = ("console",)
"""Those of the defaults that `--quiet` leaves out."""
REPORTER_FLAGS: dict[str, tuple[str, str | None]] = {
    "output": ("jsonl", None),
    "junit": ("junit", None),
    "otlp_endpoint": ("otel", "endpoint"),
}
"""For each option, the reporter that it switches on, and the config key that takes its value."""
