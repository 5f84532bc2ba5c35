"""Metrics, intervals and analyses."""
