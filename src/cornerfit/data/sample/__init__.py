"""The rows that enter a fit, and the blocks that are built from them."""
