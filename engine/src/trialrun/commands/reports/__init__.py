"""The report host. One execution of a report feeds the terminal, a server and a static site."""
