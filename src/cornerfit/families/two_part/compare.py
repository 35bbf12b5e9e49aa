"""Fit OLS, the exponential mean, the Tobit and the hurdles to the same rows, and set them side by side.

cornerfit compare mroz "hours ~ educ + exper + age + kidslt6"
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from cornerfit.arguments import checked
from cornerfit.data.formula.parsing import has_dot
from cornerfit.data.outcome.limits import settle_limits
from cornerfit.data.outcome.nonnegative import require_corner, require_nonnegative
from cornerfit.data.outcome.shares import WHOLES
from cornerfit.data.sample.sample import Sample
from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, InapplicableError, choose, count, quietly
from cornerfit.estimation.inputs import Inputs
from cornerfit.estimation.options.specification import Specification
from cornerfit.estimation.options.standard_errors import column_name, whole_number
from cornerfit.families.censored.models.tobit import Tobit
from cornerfit.families.two_part.candidates import CANDIDATES
from cornerfit.results.comparison.folds import DEFAULT_FOLDS
from cornerfit.results.comparison.outcome import SharedOutcome
from cornerfit.results.comparison.table import Comparison, side_by_side
from cornerfit.results.fit import Fit


@checked
def compare(
    formula: str | Sequence[Any] | Mapping[Any, Any],
    data: Any = None,
    *,
    select: str | None = None,
    models: str | Sequence[str] | None = None,
    folds: int | None = DEFAULT_FOLDS,
    right: float | str | None = "auto",
    subset: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    weights: str | None = None,
    freq_weights: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """One table of fit and of average effects on E[y|x], with a column for each model of one outcome.

    Log-likelihood and BIC are those of y itself, even for a model of log(y). They are blank for a model that has no
    likelihood or puts no mass at the others' limits, which its held-out error still ranks. A model that the data do
    not support has a blank column, and a note says why. The table's `models` has the fits: `models.fits["tobit"]` is
    one of them, and `models.effects()` gives the effects of all with their errors.

    Parameters
    ----------
    formula
        That of an outcome with zeros, or of a share, to fit `models`. Or your own fits to the same rows, in a list or
        by name in a
        dict.
    data
        With fits, only those that were loaded from files need it.
    select
        The regressors of participation in the hurdles and in Heckman's models. By default those of the formula.
    models
        By default "ols", "exponential", "tobit", and the hurdles "lognormal", "truncnormal" and "gamma". The others are
        "double_hurdle", "log_tobit" (a Tobit of log y), "heckman" and "log_heckman". With `right=1`, a share also gets
        "fractional", "fractional_hurdle" and "beta".
    folds
        The number of cross-validation folds, or None for no cross-validation. The default falls to the number of
        clusters, if there are fewer.
    right
        An upper limit for the Tobit and the hurdles. By default there is none, and a pile-up at the maximum asks for
        one.
    subset
        Use only the rows that meet a condition, such as "age >= 25".
    cluster
        A column whose groups stay whole within a fold. By default, your fits' own clusters or entities.
    strata
        A column of survey strata, each of which is spread evenly over the folds.
    weights
        A column of sampling weights.
    freq_weights
        A column that says how many rows each row stands for.
    threads
        How many threads to use (all cores).
    progress
        Whether long work shows a bar (on a terminal or in a notebook).

    Examples
    --------
    >>> import cornerfit as cf
    >>> table = cf.compare("hours ~ educ + exper + age + kidslt6", cf.datasets.mroz())
    >>> table.loc["log-likelihood"].idxmax()
    'truncnormal'
    """
    cluster, folds = column_name("cluster", cluster), None if folds is None else whole_number("folds", folds, 2)
    rows = {"subset": subset, "strata": strata, "weights": weights, "freq_weights": freq_weights}
    with workers.working(None if threads is None else whole_number("threads", threads, 1), progress), quietly():
        if isinstance(formula, str):
            if data is None:
                raise CornerfitError("A formula needs data, as in cf.compare(formula, data).")
            sample = _corner_sample(formula, data, select, right, _given(rows | {"cluster": cluster}))
            options = _given(rows | {"cluster": cluster, "subset": None, "select": select})
            return _of_candidates(_spelt_out(formula, sample), sample, models, options, folds)
        for option in _given(rows | {"select": select, "models": models} | ({} if right == "auto" else {"right": 0})):
            raise InapplicableError(f"{option}= is for the models that cf.compare fits to a formula. Leave it out.")
        fits = _own_fits(formula, data)
        numbered = [] if isinstance(formula, Mapping) else [n for n in fits if n != fits[n].specification.estimator]
        calls = [f"{name} is {fits[name].specification}." for name in numbered]
        return side_by_side(fits, SharedOutcome.of(fits, "cf.compare"), folds, cluster, calls)


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value is not None}


def _own_fits(given: Sequence[Any] | Mapping[Any, Any], data: Any) -> dict[str, Fit]:
    """By name, with their rows. A list's fits are named after their estimators, and numbered if those repeat."""
    fits = list(given.values() if isinstance(given, Mapping) else given)
    if not fits or isinstance(data, Fit):
        raise CornerfitError("cf.compare takes a formula and data, or one list of fits, as in cf.compare([a, b]).")
    for fit in fits:
        if not isinstance(fit, Fit):
            raise CornerfitError(f"cf.compare takes single fits, such as cf.tobit gives, not a {type(fit).__name__}.")
    if data is not None and all(fit.estimation is not None for fit in fits):
        raise CornerfitError("These fits have their own rows, on which they are compared. Leave the data out.")
    names = list(map(str, given)) if isinstance(given, Mapping) else [fit.specification.estimator for fit in fits]
    times = Counter(names)
    return {
        name if times[name] == 1 else f"{name} ({place})": fit
        if fit.estimation or data is None
        else fit.with_data(data)
        for place, (name, fit) in enumerate(zip(names, fits, strict=True), 1)
    }


def _corner_sample(
    formula: str, data: Any, select: str | None, right: float | str | None, options: Mapping[str, Any]
) -> Sample:
    """The Tobit's call settles the rows and the limits for all."""

    def read(left: float | None) -> tuple[Inputs, Sample]:
        inputs = Inputs.of(Specification("tobit", formula, options, {"left": left, "right": right}), data)
        return inputs, inputs.sample(Tobit(), equations=inputs.equations(select=select))

    inputs, sample = read(0.0)
    remedy = (
        "For a share that piles up at 1 or 100, pass that as right=. For a corner at another value c, write the "
        "outcome as I(y - c). Or fit the models, and pass a list of fits."
    )
    if right not in WHOLES:
        require_corner(sample, "cf.compare", remedy)
    elif not require_nonnegative(sample, "cf.compare", remedy).zeros:
        inputs, sample = read(None)
    sample = settle_limits(sample, inputs.stated)
    if (cap := sample.recipe.limits.get("right")) and cap.beyond:
        raise CornerfitError(
            f"{count(cap.beyond, 'row')} lie above right={cap.text}, so the models would not be of one outcome. "
            f"Write it as minimum({sample.recipe.responses['y'].typed}, {cap.text})."
        )
    return sample


def _of_candidates(
    formula: str, sample: Sample, models: str | Sequence[str] | None, options: Mapping[str, Any], folds: int | None
) -> Comparison:
    if models is None:
        names = [name for name, candidate in CANDIDATES.items() if candidate.by_default(sample)]
    else:
        wanted = models if isinstance(models, list | tuple) and models else [models]
        names = list(dict.fromkeys(choose("models", name, CANDIDATES) for name in wanted))
    fits, failures = {}, []
    for name in names:
        try:
            with workers.step(f"The model {name}"):
                fits[name] = CANDIDATES[name].specification(formula, sample, options).fit(sample.table)
        except CornerfitError as error:
            failures.append(f"{name} has no fit. {error}")
    if not fits:
        raise CornerfitError(failures[-1])
    notes = [*filter(None, (CANDIDATES[name].note for name in names)), *(f"{phrase}." for phrase in sample.left_out)]
    shared = SharedOutcome.of(fits, "cf.compare", sample.recipe.responses["y"])
    return side_by_side(fits, shared, folds, notes=[*notes, *failures], names=names)


def _spelt_out(formula: str, sample: Sample) -> str:
    """A dot would stand for other columns in each model and fold."""
    if not has_dot(formula):
        return formula
    design = sample.recipe.designs["location"]
    return f"{formula.partition('~')[0]}~ {design.text}{'' if () in design.terms else ' - 1'}"
