"""One file for each model: its likelihood or objective, its starting values and its targets."""
