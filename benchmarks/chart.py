"""Draws the README's chart from the Tobit row of the benchmarks page: `python -m benchmarks.chart`."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def main():
    rows = [line.split("|") for line in (DOCS / "benchmarks.md").read_text(encoding="utf-8").splitlines()]
    _, _, ours, peers, *_ = next(row for row in rows if len(row) > 1 and row[1] == " Tobit ")
    times = {name: float(taken) for name, taken in re.findall(r"(\w+) ([\d.]+) s", f"cornerfit{ours}{peers}")}
    figure = Figure(figsize=(6.4, 1.9), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(times), list(times.values()), color=["#0b6fb8"] + ["#a9b1ba"] * (len(times) - 1))
    axes.bar_label(bars, fmt="%.2f s", padding=4)
    axes.set_title("A Tobit on 1,000,000 rows and 20 regressors", loc="left")
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "cornerfit"}):  # the same figures give the same file
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
