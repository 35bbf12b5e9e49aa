"""Saves a fit of every model in the current format, for later releases to open: `python -m tests.write_saved`."""

from pathlib import Path

import numpy as np
import pandas as pd

from cornerfit.results.saving import VERSION
from tests.models import CALLS, everything

if __name__ == "__main__":
    folder = Path(__file__).with_name("saved") / str(VERSION)
    folder.mkdir(parents=True)
    table = everything(np.random.default_rng(1)).round(4)
    rows, answers = table.head(12), []
    rows.to_csv(folder / "rows.csv", index=False)
    for name, call in CALLS.items():
        fit, stem = call(table), name.replace(" ", "-")
        fit.save(folder / f"{stem}.json")
        answers.append(pd.DataFrame({"model": stem, "prediction": fit.predict(rows), "errors": fit.bse.sum()}))
    pd.concat(answers).to_csv(folder / "answers.csv", index=False)
