"""From the user's table and formula to blocks: reading, settling the sample, and building designs."""
