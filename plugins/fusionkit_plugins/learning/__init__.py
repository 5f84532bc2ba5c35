"""Helpers that the built-in plugins share. Nothing here is registered."""
