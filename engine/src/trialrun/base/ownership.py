"""Whether this process is the `trialrun` program, which we may end, and not a caller's."""

process_is_ours = False
