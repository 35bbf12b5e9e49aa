"""The tests that a fit offers. Each function becomes a method of `Fit`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cornerfit.answers.answer import Answer, ErrorsNote, Origin, Reference
from cornerfit.answers.functions import Functions
from cornerfit.answers.tests import lagrange, wild
from cornerfit.answers.tests.lagrange import Keys, Statistic
from cornerfit.answers.tests.simulated import simulated_statistics
from cornerfit.arguments import checked
from cornerfit.data.formula.parsing import parse_terms
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.indices import Indices
from cornerfit.engine.outcomes import MAIN
from cornerfit.errors import CornerfitError, InapplicableError, choose, listing
from cornerfit.estimation.fitted.state import FittedState
from cornerfit.estimation.fitted.targets import require_limits
from cornerfit.estimation.models.capabilities import Integrating, chosen_law
from cornerfit.estimation.models.likelihood import Likelihood, likelihood_of
from cornerfit.estimation.models.location_scale import NormalTailsError
from cornerfit.estimation.options import constraints, small_sample
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS, whole_number
from cornerfit.inference import hypotheses
from cornerfit.inference.covariance import MODEL_BASED, corrected
from cornerfit.inference.hypotheses import TestResult
from cornerfit.inference.restrictions import Reader
from cornerfit.numerics import Array

Terms = str | Sequence[str]


def wald_test(fit: FittedState, restrictions: Terms, reps: int | None = None, seed: int = 0) -> TestResult:
    """Test linear or nonlinear restrictions with the fit's covariance, as in "educ = 0, age = 2*exper".

    A bare name is tested against 0, and `a = b = 0` is two restrictions. A term such as "C(region)" stands for all its
    columns, and a pattern such as "lead*" for all that match. `reps` takes the p-value from that many draws of the wild
    score bootstrap, which uses `seed`. Stata: `test`, `testparm`, `testnl` and `boottest`.
    """
    labels, values, gradients = Reader(fit.parameters.names, fit.params.to_numpy()).restrictions(restrictions)
    imposed = constraints.stated(fit.specification, fit.parameters.names).equations
    if len(imposed.rows) and imposed.added_by(gradients) < len(gradients):
        raise CornerfitError(
            f"The fit's constraints already settle {'one of ' if len(labels) > 1 else ''}{listing(map(repr, labels))}, "
            "so it has nothing to test. Use a fit without constraints=."
        )
    gradients = fit.parameters.jacobian(gradients)
    test = fit.joint_test("Wald test", ", ".join(labels), values, gradients)
    if reps is None:
        return test
    return wild.bootstrapped(fit, test, values, gradients, whole_number("reps", reps, 2), whole_number("seed", seed, 0))


def combine(fit: FittedState, expressions: Terms, alpha: float = 0.05) -> Answer:
    """Functions of the parameters with delta-method errors, as in "-exper / (2 * I(exper**2))". Stata: `nlcom`."""
    labels, values, gradients = Reader(fit.parameters.names, fit.params.to_numpy()).combinations(expressions)
    imposed = constraints.stated(fit.specification, fit.parameters.names).equations
    gradients[[not imposed.added_by(gradient[None]) for gradient in gradients]] = 0.0  # they have only rounding
    found = Functions(
        fit, Origin(fit, "Combinations"), values, fit.parameters.jacobian(gradients), Reference(alpha, np.inf)
    )
    note = ErrorsNote(f"Delta-method errors ({fit.vcov_description}).")
    return found.answer(pd.Index(labels, name="combination"), "Combinations of parameters", [note])


def design_keys(fit: FittedState) -> Keys:
    """The fit's clusters and strata; None if its rows are independent and equally weighted."""
    errors = fit.errors
    if fit.robust_by_default:
        return None
    return frozenset(errors.keys) if errors.keys or errors.survey or "weights" in fit.specification.options else None


def require_likelihood(fit: FittedState, test: str) -> Likelihood:
    likelihood = likelihood_of(fit.model)
    if likelihood is None:
        raise InapplicableError(
            f"The {test} needs a likelihood, which {fit.title} does not maximise. Add the terms and use wald_test."
        )
    if "absorb" in fit.specification.options or fit.record.correction:
        raise InapplicableError(
            f"The {test} is not offered with absorb= or many short groups. Fit the larger model, then use wald_test or "
            "cf.lr_test."
        )
    return likelihood


def _with_terms(fit: FittedState, terms: Terms | None, equation: str, option: str) -> tuple[Dataset, str]:
    """The fit's data with what some terms, or else its regressors, add to an equation."""
    estimation, role = fit.rows_needed(), "extra"
    sample = estimation.sample
    if terms is None:  # as typed: the rounding of whitened columns would pass for something new
        sample = replace(
            sample,
            recipe=replace(sample.recipe, designs={**fit.recipe.designs, role: fit.recipe.designs[MAIN.location]}),
        )
    else:
        sample = sample.with_equation(role, parse_terms(terms, option), beside=equation)
    data = estimation.dataset(fit.model, sample).kept()
    # A scale has its constant, and a second one would cost a pass to find.
    first = int(equation == "scale" and sample.recipe.designs[role].terms[:1] == ((),) and data.widths[role] > 1)
    wider = lagrange.with_new_columns(
        data,
        equation,
        lambda block: block.designs[role][first:],
        data.widths[role] - first,
        fit.model.kinds_in(equation),
        estimation.estimate,
    )
    return wider, "the regressors" if terms is None else listing(sample.recipe.designs[role].typed_terms)


def on_sandwich(fit: FittedState, name: str, null: str, chi2: float, df: int) -> TestResult:
    """A χ² statistic whose covariance is of the fit's kind, but not the fit's own. A sandwich gets Hotelling's F."""
    if fit.covariance.leverage and fit.df_resid is not None:
        return TestResult.hotelling(name, null, chi2, df, fit.df_resid)
    return TestResult.chi2(name, null, chi2, df)


def _with_leverage(
    fit: FittedState, name: str, null: str, data: Dataset, larger: Estimate, score: Array | None = None
) -> TestResult:
    """The Wald test of a larger model's new parameters, which come last."""
    errors, values = replace(fit.errors, kind="robust"), larger[lagrange.ADDED]
    found = corrected(errors, data, larger, fit.model.kinds_in, score)
    found = small_sample.with_degrees(found, errors, fit.model, data, larger)
    return found.test(name, null, values, np.eye(len(found.root))[-len(values) :])


def _allows_for_leverage(fit: FittedState, data: Dataset, reps: int | None) -> bool:
    """Whether a test of the added columns can. The usual form also serves surveys, and fewer clusters than columns."""
    errors = fit.errors if fit.errors.kind in MODEL_BASED else replace(fit.errors, kind="robust")
    enough = data.widths[lagrange.ADDED] < min(fit.covariance.clusters, default=np.inf)
    return reps is None and enough and data.sampling is None and small_sample.allows_for_leverage(errors)


def run_test(
    fit: FittedState,
    name: str,
    null: str,
    data: Dataset,
    compute: Callable[[Dataset, Estimate], Statistic],
    reps: int | None,
    seed: int,
) -> TestResult:
    """A χ² test, with its p-value from `reps` samples of the fitted model if that is asked for."""
    estimate = fit.rows_needed().estimate
    result = TestResult.chi2(name, null, *compute(data, estimate))
    if not result.df:
        raise CornerfitError(
            f"{name}: these rows hold no information for the test. Test fewer terms, or use more rows."
        )
    if reps is None:
        return result
    require_limits(fit.recipe, "reps=")
    partial = fit.rows_needed().sample.request.partial is not None
    plain_rows = set(fit.recipe.responses) == {"y"} and "endogenous" not in fit.recipe.designs and not partial
    if (
        design_keys(fit) is not None
        or not plain_rows
        or "entity" in fit.specification.options
        or isinstance(fit.model, Integrating)
    ):
        raise CornerfitError(
            "reps= draws independent rows from the fitted model, so it clashes with clusters, weights and other "
            "equations. Leave it out."
        )
    reps, seed = whole_number("reps", reps, 2), whole_number("seed", seed, 0)
    draws = simulated_statistics(lambda *both: compute(*both)[0], fit.model, data, estimate, reps, seed)
    pvalue = (1 + np.count_nonzero(draws >= result.statistic)) / (1 + len(draws))
    failed = f" ({reps - len(draws)} more failed)" if len(draws) < reps else ""
    return replace(
        result, pvalue=pvalue, note=f"The p-value is from {len(draws):,} samples of the fitted model{failed}."
    )


def _form(method: str, keys: Keys) -> str:
    if keys is None:
        return {"lm": "LM", "opg": "outer-product LM", "lr": "LR"}[method]
    return f"{'cluster-' if 'cluster' in keys else ''}robust {'Wald' if method == 'lr' else 'LM'}"


def _added_regressors(
    fit: FittedState, model: Likelihood, data: Dataset, estimate: Estimate, index: str, expected: bool
) -> Statistic:
    """A fit with robust errors doubts its own density, so the test takes no variance from that. With `expected`, it
    takes the old parameters out by the expected information, which large residuals do not sway."""
    keys = None if fit.errors.kind in MODEL_BASED else frozenset(fit.errors.keys)
    larger = lagrange.extended(model, data, estimate, index, observed=keys is not None and not expected)
    return lagrange.lagrange(replace(larger, expected=False), data, keys)


def _centred(test: TestResult, units: int) -> TestResult:
    """Hotelling's test that the units' scores have mean zero, from the statistic on their uncentred variance."""
    left = max(1 - test.statistic / (units - 1), np.finfo(float).eps)
    return TestResult.hotelling(test.name, test.null, test.statistic / left, test.df, units - 1)


def _test_of_added(
    fit: FittedState,
    name: str,
    null: str,
    data: Dataset,
    widen: Callable[[Dataset, Estimate], Dataset],
    index: str,
    reps: int | None,
    seed: int,
    under_null: bool = False,
) -> TestResult:
    """The score test of the columns that `widen` adds. With a sandwich, it is the Wald test after one Newton step,
    unless the scores are to stay `under_null`. Two ways of clustering have no single set of units for that."""
    model, estimate = require_likelihood(fit, name), fit.rows_needed().estimate
    wider, clusters = widen(data, estimate), fit.covariance.clusters
    small = _allows_for_leverage(fit, wider, reps)
    under_null = under_null and small and len(clusters) < 2
    if small and not under_null and (step := lagrange.one_step(model, wider, estimate, index)):
        return _with_leverage(fit, name, null, wider, *step)

    def compute(rows: Dataset, at: Estimate) -> Statistic:
        return _added_regressors(fit, model, wider if at is estimate else widen(rows, at), at, index, under_null)

    test = run_test(fit, name, null, data, compute, reps, seed)
    if under_null:
        return _centred(test, clusters[0] if clusters else data.count())
    # Only a survey's design centres the scores. Otherwise the statistic is bounded, and needs no longer tail.
    return on_sandwich(fit, name, null, test.statistic, test.df) if data.sampling is not None else test


def score_test(
    fit: FittedState, terms: Terms, equation: str = MAIN.location, reps: int | None = None, seed: int = 0
) -> TestResult:
    """The LM test for adding regressors, as in "huswage + city", to the outcome equation or another.

    It uses expected information where that has a closed form, and the sandwich if the fit does.
    """
    require_likelihood(fit, "score test")
    choose("equation", equation, [group.name for group in fit.parameters.layout if group.design == group.name])
    data, words = _with_terms(fit, terms, equation, "terms")
    null = f"{words} can be left out"
    return _test_of_added(fit, "Score test", null, data, lambda rows, _: rows, equation, reps, seed)


def reset_test(fit: FittedState, reps: int | None = None, seed: int = 0) -> TestResult:
    """RESET: the score test for adding the square and cube of the fitted index."""
    model = require_likelihood(fit, "RESET test")

    def widen(data: Dataset, estimate: Estimate) -> Dataset:
        return lagrange.with_index_powers(data, estimate, model.kinds_in(MAIN.location))

    data = fit.rows_needed().dataset(model).kept()
    # Powers rest on the few units with extreme indices, of whose residuals a step would leave too little.
    null = "the index needs no square or cube"
    return _test_of_added(fit, "RESET", null, data, widen, MAIN.location, reps, seed, under_null=True)


@checked
def heteroskedasticity_test(
    fit: FittedState, variables: Terms | None = None, method: str = "lm", reps: int | None = None, seed: int = 0
) -> TestResult:
    """Test whether log σ moves with some variables, by default the regressors.

    `method` is "lm" (expected information), "opg" (the textbook's N − SSR, which rejects too often) or "lr". With
    clusters or sampling weights the LM forms use the sandwich, and "lr" becomes a Wald test.
    """
    model, keys = require_likelihood(fit, "heteroskedasticity test"), design_keys(fit)
    choose("method", method, ("lm", "opg", "lr"))
    if not model.takes_scale({role: design.width for role, design in fit.recipe.designs.items()}):
        raise InapplicableError(f"{fit.title} has no scale that could vary by row, so there is nothing to test.")
    data, words = _with_terms(fit, variables, "scale", "variables")
    if keys is not None:  # a design effect takes two more passes
        data = data.kept()

    def compute(data: Dataset, estimate: Estimate) -> Statistic:
        if method == "lr":
            return lagrange.refitted(model, data, estimate, "scale", keys)
        return lagrange.lagrange(lagrange.extended(model, data, estimate, "scale"), data, keys, method == "opg")

    null = f"sigma does not vary{' further' if 'scale' in fit.recipe.designs else ''} with {words}"
    name = f"Heteroskedasticity ({_form(method, keys)})"
    if method == "lr" and keys is not None and _allows_for_leverage(fit, data, reps):
        return _with_leverage(
            fit, name, null, data, lagrange.larger_fit(model, data, fit.rows_needed().estimate, "scale")
        )
    return run_test(fit, name, null, data, compute, reps, seed)


def scale_statistic(fit: FittedState, terms: Terms) -> Statistic:
    """About twice what the log-likelihood would gain from these terms in log σ, whatever the fit's errors are."""
    model, data = require_likelihood(fit, "heteroskedasticity test"), _with_terms(fit, terms, "scale", "variables")[0]
    return lagrange.lagrange(lagrange.extended(model, data, fit.rows_needed().estimate, "scale"), data, None)


@checked
def normality_test(fit: FittedState, method: str = "lm", reps: int | None = None, seed: int = 0) -> TestResult:
    """Test the errors' skewness and kurtosis (Bera, Jarque and Lee 1984).

    `method` is "lm" (expected information), "opg" (gretl's test, which rejects too often) or "lr" (against t errors).
    """
    model, keys = require_likelihood(fit, "normality test"), design_keys(fit)
    if choose("method", method, ("lm", "opg", "lr")) == "lr":
        return _against_t(fit, reps)

    require_limits(fit.recipe, "This normality test", "Or pass method='lr'.")

    def compute(data: Dataset, estimate: Estimate) -> Statistic:
        return lagrange.lagrange(lagrange.non_normal(model, estimate), data, keys, method == "opg")

    data = fit.rows_needed().dataset(model)
    return run_test(fit, f"Normality ({_form(method, keys)})", "the errors are normal", data, compute, reps, seed)


def light_tailed(fit: FittedState) -> bool:
    """Whether the residuals' kurtosis is known to be below the normal's. The likelihood then falls from the normal
    towards any t law, and a search would take many passes to find that the degrees of freedom grow without end."""
    model, estimation = likelihood_of(fit.model), fit.rows_needed()
    if model is None or chosen_law(model) is None or fit.record.absorbed or fit.record.correction:
        return False

    def kurtosis(block: Block) -> float:
        moments = model.hermite(block, Indices(estimation.estimate.layout, estimation.estimate.params, block), 4)
        return np.inf if moments is None else block.total(moments[0][3])

    return bool(estimation.dataset(model).sum(kurtosis) < 0)


def _against_t(fit: FittedState, reps: int | None) -> TestResult:
    if chosen_law(fit.model) != "normal" or design_keys(fit) is not None or reps is not None:
        raise InapplicableError(
            "method='lr' needs a Tobit with normal errors, without clusters, weights or reps=. Use method='lm'."
        )
    try:
        gain = fit.refit(dist="t", without=ERROR_OPTIONS).llf - fit.llf
    except NormalTailsError:
        gain = 0.0
    return hypotheses.boundary_test("Normality (LR against t)", "the errors are normal", 2 * gain, 1)
