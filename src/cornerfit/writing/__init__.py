"""Text in each format that we write, with users' words kept as text, and files that are written whole or not at all."""
