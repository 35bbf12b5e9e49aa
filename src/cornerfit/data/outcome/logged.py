"""An outcome that was typed as a logarithm."""

from typing import NamedTuple


class Logged(NamedTuple):
    """The outcome was typed as log(y + shift) / unit."""

    variable: str
    shift: float
    unit: float
