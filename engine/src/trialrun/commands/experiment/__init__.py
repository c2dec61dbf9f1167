"""Experiments: the same evals under several variants, on the pipeline and record of `eval`."""
