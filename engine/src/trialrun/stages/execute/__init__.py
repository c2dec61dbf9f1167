"""Running an agent: its events, limits and metrics."""
