"""The Python API: a module for each command or family of commands, named after it."""
