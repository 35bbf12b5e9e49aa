"""Vuong's (1989) test between two likelihoods of which neither contains the other."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cornerfit.answers.measures import row_logliks
from cornerfit.answers.tests.testing import design_keys
from cornerfit.arguments import checked
from cornerfit.data.formula.parsing import logged
from cornerfit.data.sample.survey_design import design_columns
from cornerfit.data.tables.frame import Frame
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Curvature, Estimate, Scores
from cornerfit.engine.layout import Group, Layout
from cornerfit.engine.outcomes import MAIN
from cornerfit.engine.passes import workers
from cornerfit.errors import CornerfitError, listing
from cornerfit.estimation.models.capabilities import Integrating, Selecting
from cornerfit.estimation.models.likelihood import likelihood_of
from cornerfit.estimation.options import small_sample
from cornerfit.estimation.options.standard_errors import from_scores
from cornerfit.inference.hypotheses import TestResult, two_sided
from cornerfit.inference.meat import ScoresOf, meat, outer_product
from cornerfit.numerics import Array
from cornerfit.results.comparison.outcome import INDICATOR, SharedOutcome, explained_besides, not_one_table
from cornerfit.results.fit import Fit
from cornerfit.results.nesting import nesting, refuse_unclear_nesting, require_fit

_NAME = "vuong_test"
_INDISTINGUISHABLE = 1e-14  # the variance of the rows' differences
_SAME_RATIO = 1e-9


@checked
def vuong_test(a: Fit, b: Fit) -> TestResult:
    """Test whether two non-nested models are equally close to the truth. A positive statistic favours `a`.

    Both must be likelihoods of the same outcome on the same rows. It may be on different scales, as y and log(y) are,
    and a selection model's unselected rows may be the other's zeros. The variance allows for the fits' clusters,
    weights and survey design. With any of those it is corrected for leverage and the statistic is a t, unless both
    fits have `small_sample=False`. There is no penalty for parameters.
    R: `pscl::vuong` (raw), which divides by n − 1.

    Examples
    --------
    >>> import cornerfit as cf
    >>> formula, mroz = "hours ~ educ + exper + age + kidslt6", cf.datasets.mroz()
    >>> cf.vuong_test(cf.tobit(formula, mroz), cf.hurdle(formula, mroz, amount="lognormal")).statistic > 2
    True
    """
    a, b = a.as_likelihood(), b.as_likelihood()
    for fit in (a, b):
        _require_row_likelihoods(fit)
    first, second = ((fit.recipe.weights, design_keys(fit), fit.errors.keys, fit.errors.survey) for fit in (a, b))
    if first != second:
        raise CornerfitError(f"{_NAME} needs the same weights, clusters and strata in both fits. Refit one of them.")
    if (besides := explained_besides(a) or explained_besides(b)) and explained_besides(a) != explained_besides(b):
        raise CornerfitError(
            f"{_NAME} needs likelihoods of the same outcomes, and only one of these is also that of "
            f"{listing(besides)}. Use exogeneity_test() on that fit."
        )
    with workers.working(a.specification.options.get("threads")):
        shared = SharedOutcome.of({"the first": a, "the second": b}, _NAME)
        _refuse_nested(a, b)
        data = _paired(a, b, shared)
        _refuse_other_units(a, b, data)
        statistic, df = _statistic(a, b, data)
    titles = [f"{fit.title} of {_typed(fit)['y']}" if shared.is_transformed_in(fit) else fit.title for fit in (a, b)]
    pvalue, winner = (
        float(two_sided(statistic, df)),
        f"first ({titles[0]})" if statistic > 0 else f"second ({titles[1]})",
    )
    note = f"The {winner} fits better{'' if pvalue < 0.05 else ', but not significantly at 5%'}."
    if shared.is_transformed_in(a) or shared.is_transformed_in(b):
        note += f" Both likelihoods are taken as those of {shared.text}, with their Jacobians."
    elif a.model == b.model:
        note += " The models overlap: if their shared terms are enough, the statistic is not normal."
    null = f"{titles[0]} and {titles[1]} are equally close to the truth"
    law = "z" if np.isinf(df) else f"t({round(df, 1):.10g})"
    return TestResult("Vuong test", null, statistic, 0, pvalue, law, note, denominator=df)


def _require_row_likelihoods(fit: Fit) -> None:
    require_fit(fit, _NAME)
    if fit.model.quasi or likelihood_of(fit.model) is None or not np.isfinite(fit.llf):
        raise CornerfitError(
            f"{_NAME} needs the likelihood of an outcome with its limits, and {fit.title} has none. cf.compare sets "
            "models side by side by their cross-validated error."
        )
    grouped = "entity" in fit.specification.options or isinstance(fit.model, Integrating)
    if grouped or fit.record.absorbed or fit.record.correction:
        raise CornerfitError(
            f"{_NAME} compares rows, so it is not offered for panels, random effects or absorb=. Use their bic."
        )


def _paired(a: Fit, b: Fit, shared: SharedOutcome) -> Dataset:
    """Blocks whose designs "a" and "b" hold each row's log-likelihood, log Jacobian and kind."""
    sample, logliks = shared.sample, {"a": (a, row_logliks(a)), "b": (b, row_logliks(b))}

    def paired(frame: Frame) -> Block:
        columns = design_columns(frame, sample.request)
        columns |= {"weight": shared.weights(frame)} if sample.request.weights else {}
        designs = {}
        for role, (fit, loglik) in logliks.items():
            seen = shared.seen(fit, frame)
            designs[role] = np.array([loglik(frame)[0] + seen.log_jacobian, seen.log_jacobian, seen.kinds])
        return Block(frame.size, INSIDE, designs, columns)

    blocks = sample.frames(shared.names).map(paired)
    return Dataset(blocks, {}, frequency=sample.request.frequency, sampling=sample.sampling).kept()


def _is_logged(fit: Fit) -> bool:
    log = logged(fit.recipe.responses["y"])
    return log is not None and log.shift == 0


def _as_model_of(fit: Fit, other: Fit) -> Fit | None:
    """`fit` as a model of the outcome as `other` has it, so that nesting can be judged; None if it is not one."""
    same = _typed(fit).get("y") == _typed(other).get("y")
    if not isinstance(fit.model, Selecting) or INDICATOR in other.recipe.responses:
        return fit if same else None
    logs = fit.model.exponentiates + _is_logged(fit) - _is_logged(other)
    if logs not in (0, 1) or not (same or all(_is_logged(f) or f.recipe.responses["y"].bare for f in (fit, other))):
        return None
    return replace(fit, model=fit.model.with_zeros(log=logs == 1), recipe=fit.recipe.with_limits(other.recipe.limits))


def _refuse_nested(a: Fit, b: Fit) -> None:
    for smaller, other in ((a, b), (b, a)):
        if (larger := _as_model_of(other, smaller)) is None:
            continue
        if relation := nesting(smaller, larger):
            testable = relation != "limit" and _typed(a) == _typed(b)
            remedy = _nested_test(smaller, larger) if testable else "their bic, as cf.compare gives it"
            raise CornerfitError(
                f"{_NAME} is not valid for nested models, and one of these contains the other. Use {remedy}."
            )
        refuse_unclear_nesting(smaller, larger)


def _nested_test(smaller: Fit, larger: Fit) -> str:
    """One that takes these fits: a likelihood ratio is not valid with clusters, weights or a survey's design."""
    if design_keys(smaller) is None:
        return "cf.lr_test, or wald_test on the larger one"
    if "select" in larger.recipe.designs.keys() - smaller.recipe.designs.keys():
        return "probit_test() on the Tobit, which allows for clusters and weights"
    return "wald_test on the larger one"


def _typed(fit: Fit) -> dict[str, str]:
    return {role: response.text for role, response in fit.recipe.responses.items()}


def _refuse_other_units(a: Fit, b: Fit, data: Dataset) -> None:
    """Outcomes that differ only in their units have Jacobians in one ratio, and would hide that the models nest."""

    def extremes(block: Block) -> list[float]:
        ratios = (block.designs["a"][1] - block.designs["b"][1])[block.designs["a"][2] == INSIDE]
        return [ratios.min(), ratios.max()] if len(ratios) else []

    first, second = (_typed(fit).get("y") for fit in (a, b))
    related = a.model.restrictions(b.model) or b.model.restrictions(a.model)
    if first != second and related and np.ptp(data.sum(extremes) or [0.0]) < _SAME_RATIO:
        raise CornerfitError(
            f"{first} and {second} differ only in their units, so one of these models may be nested in the other. "
            "Write the outcome in the same way in both formulas."
        )


def _statistic(a: Fit, b: Fit, data: Dataset) -> tuple[float, float]:
    """With the degrees of freedom of its t, which are infinite for the normal."""

    def sums(block: Block) -> Array:
        one, other = block.designs["a"], block.designs["b"]
        unlike = np.count_nonzero(one[2] != other[2])
        return np.array([*map(block.total, (one[0] - other[0], one[0] - one[1], other[0] - other[1])), unlike])

    gain, *totals, unlike = data.sum(sums)
    if not np.allclose(totals, [a.llf, b.llf], rtol=1e-6, atol=1e-3):
        raise not_one_table(_NAME)
    if unlike:
        raise CornerfitError(
            f"{_NAME} needs both fits to censor the same rows, since a probability does not compare with a density. "
            "Give both the same limits."
        )
    mean, keys = gain / data.weight(), design_keys(a)

    def deviations(block: Block) -> Scores:
        return Scores(block.designs["a"][:1] - block.designs["b"][:1] - mean)

    variance = (outer_product(data, deviations) if keys is None else meat(data, deviations, keys))[0].item()
    if variance < _INDISTINGUISHABLE * data.weight():
        raise CornerfitError(f"The two fits give every row the same likelihood, so {_NAME} has nothing to compare.")
    usual = float(gain / np.sqrt(variance))
    if keys is None or not (a.errors.small_sample or b.errors.small_sample):
        return usual, np.inf
    se, df = _error_of_mean(a, data, mean, deviations)
    return float(mean / se) if se > 0 else usual, df  # two-way clusters may leave no positive variance


def _error_of_mean(fit: Fit, data: Dataset, mean: float, deviations: ScoresOf) -> tuple[float, float]:
    """The small-sample error and degrees of freedom of a regression on an intercept, under the fit's design."""
    role, errors = MAIN.location, replace(fit.errors, kind="robust", small_sample=True)
    data = data.map(lambda block: block.with_designs(**{role: np.ones((1, block.size))}), **{role: 1})
    estimate = Estimate(
        Layout([Group(role, role, role, 1, "")]),
        np.array([mean]),
        np.array([[1 / data.weight()]]),
        deviations,
        statistics={"df_resid": data.count() - 1},
        curvature=Curvature(lambda block: {role: 1.0}),
    )
    found = from_scores(errors, fit.model, data, estimate)
    se, df = small_sample.with_degrees(found, errors, fit.model, data, estimate).uncertainty(np.eye(1))
    return se.item(), df.item()
