"""Trials on another machine: the client's end of a channel, and the server at the other."""
