"""Carrying out a plan: the worker pool, retries, budgets, signals and resuming."""
