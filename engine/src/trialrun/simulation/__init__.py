"""Scripted tool results."""
