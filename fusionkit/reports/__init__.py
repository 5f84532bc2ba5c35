"""Plots, HTML reports and terminal tables."""
