"""What was seen of an outcome: its limits and flags, and the checks of them."""
