"""Partial effects and average predictions."""
