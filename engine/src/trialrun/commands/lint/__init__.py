"""`trialrun lint`. It runs on every save, so nothing here imports the trial pipeline."""
