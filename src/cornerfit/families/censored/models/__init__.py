"""The likelihoods and targets of the censored models."""
