"""The Tobit with endogenous regressors."""
