"""One equation for taking part and one for the amount: hurdles and selection."""
