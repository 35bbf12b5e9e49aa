"""Powell's estimators, which need no law for the errors."""
