"""A test's result, and the reference distributions behind p-values and intervals."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cornerfit.errors import CornerfitError
from cornerfit.numerics import Array, Value
from cornerfit.numerics.scaling import spectrum
from cornerfit.writing import html, text
from cornerfit.writing.console import printable
from cornerfit.writing.grid import Grid


def _is_normal(df: Value | None) -> bool:
    return df is None or bool(np.all(np.isinf(df)))


def two_sided(z: Value, df: Value | None = None) -> Value:
    """The p-value from t with `df` degrees of freedom, which is the normal where they are None or infinite."""
    return 2 * (special.ndtr(-np.abs(z)) if _is_normal(df) else special.stdtr(df, -np.abs(z)))


def critical(alpha: float, df: Value | None = None) -> Value:
    if not isinstance(alpha, float | np.floating) or not 0 < alpha < 1:
        raise CornerfitError(f"alpha={alpha!r} must lie between 0 and 1: 0.05 gives a 95% interval.")
    return -(special.ndtri(alpha / 2) if _is_normal(df) else special.stdtrit(df, alpha / 2))


def format_pvalue(pvalue: float) -> str:
    return "p < 0.0001" if pvalue < 1e-4 else f"p = {pvalue:.4f}"


def hotelling_law(size: int, wishart: float) -> tuple[float, float]:
    """The factor that gives a Wald statistic, divided by its `size`, an F law; and that law's denominator."""
    wishart = max(wishart, size)
    return (wishart - size + 1) / wishart, wishart - size + 1


class Tested(NamedTuple):
    """What a Wald test is of: values whose covariance is root · diag(signs) · root'. Pooling needs them.

    `wishart` are the degrees of freedom of a sandwich, whose test is Hotelling's.
    """

    values: Array
    root: Array
    signs: Array
    wishart: float = np.inf


@dataclass(frozen=True, repr=False)
class TestResult:
    """A statistic with its degrees of freedom, its p-value and its null hypothesis in words."""

    __test__ = False  # pytest would take the name for a test's

    name: str
    null: str
    statistic: float
    df: int
    pvalue: float
    distribution: str
    note: str = ""
    table: Any = None  # details, as a DataFrame
    denominator: float = np.inf  # the second degrees of freedom of an F
    tested: Tested | None = field(default=None, compare=False)

    @staticmethod
    def chi2(name: str, null: str, statistic: float, df: int, note: str = "") -> TestResult:
        statistic = max(float(statistic), 0.0)
        return TestResult(name, null, statistic, df, float(special.chdtrc(df, statistic)), f"chi2({df})", note)

    @staticmethod
    def f(name: str, null: str, chi2: float, df: int, denominator: float | None, note: str = "") -> TestResult:
        """`chi2 / df` against F(df, denominator); or `chi2` against χ², if the denominator is None or infinite."""
        if denominator is None or np.isinf(denominator):
            return TestResult.chi2(name, null, chi2, df, note)
        statistic, shown = max(float(chi2), 0.0) / df, f"{denominator:.{int(denominator < 100)}f}".removesuffix(".0")
        pvalue = float(special.fdtrc(df, denominator, statistic))
        return TestResult(name, null, statistic, df, pvalue, f"F({df}, {shown})", note, denominator=denominator)

    @staticmethod
    def hotelling(name: str, null: str, chi2: float, df: int, wishart: float) -> TestResult:
        """A Wald statistic whose covariance has `wishart` degrees of freedom. With an inverse, it has `df` or more."""
        factor, denominator = hotelling_law(df, wishart)
        return TestResult.f(name, null, chi2 * factor, df, denominator)

    @property
    def brief(self) -> str:
        return f"{self.distribution} = {self.statistic:.3f}, {format_pvalue(self.pvalue)}"

    def __repr__(self) -> str:
        lines = [self.name, f"  H0: {self.null}", f"  {self.brief}", *([f"  {self.note}"] if self.note else [])]
        return printable("\n".join([*lines, *([] if self.table is None else ["", text.whole(Grid.of(self.table))])]))

    def _repr_html_(self) -> str:
        findings = [html.tag("p", line) for line in (f"H0: {self.null}", self.brief)]
        details = "" if self.table is None else html.table(Grid.of(self.table))
        return html.fragment(html.title(self.name), *findings, details, html.notes(filter(None, [self.note])))


def boundary_test(name: str, null: str, statistic: float, df: int) -> TestResult:
    """A likelihood ratio with one of its `df` restrictions on a boundary: an equal mixture of two χ² laws."""
    result = TestResult.chi2(name, null, statistic, df)
    lower = float(special.chdtrc(df - 1, result.statistic)) if df > 1 else float(result.statistic <= 0)
    return replace(result, pvalue=(result.pvalue + lower) / 2, distribution=f"chibar2({df - 1},{df})")


def quadratic_form(values: Array, covariance: Array) -> tuple[float, int]:
    """v'V⁻v and the rank of V, whatever the units. Directions without positive variance are passed over."""
    squares = _standard_squares(values[:, None], covariance)
    return float(squares.sum()), len(squares)


def _standard_squares(columns: Array, covariance: Array) -> Array:
    live = np.diag(covariance) > 0
    spread, axes, units = spectrum(covariance[np.ix_(live, live)])
    kept = spread > 1e-13 * len(spread)
    return np.asarray((axes[:, kept].T @ (columns[live] / units[:, None])) ** 2 / spread[kept, None])


def too_many(restrictions: int) -> CornerfitError:
    return CornerfitError(
        f"These {restrictions} restrictions cannot be tested together: one repeats the others, or the covariance "
        "has too few clusters or draws behind it. Test fewer at once."
    )


def wald_statistics(values: Array, moved: Array, signs: Array) -> Array:
    """That of each row of `values`; `moved` is their Jacobian times the covariance's root.

    The root is orthogonalised first, since a year's powers are too nearly collinear for their covariance to invert.
    """
    sizes = np.linalg.norm(moved, axis=1)
    axes, triangle = np.linalg.qr((moved / np.where(sizes > 0, sizes, 1.0)[:, None]).T)
    if len(triangle) == len(moved) and np.abs(np.diag(triangle)).min() > 1e-11:
        squares = _standard_squares(np.linalg.solve(triangle.T, (values / sizes).T), (axes.T * signs) @ axes)
        if len(squares) == len(moved):
            return np.asarray(squares.sum(axis=0))
    raise too_many(len(moved))


def wald(name: str, null: str, values: Array, moved: Array, signs: Array) -> TestResult:
    """The Wald test that `values` are zero."""
    return TestResult.chi2(name, null, wald_statistics(values[None], moved, signs)[0], len(values))
