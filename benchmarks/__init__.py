"""Timings and simulations that anyone can rerun. They are not tests."""
