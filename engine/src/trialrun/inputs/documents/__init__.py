"""YAML with line numbers, its params, and saying where it is wrong."""
