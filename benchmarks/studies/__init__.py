"""The calibration studies. Each module has `STUDIES`, and an `ORDER` that places them."""
