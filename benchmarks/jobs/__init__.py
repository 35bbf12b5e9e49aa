"""The rows of the speed table. Each module has `JOBS`, and an `ORDER` that places them."""
