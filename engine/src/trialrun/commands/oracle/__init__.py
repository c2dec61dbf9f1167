"""`trialrun oracle`: grading the golden answer, or the lack of any."""
