"""The experiment file, and what its variants do to a spec."""
