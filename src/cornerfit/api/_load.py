"""Opening a saved fit."""

from __future__ import annotations

from cornerfit import api
from cornerfit.api._call import run
from cornerfit.data.files import Location, existing
from cornerfit.data.files.reader import reading
from cornerfit.errors import CornerfitError
from cornerfit.results import saving
from cornerfit.results.fit import RESULTS, Fit


def load(path: Location) -> Fit:
    """Open a fit that `save` wrote. It predicts exactly as before; calls that need rows take `data=`.

    No code in the file can run: its formulas are interpreted, from a fixed list of functions.
    """
    found = existing(path)
    with reading(found):
        document = saving.read_document(found)
        if document["estimator"] not in api.estimator_names():
            raise CornerfitError(
                f"{found} holds a fit by {document['estimator']!r}, which this cornerfit does not have."
            )
        api.estimator(document["estimator"])
        fit = RESULTS[document["result"]](**saving.parts_of(document), estimation=None, run=run)
        layout, designs = fit.parameters.layout, fit.recipe.designs
        widths = all(group.size == designs[str(group.design)].width for group in layout if group.design in designs)
        if (
            not (widths and layout.size == len(fit.parameters.values) == len(fit.covariance.root))
            or fit.specification.estimator != document["estimator"]
        ):
            raise ValueError("its parts do not fit together")
        fit.tidy()
    return fit
