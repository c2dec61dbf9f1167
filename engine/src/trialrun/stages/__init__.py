"""The steps of a trial. They share its state, and know nothing of who calls them."""
