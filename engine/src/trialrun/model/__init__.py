"""What a trial and a run are, as data; and the one verdict and the one pass rate."""
