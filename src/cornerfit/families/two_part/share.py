"""`cf.hurdle` for a share: which limits have a mass, and the result with its diagnosis."""

from __future__ import annotations

from dataclasses import replace

from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.data.outcome.censoring import SIDES, Limit, censored_on
from cornerfit.data.outcome.limits import Stated, for_every_row, settle_limits
from cornerfit.data.outcome.shares import no_share, shares_of
from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.errors import CornerfitError, InapplicableError
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.inputs import Inputs
from cornerfit.estimation.steps import estimate, infer, prepare
from cornerfit.families.share.fit import mend_mean
from cornerfit.families.share.steps import with_dispersion
from cornerfit.families.two_part.mean_test import MEAN, mean_test
from cornerfit.families.two_part.models.share_hurdle import BetaHurdle, FractionalHurdle, ShareHurdle
from cornerfit.families.two_part.sample import Equations, amount_rows, two_equations
from cornerfit.inference.hypotheses import TestResult
from cornerfit.numerics import Mask
from cornerfit.results.advice import Inquiry, Tests
from cornerfit.results.diagnose import FORM, HETEROSKEDASTICITY, Contest, respecified, run_tests
from cornerfit.results.fit import Fit

SHARE_AMOUNTS: dict[str, type[ShareHurdle]] = {"fractional": FractionalHurdle, "beta": BetaHurdle}
_ENDS = {"left": 0.0, "right": 1.0}
_NO_MASS = (
    "A hurdle needs a limit with rows at it, and neither the call nor the data give one. Pass it as left= or right=, "
    "or use cf.fractional."
)
_VARYING = "The amount's precision varies with the regressors, which biases a beta with a constant one."
_ONLY_THE_MEAN = (
    "The beta's mean holds only if the amount is a beta with the fitted precision. The fractional amount needs no law."
)


class ShareHurdleFit(Fit):
    model: ShareHurdle

    @public
    def mean_test(self) -> TestResult:
        """Test whether the predicted amounts add up to those observed. A beta's do only if that is their law."""
        return mean_test(self, self.model)

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis[Fit]:
        """Test the amount's form, and a beta's mean and precision, and say which call to try next.

        The verdict is "hurdle" if the model stands or only its formula is at fault, "heteroskedastic" if the
        precision varies, "amount" if the beta is the wrong law, or "misspecified".
        """
        inquiry = Inquiry(self, alpha)
        of_law: Tests = {MEAN: self.mean_test, HETEROSKEDASTICITY: self.heteroskedasticity_test}
        run_tests(inquiry, {FORM: self.reset_test} if self.model.quasi else {**of_law, FORM: self.reset_test})
        if not inquiry.rejected:
            return inquiry.stands()
        if self.model.quasi:
            return mend_mean(inquiry)
        contest = Contest(inquiry, respecified(inquiry))
        best, compared = contest.best(), contest.ranking()
        if best and isinstance(best.fit, ShareHurdleFit) and inquiry.passes(best.fit, {MEAN: best.fit.mean_test}):
            reason = _VARYING if best.verdict == "heteroskedastic" else best.reason
            return inquiry.conclude(best.verdict, [reason, *compared], best.fit)
        free = inquiry.refit("The fit with amount='fractional'", without=["scale"], amount="fractional")
        return inquiry.conclude("amount", [_ONLY_THE_MEAN, *compared], free)


def share_hurdle(inputs: Inputs, amount: str, link: str, select: str | None, scale: str | None) -> ShareHurdleFit:
    if inputs.random_terms:
        raise InapplicableError(
            f"amount={amount!r} takes no random effects. For a panel, pass means= or absorb= with the group's column."
        )
    if scale is not None and amount == "fractional":
        raise InapplicableError("A fractional amount has no law, and so no scale=. Leave it out, or use amount='beta'.")
    for side, limit in inputs.stated.limits.items():
        if limit.flagged:
            raise InapplicableError(
                f"{side}_censored= says that a limit hides the outcome, and a share at its limit is not hidden. Pass "
                f"the limit as {side}=."
            )
    model, equations = SHARE_AMOUNTS[amount](link), two_equations(inputs, select, scale)
    sample = _with_limits(_sample(inputs, model, equations), inputs.stated, amount)
    if len(masses := _masses(sample)) == 1:
        model = replace(model, masses=masses[0])
    else:
        both = {**equations, "inside": equations["select"]}
        sample = _sample(inputs, model, both).with_limits(sample.recipe.limits)
    prepared = prepare(inputs.specification, model, sample)
    return infer(estimate(with_dispersion(prepared) if model.quasi else prepared), ShareHurdleFit)


def _sample(inputs: Inputs, model: ShareHurdle, equations: Equations) -> Sample:
    """Rows at a limit may lack what only the amount needs."""
    stated, outcome = inputs.stated, inputs.formula.outcome
    limits = {side: Limit(_ENDS[side]) for side in stated.automatic} | dict(stated.limits)

    def between(frame: Frame) -> Mask:
        y = outcome.numbers(frame, finite=False)
        low, high = (limits[side].values(frame) if side in limits else SIDES[side] * float("inf") for side in SIDES)
        return (y > low) & (y < high)

    partial = amount_rows(inputs, {role: terms for role, terms in equations.items() if role != "inside"}, between)
    return inputs.sample(model, equations=equations, partial=partial)


def _with_limits(sample: Sample, stated: Stated, amount: str) -> Sample:
    """A limit that was left to the data is the share's own end, if a row is there."""
    found = shares_of(sample, sample.recipe.responses["y"])
    limits, outside = dict(stated.limits), {"left": found.below, "right": found.above}
    for side, extreme in zip(SIDES, (found.lowest, found.highest), strict=True):
        if outside[side] and (side not in limits or limits[side].at == _ENDS[side]):
            raise no_share(sample, found, f"amount={amount!r}")
        if side in stated.automatic and SIDES[side] * (extreme - _ENDS[side]) >= 0:
            limits[side] = Limit(_ENDS[side])
    if not limits:
        raise CornerfitError(_NO_MASS)
    sample = replace(sample, request=replace(sample.request, limits=limits))
    return for_every_row(settle_limits(sample, replace(stated, limits=limits)), "cf.hurdle")


def _masses(sample: Sample) -> list[str]:
    """The limits that some row is at. Another only gives the share's range."""
    recipe = sample.recipe

    def reached(frame: Frame) -> dict[str, int]:
        seen = recipe.observed(frame)
        return {side: int(censored_on(side, seen).sum()) for side in recipe.limits}

    if not (masses := [side for side, rows in sample.frames(recipe.outcome_variables).sum(reached).items() if rows]):
        raise CornerfitError(_NO_MASS)
    return masses
