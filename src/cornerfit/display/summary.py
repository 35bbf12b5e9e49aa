"""A fit's summary, as text and as HTML."""

from __future__ import annotations

import html
import itertools
from dataclasses import dataclass

import numpy as np

from cornerfit.answers import measures
from cornerfit.answers.answer import cell, number, wrapped
from cornerfit.estimation import targets
from cornerfit.estimation.state import FittedState
from cornerfit.writing.console import printable

Row = tuple[str, ...]
_SECTIONS = {"scale.": "log sigma", "select.": "participation"}
_STYLE = """<style>
.cornerfit table{border-collapse:collapse;font-variant-numeric:tabular-nums;margin:.5em 0}
.cornerfit th,.cornerfit td{padding:.15em .7em;text-align:right;background:none;border:0}
.cornerfit tr{background:none!important}
.cornerfit .name{text-align:left;font-weight:normal}
.cornerfit .estimates{border-top:2px solid;border-bottom:2px solid}
.cornerfit .estimates thead th{border-bottom:1px solid}
.cornerfit .estimates tbody+tbody{border-top:1px solid #8886}
.cornerfit .section{text-align:left;font-style:italic;font-weight:normal}
.cornerfit .note{font-size:90%;margin:.3em 0;max-width:52em}
</style>"""


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text, and shows as HTML in a notebook."""

    title: str
    formula: str
    left: dict[str, str]
    right: dict[str, str]
    header: Row
    sections: list[tuple[str, list[Row]]]
    notes: list[str]

    def _facts(self) -> list[Row]:
        pairs = itertools.zip_longest(self.left.items(), self.right.items(), fillvalue=("", ""))
        return [(*a, *b) for a, b in pairs]

    def as_text(self) -> str:
        rows = [self.header, *(row for _, section in self.sections for row in section)]
        widths = [max(len(row[i]) for row in rows) + 2 * bool(i) for i in range(len(self.header))]
        facts = self._facts()
        spans = [max(len(fact[i]) for fact in facts) for i in range(4)]
        width = max(sum(widths), sum(spans) + 8)
        widths[0] += width - sum(widths)
        gap = width - sum(spans) - 4

        def line(row: Row) -> str:
            return (row[0].ljust(widths[0]) + "".join(map(str.rjust, row[1:], widths[1:]))).rstrip()

        lines = [self.title, *wrapped([self.formula]), "=" * width]
        for a, b, c, d in facts:
            lines.append(f"{a:<{spans[0]}}  {b:>{spans[1]}}{'':{gap}}{c:<{spans[2]}}  {d:>{spans[3]}}".rstrip())
        lines += ["-" * width, line(self.header)]
        for heading, section in self.sections:
            lines += [f"{f'-- {heading} ' * bool(heading):-<{width}}", *map(line, section)]
        return "\n".join([*lines, "=" * width, *wrapped(self.notes)])

    def as_html(self) -> str:
        def tags(row: Row, tag: str = "td", names: tuple[int, ...] = (0,)) -> str:
            styles = [' class="name"' * (i in names) for i in range(len(row))]
            return (
                "<tr>"
                + "".join(f"<{tag}{s}>{html.escape(text)}</{tag}>" for text, s in zip(row, styles, strict=True))
                + "</tr>"
            )

        bodies = "".join(
            "<tbody>"
            + f'<tr><th class="section" colspan="{len(self.header)}">{html.escape(heading)}</th></tr>' * bool(heading)
            + "".join(map(tags, section))
            + "</tbody>"
            for heading, section in self.sections
        )
        return (
            f'<div class="cornerfit">{_STYLE}<p><b>{html.escape(self.title)}</b><br>'
            f"<code>{html.escape(self.formula)}</code></p>"
            f"<table>{''.join(tags(fact, names=(0, 2)) for fact in self._facts())}</table>"
            f'<table class="estimates"><thead>{tags(self.header, "th")}</thead>{bodies}</table>'
            + "".join(f'<p class="note">{html.escape(note)}</p>' for note in self.notes)
            + "</div>"
        )

    def __repr__(self) -> str:
        return printable(self.as_text())

    _repr_html_ = as_html


def _counts(fit: FittedState) -> dict[str, str]:
    counts = {"Observations": f"{fit.nobs:,}"}
    for kind, rows in fit.censoring.items():
        limit = targets.limit_text(fit.recipe, kind) if kind in ("left", "right") else None
        if rows or limit:
            name = f"{kind.capitalize()}-censored" if kind in ("left", "right") else kind.capitalize()
            counts[f"{name} at {limit}" if limit else name] = f"{rows:,}"
    for name, levels in zip(fit.record.absorbed, fit.record.statistics.get("levels", ()), strict=True):
        counts[f"Absorbed levels of {name}"] = f"{levels:,}"
    return counts | fit.model.facts(fit.record.statistics)


def _measures(fit: FittedState) -> dict[str, str]:
    facts = {}
    if np.isfinite(fit.llf):
        facts["Log pseudo-likelihood" if np.isnan(fit.aic) else "Log-likelihood"] = f"{fit.llf:.3f}"
    if np.isfinite(fit.aic):
        facts["AIC / BIC"] = f"{fit.aic:.1f} / {fit.bic:.1f}"
    if test := measures.test_of_slopes(fit):
        facts[f"Slopes, {test.name.removesuffix(' test')} {test.distribution}"] = (
            f"{test.statistic:.2f} (p = {test.pvalue:.4f})"
        )
    if agreement := fit.remembered("agreement", measures.agreement):
        facts["R-squared (corr²)"] = f"{agreement['rsquared']:.4f}"
        facts["Mean predicted / observed"] = (
            f"{number(agreement['mean_prediction'], 5)} / {number(agreement['sample_mean'], 5)}"
        )
    return facts


def section_title(prefix: str) -> str:
    """The heading of the parameters whose names start with `prefix`."""
    return _SECTIONS.get(prefix, prefix.rstrip(".").replace("first.", "first stage: "))


def _sections(fit: FittedState, alpha: float) -> list[tuple[str, list[Row]]]:
    table = fit.tidy(alpha)
    sections: dict[tuple[str, bool], list[Row]] = {}
    for (name, values), group in zip(table.iterrows(), fit.parameters.groups, strict=True):
        scale = group.is_scale
        row = ["" if scale and key in ("z", "pvalue") else cell(str(key), v) for key, v in values.items()]
        key = ("", group.link != "identity") if group.design is None else (group.label, False)
        sections.setdefault(key, []).append((str(name), *row))
    return [(section_title(label), rows) for (label, _), rows in sections.items()]


def summarise(fit: FittedState, alpha: float) -> Summary:
    target, outcome = fit.default_target, targets.outcome_name(fit.recipe)
    weights = fit.recipe.weights
    weighting = "Frequency" if "freq_weights" in fit.specification.options else "Sampling"
    weighted = f" {weighting} weights: {weights}." if weights else ""
    notes = [f"Standard errors: {fit.vcov_description}.{weighted}"]
    notes += [*fit.record.notes, *fit.model.notes(fit.record.statistics), *fit.summary_notes()]
    if not fit.model.linear_in(target):
        notes.append(
            f"Coefficients are not effects on {outcome}: effects() gives those on {targets.in_words(fit, target)}."
        )
    level = f"{100 * (1 - alpha):g}%"
    z = "z" if fit.df_resid is None else "t"
    header = ("", "estimate", "std. error", z, f"P>|{z}|", f"{level} lower", f"{level} upper")
    notes += targets.hidden_by_limit(fit, target)
    return Summary(
        fit.title, fit.specification.formula, _counts(fit), _measures(fit), header, _sections(fit, alpha), notes
    )
