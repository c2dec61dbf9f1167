"""The one seam through which child processes start, and where they are ended."""
