"""How work is run: the cache and its keys, features computed once, and the map over workers."""
