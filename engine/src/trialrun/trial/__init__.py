"""One trial from start to end, on whichever machine it runs."""
