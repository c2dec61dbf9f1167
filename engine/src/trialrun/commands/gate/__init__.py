"""`trialrun gate`: run what changed, take a second look at what fell, and give a verdict."""
