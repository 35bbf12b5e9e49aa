"""Predictions, effects and tests, as functions of a fitted state."""
