"""Trials on another machine: the near end of a channel, and what both ends share."""
