"""Opening a saved fit."""

from __future__ import annotations

from typing import cast

from cornerfit.arguments import checked
from cornerfit.data.files.opening import Location, existing
from cornerfit.data.files.reader import reading
from cornerfit.errors import CornerfitError, quietly
from cornerfit.results.fit import Fit
from cornerfit.storage import saving


@checked
def load(path: Location) -> Fit:
    """Open a fit that `save` wrote. It predicts exactly as before; calls that need rows take `data=`.

    A damaged file is refused. No code in the file can run: its formulas are interpreted, from a fixed list of
    functions.
    """
    found = existing(path)
    with reading(found):
        fit = cast("Fit", saving.read(found))
        _require_summary(fit)
    return fit


def _require_summary(fit: Fit) -> None:
    """Each model keeps its statistics in its own way, and its summary reads them all."""
    try:
        with quietly():
            fit.summary()
    except CornerfitError as error:
        raise ValueError("a statistic of its summary is lost or wrong") from error
