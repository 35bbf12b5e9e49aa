"""An outcome that was typed as a logarithm."""

import math
from typing import NamedTuple

import numpy as np

from cornerfit.numerics import Value

LOG_UNITS = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}  # the natural log of each one's base


class Logged(NamedTuple):
    """The outcome was typed as log(y + shift) / unit."""

    variable: str
    shift: float
    unit: float

    def undone(self, values: Value) -> Value:
        """From the scale of the log to that of y."""
        return np.exp(values * self.unit) - self.shift
