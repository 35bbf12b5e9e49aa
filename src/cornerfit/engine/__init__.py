"""Blocks of rows, sums over them, and the solvers that stand on those sums."""
