"""The live viewer behind `view`, `serve` and `eval --view`: every report, over any of the runs."""
