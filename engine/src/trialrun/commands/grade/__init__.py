"""`trialrun grade`: grading saved trajectories again, without the agent."""
