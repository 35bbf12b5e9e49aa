"""Models of the mean alone: least squares and the exponential mean."""
