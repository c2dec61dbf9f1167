"""Code that Trialrun's deterministic graders share. It is not part of the plugin contract."""
