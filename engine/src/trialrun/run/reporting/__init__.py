"""Choosing reporters, and telling them what happens."""
