"""The likelihoods and targets of the two-part models."""
