"""Intervals, estimators and tests for pass rates."""

from trialrun_stats.rates import pass_at_k, pass_hat_k, wilson_interval

__all__ = ["pass_at_k", "pass_hat_k", "wilson_interval"]
