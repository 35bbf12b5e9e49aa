"""Passes over data in pieces: on threads, over files or on Dask."""
