"""`trialrun audit`: playing cheats against an eval."""
