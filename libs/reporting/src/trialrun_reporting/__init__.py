"""The wording and counts that Trialrun's reporters share."""
