"""`trialrun export`: handing validated specs to an exporter."""
