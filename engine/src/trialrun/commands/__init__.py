"""One package for each command. Each builds a plan, or reads a run."""
