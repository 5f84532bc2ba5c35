"""The Python API, a module for each job. The command line is a thin layer over it."""
