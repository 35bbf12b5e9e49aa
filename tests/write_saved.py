"""Saves the fits that the current format's folder lacks, for later releases to open: `python -m tests.write_saved`."""

import contextlib
import json
import warnings
from pathlib import Path

import cornerfit as cf
from cornerfit.storage.saving import VERSION
from tests.saved_cases import CASES, QUESTIONS, numbers, table

if __name__ == "__main__":
    warnings.simplefilter("ignore", cf.CornerfitWarning)
    folder = Path(__file__).with_name("saved") / str(VERSION)
    (folder / "answers").mkdir(parents=True, exist_ok=True)
    data = table()
    rows = data.head(12)
    rows.to_csv(folder / "rows.csv", index=False)
    for name, call in CASES.items():
        path, answers = folder / f"{name}.json", folder / "answers" / f"{name}.json"
        if not path.exists():
            call(data).save(path)
        if not answers.exists():
            fit, lines = cf.load(path), []
            for question, ask in QUESTIONS.items():
                with contextlib.suppress(cf.CornerfitError, AttributeError):  # not every model answers every question
                    lines.append(f" {json.dumps(question)}: {json.dumps(numbers(ask(fit, rows)))}")
            answers.write_text("{\n" + ",\n".join(lines) + "\n}\n")
