"""Special functions and derivatives, on float64 arrays alone."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# One number for all rows, or one for each. NumPy's stubs cannot follow arithmetic on that union.
Value: TypeAlias = Any
