"""A fitted model and everything that can be asked of it."""
