"""The far end of a channel: it serves one run's trials on stdin and stdout."""
