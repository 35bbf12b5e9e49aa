"""A folder for each family of models: its entry points, mathematics, extra calls and diagnosis."""
