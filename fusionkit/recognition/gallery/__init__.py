"""Enrolled speakers: their folder, its database, and the search among them."""
