"""What a model provides, and the way from a call to a fitted state."""
