"""Outcomes of 0 or 1."""
