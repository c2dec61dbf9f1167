"""From grader results to scores and verdicts."""
