"""Score files, keys and the tables that describe trials."""
