"""From options and specs to the list of trials. Nothing is paid for yet."""
