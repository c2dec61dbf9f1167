"""Matching JavaScript regexes under a time limit."""
