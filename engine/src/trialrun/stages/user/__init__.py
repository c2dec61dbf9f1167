"""The simulated user: what it says to the agent, and when it falls silent."""
