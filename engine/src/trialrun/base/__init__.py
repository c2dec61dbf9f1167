"""What knows nothing of evals: processes, the platform, patterns, globs, redaction, text."""
