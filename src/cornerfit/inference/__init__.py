"""Covariances, the bootstrap and tests, written once for every estimator."""
