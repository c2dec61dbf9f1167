"""Making a trial's folder, and finding what the agent changed in it."""
